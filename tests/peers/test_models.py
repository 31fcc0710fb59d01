"""Models, adapters, gradients and optimizers against transformers, PEFT and PyTorch, live."""

import json

import pytest
import torch
from lm.model_cases import GRADIENT_TOLERANCE, LOGPROB_TOLERANCE, score, worst_gap
from peers import experts_reference
from peers import model_reference as reference
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from support import tiny_models as tiny
from transformers import AutoTokenizer, Gemma3Config, Gemma3ForConditionalGeneration

from lm import model_cases as cases

LONG_TOKENS = cases.random_tokens(tiny.CONTEXT, seed=1)


def check_inference(headrace, folder, tokens, prompt, adapter=None):
    model, words = reference.load(folder, adapter), ["--adapter", adapter] if adapter else []
    scores, answer = reference.score(model, tokens), reference.greedy(model, folder, prompt)
    for env in cases.ISAS.values():
        ours = score(headrace, folder, tokens, *words, env=env)
        assert worst_gap(ours, scores) < LOGPROB_TOLERANCE
        assert cases.generate(headrace, folder, prompt, *words, env=env)["tokens"] == answer


def check_quantised(headrace, folder, tokens, adapter=None):
    words = ["--adapter", adapter, "--quant"] if adapter else ["--quant"]
    exact, bf16, q8 = (
        reference.score(reference.load(folder, adapter, quant), tokens)
        for quant in ("f32", "bf16", "q8")
    )
    config = json.loads((folder / "config.json").read_text())
    # Otherwise the rounding of q8's inputs can tip a near tie between experts.
    all_chosen = config.get("num_experts_per_tok", 0) == tiny.expert_count(config)
    for isa, env in cases.ISAS.items():
        ours = score(headrace, folder, tokens, *words, "bf16", env=env)
        assert worst_gap(ours, bf16) < LOGPROB_TOLERANCE
        if all_chosen:
            cases.check_q8(score(headrace, folder, tokens, *words, "q8", env=env), q8, exact, isa)


def distances(ours, theirs) -> dict[str, float]:
    assert {n: t.shape for n, t in ours.items()} == {n: t.shape for n, t in theirs.items()}
    # An expert that no token chose has a gradient of 0.
    return {
        name: (torch.dist(ours[name], t) / (t.norm() + 1e-30)).item() for name, t in theirs.items()
    }


def check_step(tool, scratch, folder, adapter, groups, plans):
    figures, theirs = reference.grpo_step(reference.load(folder, adapter), groups)
    assert 0.1 < figures["capped_share"] < 0.9
    theirs = experts_reference.as_published(theirs, folder)
    for plan in plans:
        ours, path = cases.policy_gradient(tool, scratch, folder, adapter, groups, **plan)
        assert {key: ours[key] for key in figures} == pytest.approx(figures, rel=1e-3)
        errors = distances(load_file(path), theirs)
        path.unlink()
        print(f"worst tensor: {max(errors.values()):.1e}")
        assert not {name: e for name, e in errors.items() if not e < GRADIENT_TOLERANCE}, plan


def peft_writes(scratch, folder, **options):
    torch.manual_seed(0)
    model = reference.load(folder)
    usual = {"r": 6, "lora_alpha": 3, "init_lora_weights": False, "task_type": "CAUSAL_LM"}
    config = LoraConfig(**{**usual, **options}, fan_in_fan_out=model.config.model_type == "gpt2")
    get_peft_model(model, config).save_pretrained(scratch / "adapter", save_embedding_layers=False)
    return scratch / "adapter"


@pytest.mark.parametrize("name", cases.MODELS)
def test_inference(headrace, tmp_path, name):
    folder = cases.write_model(tmp_path, name)
    check_inference(headrace, folder, LONG_TOKENS, "Why is the sky blue?")
    check_quantised(headrace, folder, LONG_TOKENS)


@pytest.mark.parametrize(
    ("name", "as_published"),
    [
        *((name, True) for name in (*tiny.ALL_FAMILIES, "llama3", "llama-linear", "gemma3-linear")),
        *((name, False) for name in tiny.MIXTURES),
    ],
)
def test_a_folder_that_transformers_wrote(headrace, tmp_path, name, as_published):
    model, folder = reference.load(cases.write_model(tmp_path, name)), tmp_path / "saved"
    model.bfloat16().save_pretrained(
        folder, max_shard_size="50KB", save_original_format=as_published
    )
    AutoTokenizer.from_pretrained(tmp_path / "model").save_pretrained(folder)
    check_inference(headrace, folder, cases.TINY_TOKENS, cases.TINY_PROMPT)


@pytest.mark.parametrize("as_published", [True, False])
def test_the_text_model_of_a_multimodal_gemma(headrace, tmp_path, as_published):
    text, folder = reference.load(cases.write_model(tmp_path, "gemma3-linear")), tmp_path / "saved"
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
    config = Gemma3Config(
        text_config=text.config,
        vision_config={**vision, "num_attention_heads": 1},
        mm_tokens_per_image=4,
    )
    whole = Gemma3ForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.save_pretrained(folder, save_original_format=as_published)
    AutoTokenizer.from_pretrained(tmp_path / "model").save_pretrained(folder)
    check_inference(headrace, folder, cases.TINY_TOKENS, cases.TINY_PROMPT)
    adapter = peft_writes(tmp_path, folder, target_modules=r".*language_model.*_proj")
    check_inference(headrace, folder, cases.TINY_TOKENS, cases.TINY_PROMPT, adapter)


