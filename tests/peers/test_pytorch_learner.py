"""examples/pytorch/learner.py, on the batches that the C learner trains on."""

import shutil
import sys

import pytest
from conftest import ROOT
from conftest import run as run_program

EXAMPLE = ROOT / "examples/pytorch/learner.py"
FULL = {"learn.lora_rank": 0, "learn.max_staleness": 0, "rollout.quant": "f32"}


def learn(run, *words):
    return run_program(
        sys.executable, EXAMPLE, run.config, *words, env={"PYTHONPATH": ROOT / "python"}
    )


def test_it_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_it_has_the_c_learners_loss_and_gradient(toy):
    run = toy(
        FULL | {"learn.steps": 1, "learn.batch": 5, "rollout.temperature": 0.8},
        rows=[{"prompt": "p" * 5 * i} for i in range(1, 9)],
    )
    run.train()
    (expected,) = run.metrics()
    shutil.rmtree(run.folder / "checkpoints")
    learn(run)
    for key in "loss", "grad_norm":
        assert run.metrics()[0][key] == pytest.approx(expected[key], rel=1e-3, abs=1e-5)


def test_it_learns_and_resumes(toy):
    keys = {
        "rollout.group_size": 16,
        "rollout.max_tokens": 1,
        "learn.lr": 0.003,
        "learn.patience": 6,
    }
    run = toy(FULL | keys | {"eval.episodes": 20}, env={"reward": "toy"})
    learn(run, "--act", "learn.steps=3")
    assert "resuming" in learn(run, "--act", "learn.steps=40").stderr
    assert run.evaluate()["success_rate"] == 1
    run.check_records(run.steps_done())
