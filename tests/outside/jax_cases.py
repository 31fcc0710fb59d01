"""Runs of the JAX learner on 8 virtual devices, and comparing them with the C learner's."""

import shutil

import numpy as np
import pytest
from headrace.jax import tensors
from support import mpi_runs

# Meshes must divide it. The vocabulary of 261 is divided by none.
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
JAX = "learn.backend=jax", "learn.precision=f32"
# With SGD, the change of the weights is the gradient. The second update starts from the weights of
# the first, where LoRA's A has a gradient and ratios are not 1.
ONE_STEP = {
    "learn.steps": 1,
    "learn.updates": 2,
    "learn.optimizer": "sgd",
    "learn.lr": 0.05,
    "learn.grad_clip": 0,
}
EXACT = {"rollout.quant": "f32", "learn.batch": 5, "learn.max_staleness": 0}


def devices(count=8):
    return {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": f"--xla_force_host_platform_device_count={count}"}


def mesh(data, tensor):
    return f"learn.mesh.data={data}", f"learn.mesh.tensor={tensor}"


def agent(toy, settings=None, *, config=None, **model):
    """Its prompts have very different lengths, and fill several lanes."""
    rows = [{"prompt": "p" * 7 * i + str(i)} for i in range(1, 17)]
    keys = ONE_STEP | EXACT | {"rollout.max_length": 128} | (settings or {})
    return toy(keys, rows=rows, config=SIZES | (config or {}), **model)


def outcome(run):
    files = [run.checkpoint() / f"{name}.safetensors" for name in ("weights", "parameters")]
    read = [tensors.read(file) for file in files if file.exists()]
    return [{name: np.array(values) for name, values in one.items()} for one in read], run.metrics()


def play_once(run):
    """Gives what the C learner makes of a filled store. Its episodes then wait again."""
    run.train()
    mpi_runs.learn_again(run, 1)
    expected = outcome(run)
    shutil.rmtree(run.folder / "checkpoints")
    return expected


def assert_same_step(run, expected, tolerance=1e-3):
    """Each tensor has moved as it did, within that share of the move."""
    start = run.folder / "learner-start.safetensors"
    start = tensors.read(start if start.exists() else run.model)
    (files, lines), (expected_files, expected_lines) = outcome(run), expected
    for actual, wanted in zip(files, expected_files, strict=True):
        assert actual.keys() == wanted.keys()
        moves = {name: np.linalg.norm(wanted[name] - tensors.find(start, name)) for name in wanted}
        whole = np.linalg.norm([*moves.values()])
        assert whole > 0
        for name, move in moves.items():
            error = np.linalg.norm(actual[name] - wanted[name]) / (move + whole / 1000)
            assert error <= tolerance, (name, error)
    for line, wanted in zip(lines, expected_lines, strict=True):
        for key in wanted.keys() - {*mpi_runs.OWN_METRICS}:
            if not key.endswith("_s") and "/" not in key:
                assert line[key] == pytest.approx(wanted[key], rel=tolerance, abs=tolerance / 10), (
                    key
                )
    shutil.rmtree(run.folder / "checkpoints")


def check_against_c(run, *meshes, tolerance=1e-3, more=()):
    expected = play_once(run)
    for sizes in meshes:
        mpi_runs.learn(run, 1, *JAX, *mesh(*sizes), *more, env=devices())
        assert_same_step(run, expected, tolerance)
