"""The loop learns, and each setting of the learner takes effect."""

import json
import math
import re

import pytest
from support.runs import LESSON, sampled
from support.tiny_models import read_safetensors


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"rollout.quant": "q8"}),
        ("llama", {"learn.max_staleness": 2, "learn.lr": 0.003}),
        ("qwen3", {"rollout.quant": "bf16", "learn.optimizer": "sgd", "learn.lr": 0.15}),
        ("gpt2", {"rollout.quant": "f32", "learn.lr": 0.005}),
        ("llama", {"learn.lora_rank": 0, "learn.lr": 0.003, "rollout.quant": "q8"}),
        ("qwen2", {"learn.lora_rank": 0, "learn.lr": 0.001, "rollout.quant": "bf16"}),
        ("gpt2", {"learn.lora_rank": 0, "learn.optimizer": "sgd", "learn.lr": 0.1}),
    ],
    ids=str,
)
def test_it_learns_both_turns(toy, family, settings):
    run = toy(LESSON | settings, env={"reward": "toy"}, family=family)
    assert run.evaluate("--base")["success_rate"] == 0
    run.train()
    assert run.evaluate()["success_rate"] == 1


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({}, [1] * 6),
        ({"learn.warmup": 4}, [0.25, 0.5, 0.75, 1, 1, 1]),
        ({"learn.schedule": "cosine"}, [1, 0.93301, 0.75, 0.5, 0.25, 0.06699]),
        ({"learn.schedule": "cosine", "learn.warmup": 2}, [0.5, 1, 1, 0.85355, 0.5, 0.14645]),
    ],
)
def test_schedules(toy, settings, factors):
    run = toy({"learn.steps": 6, **settings})
    run.train()
    assert [line["lr"] / 0.01 for line in run.metrics()] == pytest.approx(factors, abs=1e-4)


def test_sgd_moves_by_the_logged_rate_times_the_clipped_gradient(toy):
    keys = {"learn.optimizer": "sgd", "learn.warmup": 4, "learn.grad_clip": 0.1, "learn.lr": 1}
    run = toy({**keys, "learn.steps": 2, "learn.checkpoint_every": 1})
    run.train()
    before, after = (
        [v for t in read_safetensors(folder / "weights.safetensors").values() for v in t.values]
        for folder in map(run.checkpoint, (1, 2))
    )
    assert run.metrics()[1]["grad_norm"] > 0.1
    assert math.dist(before, after) == pytest.approx(0.5 * 0.1, rel=1e-3)


def test_minutes_end_the_run_and_count_across_restarts(toy):
    """The time runs out during a wait, when the last step has its checkpoint already."""
    keys = {"learn.steps": None, "learn.minutes": 0.005, "learn.checkpoint_every": 1}
    run = toy({**keys, "learn.max_staleness": 0}, env={"delay": 0.02})
    run.train()
    steps = run.status()["step"]
    assert run.status()["state"] == "finished"
    assert all(line["elapsed_s"] < 0.3 for line in run.metrics()[:-1])
    assert json.loads((run.checkpoint() / "checkpoint.json").read_text())["elapsed_s"] >= 0.3
    run.train()
    assert run.status()["step"] == steps
    run.train("learn.minutes=60", f"learn.steps={steps + 1}")
    assert run.metrics()[-1]["elapsed_s"] > 0.3


@pytest.mark.parametrize("rank", [4, 0])
def test_a_synchronous_run_repeats_exactly(toy, rank):
    run = toy({"learn.max_staleness": 0, "learn.lora_rank": rank, "rollout.max_tokens": 6})

    def outcome(*args):
        run.train("--fresh", *args)
        files = {path.name: path.read_bytes() for path in run.checkpoint().glob("*.safetensors")}
        return files, [episode for episode in run.episodes() if episode["step"]]

    first = outcome("--threads=1")
    assert len(first[0]) == 3
    assert outcome("--threads=3", "rollout.concurrency=4") == first
    assert outcome("rollout.concurrency=100", "rollout.cache_tokens=64") == first
    assert outcome("rollout.threads=1", "learn.threads=2") == first
    assert outcome("learn.threads=1") == first
    assert outcome("seed=2")[0] != first[0]
    assert all(set(sampled(episode, "versions")) == {episode["step"] - 1} for episode in first[1])


@pytest.mark.parametrize("rank", [4, 0])
def test_the_importance_weight_is_one_without_lag(toy, rank):
    keys = {"rollout.quant": "f32", "rollout.temperature": 0.7, "learn.max_staleness": 0}
    run = toy({**keys, "learn.lora_rank": rank})
    run.train()
    for line in run.metrics():
        assert line["importance_weight"] == pytest.approx(1, abs=1e-5)
        assert line["capped_share"] == line["staleness_max"] == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_weights_reach_running_episodes_and_late_ones_go_stale(toy, threads):
    rows = [{"delay": 0}] * 6 + [{"delay": 0.01}, {"delay": 0.04}, {"delay": 0.15}]
    keys = {"learn.steps": 60, "learn.batch": 1, "learn.max_staleness": 3, "learn.lr": 1e-4}
    run = toy(keys, rows=rows)
    run.train(f"--threads={threads}")
    episodes = run.check_records(60, batch=1)
    versions = [sampled(episode, "versions") for episode in episodes]
    assert all(each == sorted(each) for each in versions)
    assert any(each[0] < each[-1] for each in versions)
    assert any(episode["fate"] == "stale" for episode in episodes)
    ages = {}
    for episode, each in zip(episodes, versions, strict=True):
        if step := episode["step"]:
            ages[step] = max(ages.get(step, 0), step - 1 - each[0])
    assert 0 < max(ages.values()) <= 3
    assert {line["step"]: line["staleness_max"] for line in run.metrics()} == ages


def test_a_slow_learner_holds_the_actor_back(toy):
    """The actor computes a prompt once, and the learner every step. Staleness would allow 1001."""
    keys = {"learn.lora_rank": 0, "learn.batch": 1, "learn.max_staleness": 1000, "learn.lr": 1e-6}
    lengths = {"rollout.max_length": 512, "learn.bucket": 512, "rollout.max_tokens": 1}
    run = toy(keys | lengths | {"learn.steps": 30}, env={"turns": 1, "prompt": "x" * 500})
    run.train()
    queue = [line["episodes"] / 4 - line["step"] for line in run.metrics()]
    # A busy machine can hold the environment up and so leave a backlog, which must drain.
    assert min(queue[15:]) <= 8


def test_slow_tools_get_many_episodes_in_flight(toy):
    def most_in_flight(*args):
        run.train("--fresh", *args)
        log = run.home / "requests.jsonl"
        open_now = most = 0
        for op in re.findall(r'"op":"(\w+)"', log.read_text()):
            open_now += (op == "reset") - (op == "close")
            most = max(most, open_now)
        log.unlink()
        return most

    run = toy({"learn.steps": 1}, env={"turns": 1, "delay": 0.6})
    assert most_in_flight() == (8 + 1) * 2 * 4
    assert 12 <= most_in_flight("rollout.concurrency=14") <= 14
