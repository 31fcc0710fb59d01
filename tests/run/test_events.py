"""A run's event files, as TensorBoard's own reader sees them."""

import shutil

import pytest
from support.runs import json_lines
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator


def scalars(run):
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in events.Tensors(tag)]
        for tag in events.Tags()["tensors"]
    }


def recorded(run):
    found = {}
    for section, file in ("train", "metrics.jsonl"), ("eval", "evals.jsonl"):
        for line in json_lines((run.folder / file).read_text()):
            for name, value in line.items():
                if type(value) in (int, float) and name not in ("step", "format"):
                    point = line["step"], pytest.approx(value, rel=1e-6)
                    found.setdefault(f"{section}/{name}", []).append(point)
    return found


def test_tensorboard_reads_every_figure_and_forgets_steps_that_were_lost(toy):
    settings = {"learn.steps": 6, "learn.checkpoint_every": 2, "eval.every": 2, "eval.episodes": 4}
    run = toy(settings, env={"parts": {"größe": 0}})
    run.train()
    assert scalars(run) == recorded(run)
    assert {"train/loss", "train/reward/größe", "eval/success_rate"} <= set(scalars(run))
    for step in 4, 6:
        shutil.rmtree(run.checkpoint(step))
    run.train("learn.steps=4")
    assert scalars(run) == recorded(run)
    assert [step for step, _ in scalars(run)["train/loss"]] == [1, 2, 3, 4]


def test_a_run_goes_on_where_it_cannot_write_them(toy):
    run = toy()
    run.folder.mkdir()
    (run.folder / "tensorboard").write_text("a file of the user's")
    assert run.train().count("TensorBoard gets no more figures") == 1
    assert run.status()["step"] == 4


def test_what_a_replaced_learner_appends_goes_nowhere(toy):
    run = toy({"learn.steps": 1})
    run.train()
    files = [*run.folder.glob("tensorboard/*"), *run.folder.glob("[mt]*.jsonl")]
    held = [file.open("ab", buffering=0) for file in files]
    run.train("learn.steps=2")
    before = [file.read_bytes() for file in files]
    for file in held:
        with file:
            file.write(b"late")
    assert len(files) == 3 and [file.read_bytes() for file in files] == before
    assert [step for step, _ in scalars(run)["train/loss"]] == [1, 2]
