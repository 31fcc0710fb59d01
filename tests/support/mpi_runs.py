"""Learners under an mpirun of their own, on the episodes that a lone one trained on."""

import contextlib
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import run as run_program
from support import row_runs, tiny_models
from support.go_runs import GoRun

# On this machine alone, however few cores it has. Without `q`, an abort prints a page of advice.
MPIRUN = (
    "mpirun -q --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0"
).split()
# After one step, SGD's momentum is made of the gradients alone. The second update starts from the
# weights of the first, where LoRA's A has a gradient and ratios are not 1.
ONE_STEP = {
    "learn.steps": 1,
    "learn.updates": 2,
    "learn.optimizer": "sgd",
    "learn.momentum": 0.9,
    "learn.lr": 0.05,
}
# With three layers and more, gathered layers take turns in their two buffers.
DEEP = {"num_hidden_layers": 4}
# Times, what actors did meanwhile, and the rows that a cut between ranks repeats.
OWN_METRICS = {
    *("utilization", "episodes", "reward", "success_rate", "cut_share", "sampled_tokens"),
    *("samples", "computed_tokens"),
}


def need_mpi(build):
    if not shutil.which("mpirun") or b"MPI_Init_thread" not in (build / "headrace").read_bytes():
        pytest.skip("needs Open MPI, and a build with it")


def learner(run, ranks, *args):
    """mpirun's words for some ranks."""
    return ["-n", ranks, *run.headrace.args, "learner", run.config, "--threads=1", *args]


def mpirun(*words, **options):
    """Returns the log."""
    return run_program(*MPIRUN, *words, **options).stderr


def learn(run, ranks, *args, **options):
    if ranks == 1:
        return run.headrace("learner", run.config, "--threads=1", *args, **options).stderr
    return mpirun(*learner(run, ranks, *args), **options)


@contextlib.contextmanager
def learning(run, ranks, *args):
    """mpirun in the background, with its log in `run.log()`."""
    words = [str(word) for word in (*MPIRUN, *learner(run, ranks, *args))]
    with open(run.home / "train.log", "w") as log:
        job = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    with job:
        try:
            yield job
        finally:
            job.terminate()  # which it passes on to its ranks


def process_of(job, rank):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{job.pid}\n" in status.read_text(errors="replace"):
                variables = status.with_name("environ").read_bytes().split(b"\0")
                if f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables:
                    return int(status.parent.name)
    raise AssertionError(f"there is no rank {rank}")


def outcome(run):
    files = {path.name: path for path in run.checkpoint().glob("*.safetensors")}
    return {name: tiny_models.read_safetensors(path) for name, path in files.items()}, run.metrics()


def assert_same(actual, expected, but=()):
    (files, lines), (expected_files, expected_lines) = actual, expected
    assert files.keys() == expected_files.keys()
    for file, tensors in expected_files.items():
        assert list(files[file]) == list(tensors)
        whole = math.hypot(*(math.hypot(*tensor.values) for tensor in tensors.values()))
        assert whole > 0
        for name, tensor in tensors.items():
            assert files[file][name].shape == tensor.shape
            error = math.dist(files[file][name].values, tensor.values)
            assert error <= 1e-4 * math.hypot(*tensor.values) + 1e-6 * whole, (file, name)
    for line, expected_line in zip(lines, expected_lines, strict=True):
        for key, value in expected_line.items():
            if not key.endswith("_s") and "/" not in key and key not in {*OWN_METRICS, *but}:
                near = None if value is None else pytest.approx(value, rel=1e-4, abs=1e-5)
                assert line[key] == near, key


def learn_again(run, ranks, *args):
    """Without a checkpoint, the episodes wait again."""
    shutil.rmtree(run.folder / "checkpoints")
    return learn(run, ranks, *args)


def check_ranks(run, *layouts, but=()):
    """Each layout is a number of ranks, and whether they split the weights."""
    run.train()
    # That step took the games that ended first. From a filled store it takes the lowest ids.
    if isinstance(run, GoRun):
        learn_again(run, 1)
    expected = outcome(run)
    for ranks, shard in layouts:
        log = learn_again(run, ranks, f"learn.shard={str(shard).lower()}")
        assert log.count("ranks share each step") == (ranks > 1)
        assert_same(outcome(run), expected, but)


def agent(toy, settings=None, **model):
    """Its groups have prompts of very different lengths, and fill several batches."""
    rows = [{"prompt": "p" * 3 * i + str(i)} for i in range(1, 17)]
    keys = ONE_STEP | {"learn.batch": 5, "learn.bucket": 64, "learn.max_staleness": 0}
    return toy(keys | (settings or {}), rows=rows, **{"config": DEEP} | model)


def branching(toy, settings):
    """The branches of an episode start differently, so they fall to different ranks."""
    program = [sys.executable, "-IS", str(Path(__file__).parents[1] / "task/rewriting_env.py")]
    keys = ONE_STEP | {"env.command": program, "env.max_turns": 9, "learn.max_staleness": 0}
    return toy(keys | settings, rows=[{"turns": [["a"], ["mmmm"], ["zz"]]}], config=DEEP)


def supervised(toy, task, settings=None, **model):
    keys = ONE_STEP | {"learn.batch": 7} | ({"teacher": "teacher"} if task == "distill" else {})
    rows = row_runs.rows_for(task, 16)
    run = row_runs.make(toy, task, rows, keys | (settings or {}), **{"config": DEEP} | model)
    if task == "distill":
        tiny_models.write_model(run.home / "teacher", "gpt2", config={"n_layer": 3})
    return run


def go(headrace, home, settings=None):
    return GoRun(headrace, home, ONE_STEP | {"learn.batch": 15} | (settings or {}))
