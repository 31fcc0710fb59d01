"""Whole runs of the supervised tasks. tests/peers compares their gradients with PyTorch's."""

import json
import math
import shutil
from pathlib import Path

import pytest
from support import row_runs, tiny_models
from support.runs import edit_json, json_lines


def make(toy, task, settings=None, count=8, **model):
    settings = ({"teacher": "teacher"} if task == "distill" else {}) | (settings or {})
    run = row_runs.make(toy, task, row_runs.rows_for(task, count), settings, **model)
    if task == "distill":
        tiny_models.write_model(run.home / "teacher", "gpt2", config={"vocab_size": 280})
    return run


def export(run, *args):
    run.export("export", "--dtype=f32", *args)
    return run.home / "export"


def logprobs(run, episodes, *model):
    """Of each episode's trained tokens, by `score`."""
    stdin = "".join(json.dumps({"tokens": episode["tokens"]}) + "\n" for episode in episodes)
    lines = json_lines(run.headrace("score", *model, "--quant=f32", stdin=stdin).stdout)
    return [
        [value for value, on in zip(line["logprobs"], episode["mask"][1:], strict=True) if on]
        for line, episode in zip(lines, episodes, strict=True)
    ]


def trained(run, step=1):
    return [episode for episode in run.episodes() if episode["step"] == step]


def cross_entropy(run, episodes, *model):
    values = [value for some in logprobs(run, episodes, *model) for value in some]
    return pytest.approx(-sum(values) / len(values), rel=1e-4)


@pytest.mark.parametrize(
    "task", ["sft", "dpo", "distill", pytest.param("pretrain", marks=pytest.mark.slow)]
)
def test_it_learns_and_a_resumed_run_is_the_same_run(toy, task):
    run = make(toy, task, {"learn.steps": 6, "learn.batch": 3, "learn.max_staleness": 1}, count=7)
    run.train()
    weights, episodes = run.weights(), run.check_records(6, batch=3)
    assert run.status()["episodes"]["stale"] == 0
    rows = list({e["group"]: e["row"] for e in episodes if e["step"]}.values())
    assert len(set(rows[:7])) == len(set(rows[7:14])) == 7 and rows[:7] != rows[7:14]
    after = run.evaluate()
    assert after["loss"] < 0.9 * run.evaluate("--base")["loss"]
    assert (after["episodes"], after["reward_mean"], after["success_rate"]) == (7, None, None)
    run.train("--fresh", "learn.steps=2", "learn.max_staleness=0")
    run.train("--threads=1")
    assert run.weights() == weights


def test_sft_is_a_mean_over_the_tokens_of_the_step(toy):
    run = make(toy, "sft", {"learn.steps": 1, "learn.batch": 8, "learn.bucket": 64})
    run.train()
    assert run.metrics()[0]["loss"] == cross_entropy(run, trained(run), run.model)
    after = cross_entropy(run, trained(run), run.model, "--adapter", export(run))
    assert run.evaluate()["loss"] == after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("sft", {}),
        ("dpo", {}),
        ("dpo", {"learn.algorithm": "orpo", "learn.beta": 2}),
        ("distill", {"learn.temperature": 2, "learn.label_weight": 0.3}),
        ("distill", {"learn.temperature": 0.5, "learn.divergence": "reverse"}),
    ],
)
def test_the_gradient_is_that_of_the_loss(toy, task, settings):
    """A small step down the gradient lowers the loss by the rate times its norm squared."""
    step = {"learn.optimizer": "sgd", "learn.lr": 3e-4, "learn.grad_clip": 0, "learn.batch": 8}
    run = make(toy, task, settings | step | {"learn.steps": 2})
    run.train()
    first, second = run.metrics()
    expected = 3e-4 * first["grad_norm"] * second["grad_norm"]
    assert first["loss"] - second["loss"] == pytest.approx(expected, rel=0.05)


def test_dpo_measures_from_the_adapter_that_it_began_with(toy):
    settings = {"learn.steps": 1, "learn.batch": 8, "learn.lora_rank": None, "adapter": "start"}
    run = make(toy, "dpo", settings)
    start = tiny_models.write_adapter(run.home / "start", run.model)
    run.train()
    first, episodes = run.metrics()[0], trained(run)
    assert first["loss"] == pytest.approx(math.log(2))
    assert first["computed_tokens"] < first["tokens"] - len(episodes)
    now, then = (logprobs(run, episodes, run.model, "--adapter", a) for a in (export(run), start))
    gains = [0.1 * (sum(a) - sum(b)) for a, b in zip(now, then, strict=True)]
    leads = [chosen - rejected for chosen, rejected in zip(gains[::2], gains[1::2], strict=True)]
    loss = pytest.approx(sum(math.log1p(math.exp(-lead)) for lead in leads) / 8, rel=1e-3)

    tiny_models.write_adapter(start, run.model, seed=9)
    result = run.evaluate()
    assert (result["loss"], result["accuracy"]) == (loss, sum(lead > 0 for lead in leads) / 8)
    run.train("learn.steps=2")
    assert run.metrics()[1]["loss"] == loss


