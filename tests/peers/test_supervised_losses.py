"""The supervised losses and their gradients against PyTorch, which shares and chunks nothing."""

import copy
import json

import pytest
import torch
from lm.model_cases import BYTE_INPUTS
from peers.model_reference import load
from support import row_runs, tiny_models
from torch.nn.functional import kl_div, logsigmoid
from transformers import AutoConfig, AutoModelForCausalLM

RATE = 0.5
ONE_STEP = {
    "learn.steps": 1,
    "learn.batch": 8,
    "learn.optimizer": "sgd",
    "learn.lr": RATE,
    "learn.grad_clip": 0,
    "learn.lora_rank": 0,
}


def logits(model, episode):
    trained = torch.tensor(episode["mask"][1:]).bool()
    ids = torch.tensor(episode["tokens"])
    return model(input_ids=ids[None], use_cache=False).logits[0, :-1][trained], ids[1:][trained]


def logprobs(model, episode):
    rows, labels = logits(model, episode)
    return rows.log_softmax(-1).gather(1, labels[:, None])[:, 0]


def cross_entropy(model, episodes):
    return -torch.cat([logprobs(model, episode) for episode in episodes]).mean()


def dpo(model, reference, episodes, beta):
    gains = torch.stack([(logprobs(model, e) - logprobs(reference, e)).sum() for e in episodes])
    return -logsigmoid(beta * (gains[::2] - gains[1::2])).mean()


def orpo(model, episodes, beta):
    means = torch.stack([logprobs(model, episode).mean() for episode in episodes])
    odds = torch.log(means.exp() / (1 - means.exp()))
    return (-means[::2] - beta * logsigmoid(odds[::2] - odds[1::2])).mean()


def distillation(model, teacher, episodes, temperature, divergence, label_weight):
    own, taught = (torch.cat([logits(m, e)[0] for e in episodes]) for m in (model, teacher))
    shared = min(own.shape[1], taught.shape[1])
    own, taught = ((rows[:, :shared] / temperature).log_softmax(-1) for rows in (own, taught))
    pair = (own, taught) if divergence == "forward" else (taught, own)
    kl = kl_div(*pair, log_target=True, reduction="batchmean")
    return (1 - label_weight) * temperature**2 * kl + label_weight * cross_entropy(model, episodes)


def load_step(run, step=None):
    folder = run.home / f"export {step}"
    run.headrace(
        "export", run.folder, "--to", folder, "--dtype=f32", f"--checkpoint={step or 'last'}"
    )
    return load(run.model, folder) if (folder / "adapter_config.json").exists() else load(folder)


def check_step(run, before, loss_of, step=1):
    """The step moved the weights from `before` by the gradient of `loss_of(episodes)`."""
    loss = loss_of([episode for episode in run.episodes() if episode["step"] == step])
    loss.backward()
    assert run.metrics()[step - 1]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    after = dict(load_step(run, step).named_parameters())
    trained = {name: p for name, p in before.named_parameters() if p.requires_grad}
    largest = max(p.grad.abs().max() for p in trained.values())
    assert largest > 1e-3
    for name, parameter in trained.items():
        ours = (parameter - after[name]) / RATE
        assert (ours - parameter.grad).abs().max() < 2e-4 * largest + 1e-6, name


def start(toy, task, lora, settings=None, **model):
    run = row_runs.make(toy, task, row_runs.rows_for(task), ONE_STEP | (settings or {}), **model)
    if not lora:
        return run, [], load(run.model)
    adapter = tiny_models.write_adapter(run.home / "start", run.model)
    return run, [f"adapter={adapter}", "learn.lora_rank=null"], load(run.model, adapter)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3_text"])
@pytest.mark.parametrize("task", ["sft", "pretrain"])
def test_cross_entropy(toy, task, family, lora):
    run, args, model = start(toy, task, lora, {"learn.bucket": 64}, family=family)
    run.train(*args)
    check_step(run, model, lambda episodes: cross_entropy(model, episodes))

    model, episodes = load_step(run), [e for e in run.episodes() if e["step"]]
    right = torch.cat(
        [rows.argmax(-1) == ids for rows, ids in (logits(model, e) for e in episodes)]
    )
    result, loss = run.evaluate(*args), cross_entropy(model, episodes)
    assert result["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert result["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-3)
    assert result["accuracy"] == pytest.approx(right.float().mean().item())


