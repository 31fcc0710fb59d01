"""Learners of several ranks. tests/peers/test_ranks_matrix.py has every task on every layout."""

import math
import os
import shutil
import signal

import pytest
from support import mpi_runs, row_runs, tiny_models
from support.mpi_runs import learn, learner, mpirun
from support.runs import wait_until

FULL = {"learn.lora_rank": 0}


@pytest.fixture(autouse=True)
def mpi(build):
    mpi_runs.need_mpi(build)


def test_an_agent_with_a_critic_learns_the_same_on_split_ranks(toy):
    run = mpi_runs.agent(toy, FULL | {"learn.algorithm": "ppo", "learn.kl_coef": 0.1})
    mpi_runs.check_ranks(run, (4, True))


def test_pairs_teach_an_adapter_the_same_on_two_ranks(toy):
    mpi_runs.check_ranks(mpi_runs.supervised(toy, "dpo"), (2, False))


@pytest.mark.slow
def test_go_learns_the_same_on_two_ranks(headrace, tmp_path):
    mpi_runs.check_ranks(mpi_runs.go(headrace, tmp_path), (2, False))


def test_a_checkpoint_resumes_on_any_number_of_ranks(toy):
    keys = {"learn.steps": 3, "learn.updates": 1, "learn.batch": 2}
    run = mpi_runs.supervised(toy, "sft", FULL | keys, config={"num_hidden_layers": 1})
    run.train()
    expected = mpi_runs.outcome(run)
    shutil.rmtree(run.folder)
    learn(run, 1, "learn.steps=1", "learn.shard=true")
    log = learn(run, 3, "learn.steps=2", "learn.shard=true")
    assert "resuming from the checkpoint of step 1" in log and "split the weights" in log
    assert "split" not in learn(run, 2)
    assert run.metrics()[-1]["exchange_s"] > 0 and "exchange_wait_s" in run.metrics()[-1]
    mpi_runs.assert_same(mpi_runs.outcome(run), expected)


@pytest.mark.slow
def test_a_gradient_that_is_not_finite_on_one_rank_is_skipped_by_all(toy):
    rows = [{"input_ids": [first, 7, 8, 9]} for first in (1, 2, 3, 200)]
    keys = mpi_runs.ONE_STEP | FULL | {"learn.steps": 4, "learn.updates": 1}
    run = row_runs.make(toy, "sft", rows, keys, family="qwen2")
    with run.edit_weights() as tensors:
        table = tensors["model.embed_tokens.weight"]
        table.values[200 * table.shape[1] : 201 * table.shape[1]] = [math.inf] * table.shape[1]
    run.train()
    expected = mpi_runs.outcome(run)
    shutil.rmtree(run.folder)
    learn(run, 2, "learn.shard=true")
    actual = mpi_runs.outcome(run)
    assert sum(line["skipped"] for line in actual[1]) == 2
    # A weight decay of 0 times infinity spoils that row's momentum too.
    for tensors in (*actual[0].values(), *expected[0].values()):
        del tensors["model.embed_tokens.weight"]
    mpi_runs.assert_same(actual, expected)


@pytest.mark.parametrize("key", ["learn.lr", pytest.param("model", marks=pytest.mark.slow)])
def test_a_rank_that_differs_ends_the_job_with_its_message(toy, key):
    run = mpi_runs.supervised(toy, "sft", config={"num_hidden_layers": 1})
    other = tiny_models.write_model(run.home / "other", seed=1) if key == "model" else 0.3
    log = mpirun(*learner(run, 1), ":", *learner(run, 1, f"{key}={other}"), status=2)
    assert log.count("error:") == 1 and f"rank 1: {key} differs from that of rank 0" in log
    assert not run.folder.exists()


@pytest.mark.slow
def test_a_signal_to_any_rank_stops_all_with_a_checkpoint(toy):
    run = mpi_runs.supervised(toy, "sft", {"learn.steps": 10**6}, config={"num_hidden_layers": 1})
    with mpi_runs.learning(run, 2) as job:
        wait_until(run.steps_done, job)
        os.kill(mpi_runs.process_of(job, 1), signal.SIGTERM)
        assert job.wait(60) == 0, run.log()
    assert "stopped with a checkpoint" in run.log() and run.checkpoints()[-1] == run.steps_done()
