"""A checkpoint is written while the learner goes on, and still holds exactly its own step."""

import shutil

import pytest

KEYS = {"learn.max_staleness": 0, "learn.checkpoint_every": 1, "learn.keep_checkpoints": 0}
SFT = {"task": "sft", "env.command": None, "rollout.group_size": None, "rollout.max_tokens": None}


def tensors(run, step):
    return {path.name: path.read_bytes() for path in run.checkpoint(step).glob("*.safetensors")}


@pytest.mark.parametrize("task", [{}, SFT], ids=["borrowed", "copied"])
def test_steps_that_follow_at_once_do_not_reach_into_a_checkpoint(toy, task):
    rows = [{"prompt": str(number), "completion": "abc"} for number in range(9)]
    run = toy(KEYS | task | {"learn.lora_rank": 0, "learn.lr": 1e-4}, rows=rows)
    for step in (1, 2, 3):
        run.train(f"learn.steps={step}")
    at_rest = [tensors(run, step) for step in (1, 2, 3)]
    # Every batch is now waiting in the store.
    shutil.rmtree(run.folder / "checkpoints")
    run.train("learn.steps=3")
    assert [tensors(run, step) for step in (1, 2, 3)] == at_rest