# The looser limit is that of 8-bit inputs.
@pytest.mark.parametrize(("quant", "limit"), [("q8", 0.07 if BYTE_INPUTS else 0.005), ("q4", 0.07)])
@pytest.mark.parametrize("family", tiny_models.DENSE_FAMILIES)
def test_lora_over_a_quantised_base(toy, family, quant, limit):
    """The weights are rounded already, so only the rounding of activations and gradients shows."""
    run, args, _ = start(toy, "sft", True, {"learn.quant": quant}, family=family)
    load(run.model, quant=quant).save_pretrained(run.home / "rounded")
    (run.home / "rounded" / "model.safetensors").replace(run.model / "model.safetensors")
    model = load(run.model, run.home / "start")
    run.train(*args)
    cross_entropy(model, [episode for episode in run.episodes() if episode["step"]]).backward()
    after = dict(load_step(run).named_parameters())
    errors = [
        (((p - after[name]) / RATE - p.grad).norm() / p.grad.norm()).item()
        for name, p in model.named_parameters()
        if p.requires_grad
    ]
    assert 1e-4 < max(errors) < limit  # a base in f32 would be closer


@pytest.mark.parametrize("lora", [False, True])
def test_dpo(toy, lora):
    """The second step, when the model has left its reference."""
    run, args, reference = start(toy, "dpo", lora, {"learn.steps": 2, "learn.beta": 0.03})
    run.train(*args, "learn.checkpoint_every=1")
    first = copy.deepcopy(reference)
    reference.requires_grad_(False)
    check_step(run, first, lambda episodes: dpo(first, reference, episodes, 0.03))
    second = load_step(run, 1)
    check_step(run, second, lambda episodes: dpo(second, reference, episodes, 0.03), step=2)
    loss = dpo(load_step(run), reference, [e for e in run.episodes() if e["step"] == 1], 0.03)
    assert run.evaluate(*args)["loss"] == pytest.approx(loss.item(), rel=1e-3)


@pytest.mark.parametrize("lora", [False, True])
def test_orpo(toy, lora):
    run, args, model = start(toy, "dpo", lora, {"learn.algorithm": "orpo", "learn.beta": 0.7})
    run.train(*args)
    check_step(run, model, lambda episodes: orpo(model, episodes, 0.7))


@pytest.mark.parametrize("vocabs", [(261, 261), (261, 700), (700, 600)])
@pytest.mark.parametrize(
    "options", [(1, "forward", 0), (2.5, "forward", 0.3), (1, "reverse", 0), (0.6, "reverse", 0.5)]
)
def test_distillation(toy, options, vocabs):
    keys = dict(
        zip(["learn.temperature", "learn.divergence", "learn.label_weight"], options, strict=True)
    )
    run, args, model = start(
        toy,
        "distill",
        vocabs[1] == 700,
        keys | {"teacher": "teacher"},
        config={"vocab_size": vocabs[0]},
    )
    folder = tiny_models.write_model(
        run.home / "teacher", "qwen3", config={"vocab_size": vocabs[1]}
    )
    teacher = load(folder).requires_grad_(False)
    run.train(*args)
    check_step(run, model, lambda episodes: distillation(model, teacher, episodes, *options))
    loss = distillation(load_step(run), teacher, [e for e in run.episodes() if e["step"]], *options)
    assert run.evaluate(*args)["loss"] == pytest.approx(loss.item(), rel=1e-3)


@pytest.mark.parametrize("family", tiny_models.ALL_FAMILIES)
def test_random_weights_are_drawn_as_transformers_draws_them(toy, family):
    config = {"initializer_range": 0.05, "pad_token_id": 7}
    settings = ONE_STEP | {"learn.lr": 0, "learn.lora_rank": None}
    run = row_runs.make(
        toy, "pretrain", row_runs.rows_for("pretrain"), settings, family=family, config=config
    )
    (run.model / "model.safetensors").unlink()
    run.train()
    torch.manual_seed(0)
    theirs = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(run.model))
    folder = run.home / "export"
    run.headrace("export", run.folder, "--to", folder, "--dtype=f32")
    model = load(folder)
    ours = dict(model.named_parameters())
    for name, expected in theirs.named_parameters():
        noise = 6 * expected.std().item() / expected.numel() ** 0.5
        assert ours[name].mean().item() == pytest.approx(expected.mean().item(), abs=noise), name
        assert ours[name].std().item() == pytest.approx(expected.std().item(), abs=noise), name
        assert torch.equal(ours[name] == 0, expected == 0), name
    loss = cross_entropy(model, [episode for episode in run.episodes() if episode["step"]])
    assert run.metrics()[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert json.loads((folder / "config.json").read_text())["initializer_range"] == 0.05
