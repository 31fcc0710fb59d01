"""headrace.h, through its C example and through Python."""

import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from conftest import run as run_program
from headrace import InputError, RunError
from headrace.learner import Batch, Learner
from support import row_runs, tiny_models
from support.runs import wait_until

slow = pytest.mark.slow  # Python cannot load a sanitized library.


def test_the_c_example_generates_and_scores_as_the_commands_do(headrace, tool, tmp_path):
    model = tiny_models.write_model(tmp_path / "model")
    text = headrace("generate", model, "--prompt=A weir", "--max-tokens=24").stdout
    scored = json.loads(headrace("score", model, stdin='{"text": "A weir"}').stdout)
    said = tool("complete", model, "A weir").stdout
    assert said.startswith(text) and f"has {len(scored['tokens'])} tokens" in said
    assert float(said.split()[-1]) == pytest.approx(sum(scored["logprobs"]), abs=1e-3)
    assert "context is 600" in tool("complete", model, "x" * 700, status=2).stderr
    assert "nowhere" in tool("complete", tmp_path / "nowhere", "x", status=2).stderr


def test_the_library_shows_only_its_header(build):
    listing = run_program("nm", "--dynamic", "--defined-only", build / "libheadrace.so").stdout
    functions = [line.split()[2] for line in listing.splitlines() if " T " in line]
    assert len(functions) > 10 and all(name.startswith(("headrace_", "_")) for name in functions)


def keep_weights(learner, plan, request):
    weights = Path(plan["start"]).read_bytes()
    if request.checkpoint:
        (request.checkpoint / "weights.safetensors").write_bytes(weights)
    learner.saved(weights if request.publish else None)


def targets_of(part):
    """Each as the tokens that it attends to, then itself, and its recorded log-probability."""
    for lane in (
        {name: values[i] for name, values in part.items()} for i in range(len(part["mask"]))
    ):
        for at in np.flatnonzero(lane["mask"]):
            row = lane["rows"][at]
            seen = np.flatnonzero((np.arange(len(lane["ends"])) <= row) & (row < lane["ends"]))
            assert list(lane["positions"][seen]) == list(range(len(seen)))
            yield (
                [*lane["tokens"][seen], lane["targets"][at]],
                round(float(lane["logprobs"][at]), 4),
            )


@slow
@pytest.mark.parametrize(("seed", "lanes"), [(0, 1), (1, 3), (2, 8)])
def test_batches_hold_each_sampled_token_once_in_its_context(toy, seed, lanes):
    draw = random.Random(seed)
    rows = [{"prompt": "ab"[i % 2] * draw.randint(1, 300)} for i in range(12)]
    keys = {"rollout.max_length": 400, "rollout.max_tokens": 30, "learn.steps": 3, "learn.batch": 4}
    run, batches = toy(keys | {"learn.bucket": None}, rows=rows), []
    with Learner(run.config, "--act", "--threads=1") as learner:
        plan = learner.plan()
        for request in learner.requests(lanes):
            if isinstance(request, Batch):
                batches.append(request)
                learner.trained({"loss": float("nan"), "own": 7}, 0.001)
            else:
                keep_weights(learner, plan, request)
        assert learner.status()["episodes"] == run.status()["episodes"]
    episodes = run.check_records(3, batch=4)
    assert all(line["own"] == 7 for line in run.metrics()) and run.status()["learner"]["busy_s"] > 0
    for batch in batches:
        expected = [
            (e["tokens"][: i + 1], pytest.approx(e["logprobs"][i], abs=1e-3))
            for e in episodes
            if e["step"] == batch.step
            for i in np.flatnonzero(e["mask"])
        ]
        found = sorted(target for part in batch.parts for target in targets_of(part))
        assert found == sorted(expected, key=lambda target: target[0])
        assert sum(part["shares"].sum() for part in batch.parts) == pytest.approx(1, 1e-4)
        assert {part["tokens"].shape for part in batch.parts} <= {
            (lanes, n) for n in (128, 256, 512, 1024)
        }


@slow
def test_misuse_is_refused_and_giving_up_fails_the_run(toy):
    run = toy()
    with pytest.raises(InputError, match="unknown option --acts"):
        Learner(run.config, "--acts")
    with pytest.raises(ZeroDivisionError), Learner(run.config, "--act") as learner:
        with pytest.raises(InputError, match="has a learner already"):
            Learner(run.config)
        with pytest.raises(InputError, match="no step is waiting"):
            learner.trained({"loss": 0}, 0)
        with pytest.raises(InputError, match="has not ended"):
            learner.status()
        requests = learner.requests()
        assert next(requests).step == 1 and next(requests).publish
        with pytest.raises(InputError, match="lora_A"):
            learner.saved((run.model / "model.safetensors").read_bytes())
        raise ZeroDivisionError("my mistake")
    status = run.status()
    assert status["state"] == "failed" and "my mistake" in json.dumps(status)
    run.train()
    run.check_records(4)


@slow
def test_a_checkpoint_without_weights_fails_the_run(toy):
    run = toy({"learn.steps": 1})
    with (
        pytest.raises(RunError, match="left no weights.safetensors"),
        Learner(run.config, "--act") as learner,
    ):
        plan = learner.plan()
        for request in learner.requests():
            if isinstance(request, Batch):
                learner.trained({"loss": 0}, 0)
            else:
                learner.saved(Path(plan["start"]).read_bytes())
    assert run.checkpoints() == []


@slow
def test_ctrl_c_ends_a_wait_for_batches(toy):
    script = (
        "import sys; from headrace.learner import Learner\n"
        "with Learner(sys.argv[1]) as learner:\n"
        "    learner.stop_on_signals()\n"
        "    for save in learner.requests():\n"
        "        start = open(learner.plan()['start'], 'rb').read()\n"
        "        (save.checkpoint / 'weights.safetensors').write_bytes(start); learner.saved()"
    )
    run = toy()
    with subprocess.Popen(
        [sys.executable, "-c", script, run.config], cwd=ROOT / "python"
    ) as process:
        try:
            wait_until((run.folder / "metrics.jsonl").exists, process)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert run.status()["state"] == "stopped"


def test_a_supervised_task_is_refused(toy):
    run = row_runs.make(toy, "sft", row_runs.rows_for("sft", 4), {"learn.backend": "jax"})
    assert "only the tasks agent and go" in run.train(status=2)
