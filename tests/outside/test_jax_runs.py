"""Whole runs with `learn.backend: jax`."""

import contextlib
import json
import math
import signal
import subprocess
import sys

import pytest
from conftest import ROOT
from conftest import run as run_program
from outside import jax_cases as cases
from support.go_runs import GoRun
from support.learners import roles
from support.redis_server import RedisServer
from support.runs import wait_until

pytestmark = pytest.mark.slow  # Python cannot load a sanitized library.
heavy = pytest.mark.heavy

JAX = {"learn.backend": "jax"}
LESSON = JAX | {"rollout.group_size": 16, "rollout.max_tokens": 1, "eval.episodes": 20}


@pytest.fixture(autouse=True)
def virtual_devices(monkeypatch):
    for name, value in cases.devices().items():
        monkeypatch.setenv(name, value)


def test_it_learns_from_c_actors_over_redis_and_outlives_a_kill(headrace, toy, redis, tmp_path):
    keys = {"store": redis.url, "fleet.spool": str(tmp_path / "spool"), "fleet.lease": 2}
    keys |= {"learn.steps": 60, "learn.patience": 12, "learn.max_staleness": 2, "learn.lr": 0.004}
    run = toy(
        LESSON | keys | {"learn.checkpoint_every": 3}, env={"reward": "toy"}, config=cases.SIZES
    )
    assert run.evaluate("--base")["success_rate"] == 0
    with roles(run) as start:
        start("actor"), start("actor")
        first = start("learner", *cases.mesh(4, 2))
        wait_until(lambda: run.steps_done() >= 5 and run.checkpoints(), first)
        first.kill()
        first.wait()
        log = headrace("learner", run.config, *cases.mesh(2, 1)).stderr
    assert "resuming from the checkpoint" in log and "starts from zero" not in log
    assert "WARNING" not in log and "copy of the adapter" not in log
    assert run.status()["state"] == "finished" and run.evaluate()["success_rate"] == 1
    run.check_records(run.steps_done())
    headrace("export", run.folder, "--merge", "--to", tmp_path / "merged")
    headrace("convert", tmp_path / "merged", "-o", tmp_path / "merged.tiles")
    answer = headrace("generate", tmp_path / "merged.tiles", "--prompt=0", "--max-tokens=1").stdout
    assert answer.strip().isupper()


@heavy
def test_json_gives_the_status_though_only_the_url_has_the_password(toy, tmp_path):
    with RedisServer(tmp_path / "redis", "--requirepass", "sesame") as server:
        keys = {"store": server.url.replace("//", "//:sesame@"), "learn.steps": 1}
        run = toy(JAX | keys | {"fleet.spool": str(tmp_path / "spool")}, config=cases.SIZES)
        done = run.headrace("train", run.config, "--json", *cases.mesh(1, 1))
    status = json.loads(done.stdout)
    assert (status["state"], status["step"]) == ("finished", 1)


@heavy
def test_a_synchronous_run_resumes_exactly_and_falls_back_from_damage(toy):
    keys = {
        "learn.max_staleness": 0,
        "learn.lora_rank": 0,
        "learn.checkpoint_every": 2,
        "learn.steps": 6,
    }
    run = toy(
        JAX | keys | {"learn.lr": 1e-3, "eval.every": 3, "eval.episodes": 2}, config=cases.SIZES
    )
    status = json.loads(run.headrace("train", run.config, "--json").stdout)
    assert status["step"] == 6 and 0 < status["learner"]["utilization"] <= 1
    weights = run.weights()
    files = [path for path in run.checkpoint().glob("orbax-adamw/**/*") if path.is_file()]
    max(files, key=lambda path: path.stat().st_size).write_bytes(b"damaged")
    assert "falling back to step 4" in run.train()
    assert run.weights() == weights
    run.check_records(6)
    assert "starts from zero" not in run.train("learn.steps=7", *cases.mesh(2, 2))
    assert "starts from zero" in run.train("learn.steps=8", "learn.backend=c")
    assert "starts from zero" in run.train("learn.steps=9")
    run.check_records(9)


