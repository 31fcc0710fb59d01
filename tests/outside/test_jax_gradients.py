"""One step on the same batch, in JAX and in C."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from outside import jax_cases as cases
from support import mpi_runs, tiny_models
from support.go_runs import GoRun
from support.redis_server import free_port

pytestmark = pytest.mark.slow  # Python cannot load a sanitized library.
heavy = pytest.mark.heavy


@pytest.mark.parametrize(
    ("family", "rank", "sizes"),
    [
        ("llama", 4, (1, 1)),
        ("qwen2", 0, (8, 1)),
        ("qwen3", 4, (4, 2)),
        *(
            pytest.param(family, rank, sizes, marks=heavy)
            for family, rank in (("llama", 0), ("qwen2", 4), ("qwen3", 0))
            for sizes in ((1, 1), (8, 1), (4, 2))
        ),
    ],
    ids=str,
)
def test_on_each_mesh(toy, family, rank, sizes):
    cases.check_against_c(cases.agent(toy, {"learn.lora_rank": rank}, family=family), sizes)


def test_across_two_processes(toy):
    run = cases.agent(toy, {"learn.lora_rank": 0, "learn.momentum": 0.5})
    expected = cases.play_once(run)
    command = [*run.headrace.args, "learner", run.config, *cases.JAX, *cases.mesh(4, 2)]
    place = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}", "JAX_NUM_PROCESSES": "2"}
    place["JAX_COORDINATOR_BIND_ADDRESS"] = place["JAX_COORDINATOR_ADDRESS"]
    env = os.environ | cases.devices(4) | place
    hosts = [subprocess.Popen(command, env=env | {"JAX_PROCESS_ID": own}) for own in "01"]
    try:
        assert [host.wait(120) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    assert (run.checkpoint() / "orbax-sgd-momentum").is_dir()
    cases.assert_same_step(run, expected)


@heavy
@pytest.mark.parametrize(
    "settings",
    [
        *({"learn.algorithm": name} for name in ("dr_grpo", "dapo", "gspo", "rloo", "cispo")),
        {"learn.clip_low": 0.01, "learn.clip_high": 0.01, "learn.updates": 3},
        {"learn.kl_coef": 0.5, "learn.entropy_coef": 0.1, "rollout.temperature": 0.7},
        {"learn.kl_coef": 0.5, "learn.lora_rank": 0},
        {"learn.importance": "off", "learn.lora_targets": ["q_proj", "down_proj"]},
        {
            "learn.optimizer": "adamw",
            "learn.lr": 1e-3,
            "learn.epsilon": 1e-3,
            "learn.weight_decay": 0.1,
            "learn.grad_clip": 0.1,
        },
    ],
    ids=str,
)
def test_each_loss_and_optimizer(toy, settings):
    cases.check_against_c(cases.agent(toy, settings), (2, 2))


@heavy
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}),
        ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    ],
    ids=str,
)
def test_each_kind_of_model(toy, family, config):
    run = cases.agent(toy, {"learn.lora_rank": 0}, family=family, config=config, shards=3)
    cases.check_against_c(run, (4, 2))


@heavy
def test_from_an_adapter_which_is_also_the_reference(toy):
    run = cases.agent(toy, {"adapter": "adapter", "learn.lora_rank": None, "learn.kl_coef": 0.5})
    tiny_models.write_adapter(run.home / "adapter", run.model)
    cases.check_against_c(run, (4, 2))


@heavy
def test_an_episodes_ratio_over_branches_in_several_parts(toy):
    program = [sys.executable, "-IS", str(Path(__file__).parents[1] / "task/rewriting_env.py")]
    keys = {"env.command": program, "env.max_turns": 9, "rollout.max_length": 128}
    keys |= {"learn.algorithm": "gspo", "learn.clip_low": 0.5, "learn.clip_high": 0.5}
    rows = [{"turns": [[letter * 90] for letter in "amz"]}]
    run = toy(cases.ONE_STEP | cases.EXACT | keys, rows=rows, config=cases.SIZES)
    cases.check_against_c(run, (1, 1))


@heavy
def test_bf16_is_near(toy):
    run = cases.agent(toy, {"learn.lora_rank": 0, "learn.updates": 1})
    expected = cases.play_once(run)
    mpi_runs.learn(run, 1, "learn.backend=jax", *cases.mesh(4, 2), env=cases.devices())
    assert run.metrics()[0]["grad_norm"] != pytest.approx(expected[1][0]["grad_norm"], rel=1e-5)
    cases.assert_same_step(run, (expected[0], [{}]), tolerance=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"network.blocks": 3},
        pytest.param({"network.architecture": "zero"}, marks=heavy),
        pytest.param(
            {"learn.optimizer": "muon", "learn.lr": 0.002, "learn.epsilon": 1e-3}, marks=heavy
        ),
    ],
    ids=str,
)
def test_go(headrace, tmp_path, settings):
    # A new network is full of exact zeros and ties, where rounding decides the gradient.
    trained = GoRun(headrace, tmp_path / "first", settings | {"learn.optimizer": "adamw"})
    trained.train()
    keys = cases.ONE_STEP | {"learn.updates": 3, "learn.warmup": 0, "model": str(trained.folder)}
    cases.check_against_c(GoRun(headrace, tmp_path, keys | settings), (4, 2))