@pytest.mark.slow
def test_pairs_train_alike_in_any_bucket(toy):
    run = make(
        toy, "dpo", {"learn.batch": 24, "learn.steps": 2, "learn.optimizer": "sgd"}, count=24
    )
    losses = []
    for args in (["learn.bucket=2000"], ["learn.bucket=60", "rollout.max_length=30"]):
        run.train("--fresh", *args)
        losses.append([line[key] for line in run.metrics() for key in ("loss", "grad_norm")])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_rows_stored_under_a_higher_limit_still_train(toy):
    run = make(toy, "pretrain", {"learn.checkpoint_every": 1})
    run.train()
    shutil.rmtree(run.checkpoint(4))
    run.train("rollout.max_length=8", "learn.bucket=8")
    assert max(len(episode["tokens"]) for episode in trained(run, 4)) > 8


def test_a_teacher_must_have_the_tokenizer_and_the_context(toy):
    run = make(toy, "distill", {"learn.steps": 1})
    run.train("teacher=" + str(run.model), "learn.divergence=reverse")
    assert run.metrics()[0]["kl"] == pytest.approx(0, abs=1e-6)
    path = run.home / "teacher" / "tokenizer.json"
    definition = json.loads(path.read_text())
    definition["model"]["vocab"] |= {"a": ord("b"), "b": ord("a")}
    path.write_text(json.dumps(definition))
    assert "has another tokenizer" in run.train("--fresh", status=2)
    tiny_models.write_model(run.home / "teacher", config={"max_position_embeddings": 32})
    assert "the context of the teacher" in run.train("--fresh", status=2)


@pytest.mark.parametrize("family", ["gpt2", pytest.param("mixtral", marks=pytest.mark.slow)])
def test_pretrain_from_random_weights(toy, family):
    run = make(toy, "pretrain", {"learn.lora_rank": None, "learn.steps": 3}, family=family)
    (run.model / "model.safetensors").unlink()
    assert "starts from random" in run.train()
    weights, first = run.weights(), run.metrics()[0]
    assert first["loss"] == pytest.approx(math.log(tiny_models.VOCAB), abs=0.3)
    assert ("balance_loss" in first) == (family == "mixtral")
    run.train("--fresh", "learn.steps=1", "--threads=1")
    run.train()
    assert run.weights() == weights
    episodes = [e for group in row_runs.by_line(run.episodes()) for e in group]
    assert run.evaluate()["loss"] == cross_entropy(run, episodes, export(run))
    run.train("--fresh", "seed=2", "learn.steps=1", "learn.lr=0", "learn.batch=8")
    assert run.evaluate("--base", "seed=2")["loss"] == pytest.approx(run.metrics()[0]["loss"])
    assert run.evaluate("--base")["loss"] != pytest.approx(run.metrics()[0]["loss"])


def test_only_pretrain_makes_up_weights(toy):
    run = make(toy, "pretrain", {"learn.lora_rank": None, "learn.steps": 1})
    run.train()
    assert (export(run) / "model.safetensors").exists()
    assert "trained every weight" in run.train(
        "run=" + str(run.home / "next"), f"adapter={run.folder}", status=2
    )
    (run.model / "model.safetensors").rename(run.model / "pytorch_model.bin")
    assert "has no model.safetensors" in run.train("--fresh", status=2)
    (run.model / "pytorch_model.bin").unlink()
    assert "has no model.safetensors" in run.train(
        "--fresh", "task=sft", "learn.lora_rank=0", status=2
    )
    assert "no weights to adapt" in run.train("--fresh", "learn.lora_rank=4", status=2)
    assert "cannot resume" in run.train(status=2)
    edit_json(run.model / "config.json", initializer_range="big")
    assert "initializer_range must be a number" in run.train("--fresh", status=2)


@pytest.mark.parametrize("task", ["sft", "pretrain"])
def test_a_run_starts_from_a_peft_folder(toy, task):
    run = make(toy, task, {"learn.lora_rank": None, "adapter": "start", "learn.steps": 1})
    options = {"use_rslora": True}
    start = tiny_models.write_adapter(
        run.home / "start", run.model, targets=["v_proj"], options=options
    )
    run.train("learn.lr=0")
    expected = cross_entropy(run, trained(run), run.model, "--adapter", start)
    assert run.metrics()[0]["loss"] == expected
    assert (
        expected == cross_entropy(run, trained(run), run.model, "--adapter", export(run)).expected
    )
    shutil.rmtree(start)
    assert "resume with adapter=RUN" in run.train("learn.steps=2", status=2)
    run.train("learn.steps=2", f"adapter={run.folder}")
    run.check_records(2)


def test_an_agent_starts_from_another_run(toy):
    first = make(toy, "sft")
    first.train()
    agent = toy({"learn.lora_rank": None, "adapter": str(first.folder), "rollout.quant": "f32"})
    agent.train("learn.steps=1")
    episodes = trained(agent)
    expected = logprobs(first, episodes, first.model, "--adapter", export(first))
    for episode, values in zip(episodes, expected, strict=True):
        sampled = [v for v, on in zip(episode["logprobs"], episode["mask"], strict=True) if on]
        assert sampled == pytest.approx(values, abs=1e-3)
    other = toy({"adapter": str(first.folder)}, seed=5)
    assert "from other weights" in other.train(status=2)