def test_a_stored_head_that_differs_though_the_config_ties_it(headrace, tmp_path):
    folder = tiny.write_model(tmp_path, "qwen2")
    tiny.write_json(folder / "config.json", tiny.model_config("qwen2", cases.TIED))
    check_inference(headrace, folder, cases.TINY_TOKENS, cases.TINY_PROMPT)


def test_inference_of_the_real_model(headrace, real_model):
    rows = reference.tokenize(real_model, cases.REAL_ROWS)
    assert cases.answers(headrace, "tokenize", real_model, cases.REAL_ROWS) == rows
    check_inference(headrace, real_model, rows[0]["tokens"], cases.REAL_PROMPT)
    check_quantised(headrace, real_model, rows[0]["tokens"])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {"target_modules": "all-linear"}) for family in tiny.ALL_FAMILIES),
        *((family, {"target_modules": ["q_proj", "v_proj", "o_proj"]}) for family in tiny.MIXTURES),
        ("llama", {}),
        ("gpt2", {}),
        ("qwen2", {"target_modules": ["o_proj", "gate_proj"], "use_rslora": True, "r": 33}),
        ("qwen3", {"target_modules": ["v_proj", "up_proj"], "layers_to_transform": [1]}),
        ("llama", {"target_modules": r".*\.0\.mlp\..*_proj", "lora_dropout": 0.5}),
    ],
)
def test_an_adapter_that_peft_wrote(headrace, tmp_path, family, options):
    folder = cases.write_model(tmp_path, family)
    adapter = peft_writes(tmp_path, folder, **options)
    check_inference(headrace, folder, cases.TINY_TOKENS, cases.TINY_PROMPT, adapter)
    check_quantised(headrace, folder, cases.TINY_TOKENS, adapter)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern"),
        ({"alpha_pattern": {"q_proj": 2}}, "alpha_pattern"),
        ({"bias": "all"}, "bias"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({"init_lora_weights": "olora"}, "init_lora_weights"),
        ({"target_modules": ["q_proj", "lm_head"]}, "lm_head"),
        ({"target_modules": ["embed_tokens"]}, "embed_tokens"),
    ],
)
def test_what_else_peft_writes_is_refused_by_name(headrace, tmp_path, options, named):
    folder = cases.write_model(tmp_path, "qwen2")
    adapter = peft_writes(tmp_path, folder, **options)
    assert named in headrace("score", folder, "--adapter", adapter, status=2).stderr


@pytest.mark.parametrize("rank", [None, 5, 19])
@pytest.mark.parametrize("name", cases.MODELS)
def test_gradient(tool, tmp_path, name, rank):
    folder, groups = cases.write_model(tmp_path, name), cases.step_groups()
    adapter = rank and tiny.write_adapter(tmp_path / "adapter", folder, rank=rank)
    split = {"bucket": cases.small_bucket(groups)}
    plans = [{}, split, {**split, "recompute": True}, {"env": cases.ISAS["scalar"]}]
    check_step(tool, tmp_path, folder, adapter, groups, plans)


@pytest.mark.parametrize("name", cases.MIXTURE_MODELS)
def test_gradient_of_adapters_on_experts_and_routers(tool, tmp_path, name):
    folder, groups = cases.write_model(tmp_path, name), cases.step_groups()
    model = reference.load(folder)
    adapter, halves = experts_reference.adapt(model, folder, tmp_path / "adapter")
    reference.grpo_step(model, groups)
    theirs = {name: half.grad for name, half in halves.items()}
    for plan in {}, {"bucket": cases.small_bucket(groups), "recompute": True}:
        path = cases.policy_gradient(tool, tmp_path, folder, adapter, groups, **plan)[1]
        assert max(distances(load_file(path), theirs).values()) < GRADIENT_TOLERANCE


@pytest.mark.parametrize("name", cases.QUANTISED_MODELS)
def test_gradient_over_a_quantised_base(tool, tmp_path, name):
    folder, groups = cases.write_model(tmp_path, name), cases.step_groups()
    adapter = tiny.write_adapter(tmp_path / "adapter", folder)

    def ours(quant):
        path = cases.policy_gradient(tool, tmp_path, folder, adapter, groups, quant=quant)[1]
        return load_file(path)

    def theirs(quant):
        return reference.grpo_step(reference.load(folder, adapter, quant), groups)[1]

    def flat(tensors):
        return torch.cat([tensors[name].flatten() for name in sorted(tensors)]).tolist()

    assert all(e < GRADIENT_TOLERANCE for e in distances(ours("bf16"), theirs("bf16")).values())
    cases.check_q8(flat(ours("q8")), flat(theirs("q8")), flat(theirs("f32")))


@pytest.mark.parametrize("lora", [True, False])
def test_gradient_of_the_real_model(tool, tmp_path, real_model, lora):
    groups = cases.step_groups(AutoTokenizer.from_pretrained(real_model).encode)
    adapter = cases.write_real_adapter(tmp_path, real_model) if lora else None
    plans = [{}, {"bucket": cases.small_bucket(groups), "recompute": True}]
    check_step(tool, tmp_path, real_model, adapter, groups, plans)


@pytest.mark.parametrize("name", cases.OPTIMIZERS)
def test_optimizer(tool, tmp_path, name):
    settings, problem = cases.OPTIMIZERS[name], cases.optimizer_problem()
    ours = cases.optimizer_steps(tool, tmp_path, {**settings, **problem})
    theirs = reference.optimizer_steps(settings, **problem)
    assert ours["norms"] == pytest.approx(theirs["norms"], rel=1e-5)
    assert worst_gap(ours["parameters"], theirs["parameters"]) < 1e-6
