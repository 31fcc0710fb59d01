"""Every task and method on 1, 2 and 4 ranks, whole and split, against a lone learner."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from support import mpi_runs, tiny_models
from support.learners import READY, STANDING_BY, roles
from support.mpi_runs import check_ranks, learn, learner, mpirun
from support.runs import wait_until

LAYOUTS = (1, True), (2, False), (2, True), (4, False), (4, True)
FULL = {"learn.lora_rank": 0}
lora_or_full = pytest.mark.parametrize("weights", [{}, FULL], ids=["lora", "full"])


@pytest.fixture(autouse=True)
def mpi(build):
    mpi_runs.need_mpi(build)


@lora_or_full
@pytest.mark.parametrize("algorithm", ["grpo", "dr_grpo", "dapo", "gspo", "rloo", "cispo", "ppo"])
def test_agents(toy, algorithm, weights):
    # Over quantised weights, a difference in rounding could move an input by a whole level.
    keys = {"learn.algorithm": algorithm, "learn.kl_coef": 0.1, "learn.quant": "f32"}
    check_ranks(mpi_runs.agent(toy, keys | weights), *LAYOUTS)


def test_an_adapter_over_quantised_weights(toy):
    check_ranks(mpi_runs.agent(toy, {"learn.updates": 1, "learn.quant": "q4"}), *LAYOUTS)


def test_ratios_of_episodes_whose_branches_lie_on_several_ranks(toy):
    check_ranks(mpi_runs.branching(toy, FULL | {"learn.algorithm": "gspo"}), *LAYOUTS)


@lora_or_full
@pytest.mark.parametrize("task", ["sft", "dpo", "distill", "pretrain"])
def test_supervised_tasks(toy, task, weights):
    check_ranks(mpi_runs.supervised(toy, task, weights), *LAYOUTS)


def test_fewer_rows_than_ranks(toy):
    check_ranks(mpi_runs.supervised(toy, "sft", FULL | {"learn.batch": 1}), *LAYOUTS)


def test_split_ranks_that_keep_their_activations(toy):
    check_ranks(mpi_runs.supervised(toy, "sft", FULL | {"learn.recompute": "never"}), (3, True))


def test_a_model_without_weights(toy):
    run = mpi_runs.supervised(toy, "pretrain", FULL)
    (run.model / "model.safetensors").unlink()
    check_ranks(run, *LAYOUTS)


def test_an_adapter_to_start_from(toy):
    run = mpi_runs.supervised(toy, "dpo", {"adapter": "start", "learn.lora_rank": None})
    tiny_models.write_adapter(run.home / "start", run.model)
    check_ranks(run, *LAYOUTS)


@pytest.mark.parametrize("family", tiny_models.ALL_FAMILIES[1:])
def test_families(toy, family):
    keys = FULL | {"learn.bucket": 64}
    keys |= {"learn.balance": 0.5} if family in tiny_models.MIXTURES else {}
    check_ranks(mpi_runs.supervised(toy, "sft", keys, family=family, config={}), *LAYOUTS[1:])


@lora_or_full
@pytest.mark.parametrize("blocks", [5, 3, 1])
def test_pipelines(toy, blocks, weights):
    config = {"num_hidden_layers": 5, "num_blocks": blocks, "dense_delay": 2, "expert_delay": 2}
    keys = {"learn.bucket": 64, "learn.balance": 0.5}
    keys |= weights or {"learn.lora_targets": ["all-linear", "experts", "router"]}
    run = mpi_runs.supervised(toy, "sft", keys, family=tiny_models.PIPELINE, config=config)
    check_ranks(run, (2, False), (2, True), (3, True))


def test_split_ranks_of_a_pipeline_that_keep_their_activations(toy):
    keys, config = FULL | {"learn.recompute": "never"}, {"num_blocks": 2}
    run = mpi_runs.supervised(toy, "dpo", keys, family=tiny_models.PIPELINE, config=config)
    check_ranks(run, (2, True), but=["balance_loss"])


def test_a_mixture_without_a_balancing_loss_is_shared_by_rows(toy):
    run = mpi_runs.supervised(toy, "sft", family="mixtral")
    check_ranks(run, *LAYOUTS, but=["balance_loss"])


@pytest.mark.parametrize("batch", [3, 15])
def test_go(headrace, tmp_path, batch):
    check_ranks(mpi_runs.go(headrace, tmp_path, {"learn.batch": batch}), *LAYOUTS)


def test_go_with_muon(headrace, tmp_path):
    # With a small epsilon, AdamW would make a whole step of a gradient that is only rounding.
    keys = {"learn.optimizer": "muon", "learn.lr": 2e-3, "learn.epsilon": 1e-3}
    check_ranks(mpi_runs.go(headrace, tmp_path, keys), *LAYOUTS[1:])


def test_adamw_resumes_on_any_ranks_and_exports(toy):
    keys = {"learn.optimizer": "adamw", "learn.momentum": None, "learn.lr": 1e-4, "learn.steps": 4}
    run = mpi_runs.supervised(toy, "sft", FULL | keys)
    run.train()
    expected = mpi_runs.outcome(run)
    shutil.rmtree(run.folder)
    for steps, (ranks, shard) in enumerate([(4, True), (2, False), (3, True), (1, False)], 1):
        learn(run, ranks, f"learn.steps={steps}", f"learn.shard={str(shard).lower()}")
        run.headrace("export", run.folder, "--to", run.home / f"export-{steps}")
    mpi_runs.assert_same(mpi_runs.outcome(run), expected)


def test_actors_get_the_weights_of_split_ranks(toy):
    run = toy(FULL | {"rollout.quant": "f32", "learn.max_staleness": 0, "learn.shard": True})
    with roles(run) as start:
        actor = start("actor")
        learn(run, 3)
        actor.ends()
    run.check_records(4)
    assert all(line["logprob_gap_max"] == 0 for line in run.metrics())


def test_a_dead_rank_ends_the_job(toy):
    run = mpi_runs.supervised(toy, "sft", FULL | {"learn.steps": 10**6, "learn.shard": True})
    with mpi_runs.learning(run, 3) as job:
        wait_until(run.steps_done, job)
        os.kill(mpi_runs.process_of(job, 2), signal.SIGKILL)
        assert job.wait(60) != 0


def test_a_frozen_rank_ends_the_job(toy):
    run = mpi_runs.supervised(toy, "sft", {"learn.steps": 10**6, "fleet.lease": 5})
    with mpi_runs.learning(run, 3) as job:
        wait_until(run.steps_done, job)
        os.kill(mpi_runs.process_of(job, 2), signal.SIGSTOP)
        assert job.wait(60) == 1
    assert "rank 2 has been silent for 5 s" in run.log() and run.status()["state"] == "failed"


def test_a_frozen_rank_does_not_hold_up_a_leader_that_leaves(toy):
    run = toy({"fleet.lease": 5})
    with roles(run) as start:
        start("learner").says(READY)
        with mpi_runs.learning(run, 2) as job:
            wait_until(lambda: STANDING_BY in run.log(), job)
            os.kill(mpi_runs.process_of(job, 1), signal.SIGSTOP)
            os.kill(mpi_runs.process_of(job, 0), signal.SIGTERM)
            assert job.wait(60) == 1
    assert "rank 1 has been silent" in run.log()


def test_a_fault_that_all_ranks_share_shows_once(toy):
    run = mpi_runs.supervised(toy, "sft", {"learn.bucket": 16})
    log = learn(run, 3, status=2)
    assert log.count("error:") == 1 and "learn.bucket is 16" in log


def test_train_refuses_several_ranks(toy):
    run = toy()
    log = mpirun("-n", 2, *run.headrace.args, "train", run.config, status=2)
    assert log.count("error:") == 1 and "start `headrace learner` under mpirun" in log


def test_a_leader_that_fails_ends_the_job(toy):
    run = mpi_runs.supervised(toy, "sft", FULL | {"learn.shard": True})
    run.train()
    (run.checkpoint() / "weights.safetensors").write_bytes(b"")
    assert "there is no earlier checkpoint" in mpirun(*learner(run, 2), status=2)


def cpu_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_a_rank_that_waits_uses_no_core(toy):
    run = toy()
    with mpi_runs.learning(run, 2) as job:
        wait_until(lambda: READY in run.log(), job)
        follower = mpi_runs.process_of(job, 1)
        before = cpu_seconds(follower)
        time.sleep(3)
        assert cpu_seconds(follower) - before < 0.15