def test_lora_keys_must_agree_with_the_adapter(toy):
    run = make(toy, "sft", {"learn.lora_rank": None, "adapter": "start", "learn.steps": 1})
    start = tiny_models.write_adapter(run.home / "start", run.model, targets=["v_proj"])
    for key in ("rank=0", "rank=4", "rank=16", "alpha=8", "targets=q_proj", "targets=all-linear"):
        log = run.train(f"learn.lora_{key}", status=2)
        assert f"learn.lora_{key.partition('=')[0]} differs from that of the adapter" in log
    run.train("learn.lora_rank=5", "learn.lora_alpha=7", "learn.lora_targets=v_proj")
    tensors = tiny_models.read_safetensors(start / "adapter_model.safetensors")
    some = {name: tensor for name, tensor in tensors.items() if ".layers.0." in name}
    tiny_models.write_safetensors(start / "adapter_model.safetensors", some)
    assert "some layers only" in run.train("--fresh", status=2)


@pytest.mark.parametrize("task", ["dpo", "distill", "pretrain"])
def test_evaluation_during_training_is_that_of_eval(toy, task):
    run = make(toy, task, {"eval.every": 2, "learn.lora_rank": 0 if task == "dpo" else 4}, count=30)
    assert "loss" in run.train()
    scores = {line["step"]: line for line in json_lines((run.folder / "evals.jsonl").read_text())}
    result = run.evaluate()
    assert (scores[4]["loss"], scores[4]["episodes"]) == (result["loss"], 3)


@pytest.mark.slow
def test_the_example_of_pretraining(headrace, tmp_path):
    config = Path(__file__).parents[2] / "examples" / "pretrain.yaml"
    headrace("train", config, f"run={tmp_path}", "learn.steps=3", "--threads=1")
    losses = [line["loss"] for line in json_lines((tmp_path / "metrics.jsonl").read_text())]
    assert losses[2] < losses[0]


@pytest.mark.parametrize("task", ["agent", "sft"])
def test_a_resume_says_when_the_rows_have_changed(toy, task):
    rows = row_runs.rows_for("sft")
    run = toy(rows=rows) if task == "agent" else make(toy, task)
    assert "last start" not in run.train("learn.steps=1") + run.train("learn.steps=2")
    run.write_rows("rows.jsonl", rows[::-1])
    assert "as many rows as at the last start, but" in run.train("learn.steps=3")
    run.write_rows("rows.jsonl", rows[:5])
    assert "5 rows to train on, and the last start had 8" in run.train("learn.steps=4")
    assert "last start" not in run.train("learn.steps=5")


def test_a_resume_can_neither_gain_nor_lose_its_adapter(toy):
    run = make(toy, "dpo", {"learn.lora_rank": 5, "learn.lora_alpha": 7, "learn.steps": 1})
    adapter = f"adapter={tiny_models.write_adapter(run.home / 'start', run.model)}"
    run.train()
    assert 'its adapter was "unset"' in run.train(adapter, status=2)
    assert "own copy" not in run.train(adapter, "--fresh")
    assert 'its adapter was "set"' in run.train(status=2)
    assert "only --fresh reads `adapter` anew" in run.train(adapter)
    assert "RUN.old-N" in run.train(f"adapter={run.folder}", "--fresh", status=2)


@pytest.mark.parametrize("lora", [False, True])
def test_eval_has_the_reference_that_dpo_trained_against(toy, lora):
    run = make(toy, "dpo", {"learn.lora_rank": None, "learn.steps": 1, "learn.lr": 0})
    start = tiny_models.write_adapter(run.home / "start", run.model)
    run.train(f"adapter={start}" if lora else "learn.lora_rank=0", "rollout.quant=q4")
    assert run.evaluate("rollout.quant=q4")["margin"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("task", ["sft", "pretrain"])
def test_the_saved_config_of_a_run_from_an_adapter_runs_again(toy, task):
    run = make(toy, task, {"learn.lora_rank": None, "adapter": "start", "learn.steps": 1})
    tiny_models.write_adapter(run.home / "start", run.model, targets=["v_proj"])
    run.train()
    assert "changed" not in run.train()
    run.config = run.folder / "config.yaml"
    assert "lora_" not in run.config.read_text()
    run.train(f"run={run.home / 'again'}")


def test_rows_that_trained_are_not_passed_off_as_held_out(toy):
    run, warning = make(toy, "sft", {"learn.steps": 1}), "trained on every row"
    run.train()
    assert warning in run.headrace("eval", run.config, "eval.episodes=1").stderr
    assert warning in run.train("eval.every=1")
    assert warning not in run.train("eval.every=1", "--fresh")


def test_a_run_that_diverges_is_told_only_of_its_rate(toy):
    run = make(toy, "sft", {"learn.lora_rank": 0, "learn.lr": 1e30, "learn.steps": 20})
    assert "10 steps in a row; lower learn.lr" in run.train(status=1)