@heavy
def test_each_bucket_is_compiled_once(toy, monkeypatch):
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    lengths = [round(50 * 10 ** (i / 29)) for i in range(30)]
    keys = {"learn.steps": 200, "learn.batch": 1, "learn.lr": 1e-5, "rollout.max_length": 520}
    run = toy(
        JAX | keys | {"learn.checkpoint_every": 50, "learn.bucket": 1024},
        rows=[{"prompt": "p" * n} for n in lengths],
        config=cases.SIZES,
    )
    log = run.train(*cases.mesh(1, 2), timeout=300)
    run.check_records(200, batch=1)
    buckets = {
        max(128, 2 ** math.ceil(math.log2(line["computed_tokens"]))) for line in run.metrics()
    }
    steps = [line for line in log[log.index("step 1/") - 1 :].splitlines() if "Compiling" in line]
    assert len(buckets) > 2 and all("_add_part" in line for line in steps)
    assert (
        log.count("Compiling jit(_add_part)") == run.metrics()[-1]["compilations"] == len(buckets)
    )


@heavy
def test_a_signal_ends_it_with_a_checkpoint(toy):
    run = toy(JAX | {"learn.steps": 10**6, "learn.lr": 1e-5}, config=cases.SIZES)
    with run.training() as process:
        wait_until(lambda: run.steps_done() > 2, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert run.status()["state"] == "stopped"
    run.check_records(run.checkpoints()[-1])


@contextlib.contextmanager
def leaf_server():
    """Gives the process and its address."""
    command = [sys.executable, "-m", "headrace.jax.leaves", "--port=0", "--precision=f32"]
    with subprocess.Popen(
        command, cwd=ROOT / "python", stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.kill()


@heavy
def test_go_trains_with_its_leaves_evaluated_over_a_socket(headrace, tmp_path):
    with leaf_server() as (server, address):
        keys = JAX | {"rollout.evaluator": address, "gate.every": 3, "gate.episodes": 2}
        run = GoRun(headrace, tmp_path, keys)
        assert "evaluates its own" not in run.train()
        run.check_records(6)
        run.export("exported")
        with run.training("learn.steps=1000000", "learn.backend=c") as process:
            wait_until(lambda: run.steps_done() > 8, process)
            server.kill()
            wait_until(lambda: "evaluates its own leaves" in run.log(), process)
            steps = run.steps_done()
            wait_until(lambda: run.steps_done() > steps + 10, process)
    assert "cannot reach the evaluator" in run.train(
        "learn.backend=c", "learn.steps=1000000", status=1
    )


@pytest.mark.parametrize("architecture", ["fast", pytest.param("zero", marks=heavy)])
def test_leaves_are_evaluated_as_in_c(tool, architecture):
    with leaf_server() as (_, address):
        result = json.loads(tool("go_remote", address, architecture).stdout)
    assert result["largest_gap"] < 1e-4 * result["largest_output"]


@heavy
def test_a_70b_step_compiles_and_fits_32_gib():
    result = json.loads(
        run_program(sys.executable, ROOT / "bench/jax_memory.py", timeout=600).stdout
    )
    assert 70 < result["billions"] < 71 and 16 < result["peak_gib"] <= 32


@pytest.mark.parametrize(
    ("model", "keys", "advice"),
    [
        ({"family": "gpt2"}, [], "JAX trains llama, qwen2 and qwen3"),
        ({}, ["learn.algorithm=ppo"], "only with learn.backend: c"),
        (
            {},
            cases.mesh(8, 1),
            "does not divide the model's width, 60; set it to one of 1, 2, 3, 4, 5, 6, 10",
        ),
        pytest.param({}, cases.mesh(2, 4), "heads of keys and values, 2", marks=heavy),
        pytest.param({}, cases.mesh(30, 1), "JAX sees 8 cpu device(s)", marks=heavy),
    ],
    ids=["family", "method", "data", "tensor", "devices"],
)
def test_what_it_cannot_do_says_what_to_change(toy, model, keys, advice):
    run = toy(JAX, **model)
    log = run.train(*keys, status=2)
    assert advice in log and "Traceback" not in log and not run.folder.exists()


def test_a_missing_jax_or_python_says_what_to_install(toy, tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    run = toy(JAX)
    for python in bare, tmp_path / "none":
        assert 'pip install ".[jax]"' in run.train(env={"HEADRACE_PYTHON": python}, status=2)
    assert not run.folder.exists()
