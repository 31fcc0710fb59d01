"""pipeline_moe under every setting against pipeline_reference.py, and against transformers."""

import functools
import itertools
import json

import pytest
import torch
from lm.model_cases import GRADIENT_TOLERANCE, LOGPROB_TOLERANCE, TINY_TOKENS, worst_gap
from peers import model_reference as reference
from peers.pipeline_reference import Pipeline
from safetensors.torch import load_file, save_file
from support import tiny_models as tiny
from transformers import GraniteMoeSharedConfig, GraniteMoeSharedForCausalLM
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

from lm import model_cases as cases

LAYERS = 5
BALANCE = 3  # so that it moves a router about as much as the policy's loss does
PROMPT = "A weir"  # few enough rows that it is fused too
GROUPS = cases.step_groups()[1:2]
KEYS = "dense_delay", "expert_delay", "routing", "num_blocks"
ROUTINGS = "before_dense", "after_dense"
MATRIX = [
    *itertools.product(range(4), range(4), ROUTINGS, (LAYERS, 2)),
    *itertools.product((LAYERS, 16), (LAYERS - 1, LAYERS, 16), ROUTINGS[:1], (3,)),
    (LAYERS + 1, LAYERS + 1, "after_dense", LAYERS),
    (0, 0, "after_dense", 1),
    (2, 1, "before_dense", 1),
]
SETTINGS = [
    *(dict(zip(KEYS, values, strict=True)) for values in MATRIX),
    cases.without("dense_delay", "expert_delay"),
    {"num_hidden_layers": 1},
    {"num_hidden_layers": 4, "num_blocks": 2, "norm_topk_prob": False, "num_experts_per_tok": 1},
    {"attention_bias": True, "mlp_bias": True, "head_dim": 18, **cases.TIED},
]
every_setting = pytest.mark.parametrize(
    "settings", SETTINGS, ids=lambda settings: "-".join(map(str, settings.values()))
)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """PyTorch's threads only slow matrices this small."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def adapt_everything(folder, adapter, rank=3):
    """A pair for every matrix of the layers: attention, the dense block, routers and experts."""
    torch.manual_seed(0)
    halves = {}
    for name, weight in load_file(folder / "model.safetensors").items():
        if ".layers." in name and weight.dim() == 2:
            scope, (rows, cols) = f"base_model.model.{name.removesuffix('.weight')}", weight.shape
            halves[f"{scope}.lora_A.weight"] = 0.1 * torch.randn(rank, cols)
            halves[f"{scope}.lora_B.weight"] = 0.1 * torch.randn(rows, rank)
    tiny.write_adapter(adapter, folder, rank=rank, alpha=2)
    save_file(halves, adapter / "adapter_model.safetensors")
    return adapter


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    """Gives a model and an adapter. Settings that need the same weights take turns in a folder."""

    @functools.cache
    def weights(*shape):
        home = tmp_path_factory.mktemp("pipeline")
        folder = tiny.write_model(home / "model", tiny.PIPELINE, config=dict(shape))
        return folder, adapt_everything(folder, home / "adapter")

    def with_settings(settings):
        config = {"num_hidden_layers": LAYERS, **settings}
        folder, adapter = weights(*(item for item in config.items() if item[0] not in KEYS[:3]))
        tiny.write_json(folder / "config.json", tiny.model_config(tiny.PIPELINE, config))
        return folder, adapter

    return with_settings


@every_setting
def test_scores_and_samples(headrace, write, settings):
    folder, adapter = write(settings)
    for model, words in (Pipeline(folder), []), (Pipeline(folder, adapter), ["--adapter", adapter]):
        ours = cases.score(headrace, folder, TINY_TOKENS, *words)
        assert worst_gap(ours, reference.score(model, TINY_TOKENS)) < LOGPROB_TOLERANCE
        flags = "--json", "--temperature=1", "--seed=1", "--max-tokens=12", *words
        answer = json.loads(headrace("generate", folder, "--prompt", PROMPT, *flags).stdout)
        theirs = reference.score(model, tiny.encode_text(PROMPT) + answer["tokens"])
        assert worst_gap(answer["logprobs"], theirs[len(PROMPT) - 1 :]) < LOGPROB_TOLERANCE


def balancing_loss(model, episodes):
    """Of one batch, in which tokens that episodes share from the start have one row."""
    model.router_logits, seen, mask = [], set(), []
    for episode in episodes:
        tokens = episode["tokens"][: max(i for i, m in enumerate(episode["mask"]) if m)]
        model(torch.tensor([tokens]))
        prefixes = [tuple(tokens[: i + 1]) for i in range(len(tokens))]
        mask += [prefix not in seen for prefix in prefixes]
        seen.update(prefixes)
    layers = tuple(map(torch.cat, zip(*model.router_logits, strict=True)))
    experts, chosen = model.config["num_experts"], model.config["num_experts_per_tok"]
    return load_balancing_loss_func(layers, experts, chosen, torch.tensor([mask]))


@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
@every_setting
def test_gradient(tool, tmp_path, write, settings, lora):
    folder, adapter = write(settings)
    adapter = adapter if lora else None
    model = Pipeline(folder, adapter)
    figures, theirs = reference.grpo_step(model, GROUPS)
    balance = balancing_loss(model, GROUPS[0]["episodes"])
    (BALANCE * balance).backward()
    figures["balance_loss"] = balance.item()
    for recompute in False, True:
        plan = {"recompute": recompute, "balance": BALANCE}
        ours, path = cases.policy_gradient(tool, tmp_path, folder, adapter, GROUPS, **plan)
        assert {key: ours[key] for key in figures} == pytest.approx(figures, rel=1e-3)
        gradient = load_file(path)
        assert gradient.keys() == theirs.keys()
        wrong = [
            name
            for name, tensor in theirs.items()
            if not torch.dist(gradient[name], tensor) <= GRADIENT_TOLERANCE * tensor.norm()
        ]
        assert not wrong, plan
        path.unlink()


def granite_weights(ours: dict, layers: int, experts: int) -> dict:
    theirs = {name: t for name, t in ours.items() if ".mlp." not in name and "experts" not in name}
    for layer in range(layers):
        scope = f"model.layers.{layer}"

        def joined(block, *parts, scope=scope):
            return torch.cat([ours[f"{scope}.{block}.{part}_proj.weight"] for part in parts])

        def stacked(*parts):
            return torch.stack([joined(f"mlp.experts.{i}", *parts) for i in range(experts)])

        theirs |= {
            f"{scope}.shared_mlp.input_linear.weight": joined("mlp", "gate", "up"),
            f"{scope}.shared_mlp.output_linear.weight": joined("mlp", "down"),
            f"{scope}.block_sparse_moe.router.weight": ours[f"{scope}.mlp.gate.weight"],
            f"{scope}.block_sparse_moe.experts.gate_up_proj": stacked("gate", "up"),
            f"{scope}.block_sparse_moe.experts.down_proj": stacked("down"),
        }
    return theirs


def test_without_delays_it_is_granite_with_a_shared_expert(headrace, tmp_path):
    folder = tiny.write_model(tmp_path, tiny.PIPELINE, config={"dense_delay": 0, "expert_delay": 0})
    ours, config = load_file(folder / "model.safetensors"), tiny.model_config(tiny.PIPELINE)
    for name in ours:
        ours[name] = ours[name.replace("pre_experts", "post_attention")].clone()
    save_file(ours, folder / "model.safetensors")
    granite = GraniteMoeSharedForCausalLM(
        GraniteMoeSharedConfig(
            **{key: config[key] for key in tiny.ROTARY if key != "intermediate_size"},
            vocab_size=tiny.VOCAB,
            experts_implementation="eager",
            intermediate_size=config["moe_intermediate_size"],
            shared_intermediate_size=config["intermediate_size"],
            num_local_experts=config["num_experts"],
            num_experts_per_tok=config["num_experts_per_tok"],
            attention_multiplier=(config["hidden_size"] / config["num_attention_heads"]) ** -0.5,
        )
    )
    granite.load_state_dict(
        granite_weights(ours, config["num_hidden_layers"], config["num_experts"])
    )
    theirs = reference.score(granite.eval(), TINY_TOKENS)
    assert worst_gap(cases.score(headrace, folder, TINY_TOKENS), theirs) < LOGPROB_TOLERANCE
