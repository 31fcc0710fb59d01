"""The balancing loss and its gradient, in whole runs, against transformers' own function."""

import pytest
import torch
from lm.model_cases import GRADIENT_TOLERANCE, MIXTURE_MODELS, MODELS
from peers import experts_reference
from peers import model_reference as reference
from safetensors.torch import load_file
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

COEFFICIENT = 30
ONE_PLAIN_STEP = {
    "rollout.quant": "f32",
    "learn.steps": 1,
    "learn.max_staleness": 0,
    "learn.lora_rank": 0,
    "learn.optimizer": "sgd",
    "learn.lr": 1,
    "learn.grad_clip": 0,
}


def balancing_loss(model, episodes):
    """Of one batch, in which tokens that episodes share from the start have one row."""
    routers = [m for m in model.modules() if type(m).__name__.endswith("TopKRouter")]
    scores, seen, mask = {router: [] for router in routers}, set(), []
    for episode in episodes:
        tokens = episode["tokens"][: max(i for i, m in enumerate(episode["mask"]) if m)]
        hooks = [
            router.register_forward_pre_hook(
                lambda r, inputs: scores[r].append(inputs[0].flatten(0, -2) @ r.weight.T)
            )
            for router in routers
        ]
        model(input_ids=torch.tensor([tokens]), use_cache=False)
        for hook in hooks:
            hook.remove()
        prefixes = [tuple(tokens[: i + 1]) for i in range(len(tokens))]
        mask += [prefix not in seen for prefix in prefixes]
        seen.update(prefixes)
    layers = tuple(torch.cat(rows) for rows in scores.values())
    experts, chosen = layers[0].shape[1], model.config.num_experts_per_tok
    return load_balancing_loss_func(layers, experts, chosen, torch.tensor([mask]))


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("name", MIXTURE_MODELS)
def test_the_term_that_a_step_adds(toy, name, split):
    # Each group fills more than half of the small bucket, and so gets a batch of its own.
    rows = [
        {"prompt": "The wheel turns slowly, and then"},
        {"prompt": "A weir holds the whole river back"},
    ]
    sizes = {"learn.bucket": 64 if split else 256, "rollout.max_tokens": 5}
    run = toy(ONE_PLAIN_STEP | sizes, env={"turns": 1}, rows=rows, **MODELS[name])

    def train(*overrides):
        run.train("--fresh", *overrides)
        return load_file(run.checkpoint() / "weights.safetensors")

    plain, balanced = train(), train(f"learn.balance={COEFFICIENT}", f"learn.recompute={split}")
    trained = [episode for episode in run.episodes() if episode["step"]]
    groups = [[e for e in trained if e["group"] == g] for g in {e["group"] for e in trained}]
    model, targets = reference.load(run.model), sum(sum(e["mask"]) for e in trained)
    loss = sum(
        sum(sum(e["mask"]) for e in batch) / targets * balancing_loss(model, batch)
        for batch in (groups if split else [trained])
    )
    assert run.metrics()[0]["balance_loss"] == pytest.approx(loss.item(), rel=1e-5)
    (COEFFICIENT * loss).backward()
    gradient = {
        n: torch.zeros_like(p) if p.grad is None else p.grad for n, p in model.named_parameters()
    }
    for tensor, theirs in experts_reference.as_published(gradient, run.model).items():
        gap = torch.dist(plain[tensor] - balanced[tensor], theirs)
        assert gap < GRADIENT_TOLERANCE * theirs.norm() + 1e-4, (
            tensor
        )  # the weights are rounded too
