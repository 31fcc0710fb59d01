"""`headrace learner`: alone, beside a standby, and replaced by it."""

import json
import resource
import shutil
import signal
import tempfile
import time

import pytest
from support import row_runs
from support.go_runs import GoRun
from support.learners import READY, STANDING_BY, files_in, roles
from support.runs import wait_until

SYNCHRONOUS = {"learn.max_staleness": 0, "learn.checkpoint_every": 2, "learn.lr": 0.001}
SHORT_LEASE, LONG_LEASE = "fleet.lease=0.2", "fleet.lease=3600"


@pytest.fixture(params=["sqlite", "redis"])
def store(request):
    """Settings for each kind of store."""
    return {"store": request.getfixturevalue("redis").url} if request.param == "redis" else {}


def test_a_learner_alone_trains_a_supervised_task(toy, headrace, store):
    run = row_runs.make(toy, "sft", row_runs.rows_for("sft"), store)
    done = headrace("learner", run.config, "--threads=1", "--json")
    assert json.loads(done.stdout)["state"] == "finished"
    assert not list(run.folder.glob(".learner-*"))
    weights = run.weights()
    run.train("--fresh", "store=null")
    assert run.weights() == weights


def test_of_two_that_start_at_once_one_stands_by(toy, store):
    run = toy(SYNCHRONOUS | store | {"fleet.lease": 30})
    with roles(run) as start:
        learners = [start("learner"), start("learner")]
        for learner in learners:
            learner.says(READY, STANDING_BY)
        assert sorted(STANDING_BY in learner.log() for learner in learners) == [False, True]
        for command in (["train"], ["train", "--fresh"], ["learner", "--fresh"]):
            assert "in use by another" in start(*command).ends(2)
        wait_until(lambda: len(run.status()["workers"]) == 2, learners[0])
        assert sorted(worker["role"] for worker in run.status()["workers"]) == [
            "learner",
            "standby",
        ]
        start("actor")
        logs = [learner.ends() for learner in learners]
    assert all("finished at step 4" in log and "taking over" not in log for log in logs)
    assert run.status()["state"] == "finished"
    run.check_records(4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store", "ending"), [("sqlite", "stopped"), ("redis", "killed")], indirect=["store"]
)
def test_a_standby_takes_over_from_the_last_whole_checkpoint(toy, store, ending):
    run = toy(SYNCHRONOUS | store | {"learn.steps": 6})
    run.train()
    weights = run.weights()
    run.train("--fresh", "learn.steps=4")
    with roles(run) as start:
        first = start("learner", LONG_LEASE if ending == "stopped" else SHORT_LEASE).says(READY)
        (run.checkpoint(4) / "weights.safetensors").write_text("damaged")
        if ending == "killed":
            first.freeze()
        standby = start("learner", SHORT_LEASE).says(STANDING_BY, READY)
        first.stop() if ending == "stopped" else first.kill()
        standby.says(READY)
        start("actor")
        assert "falling back to step 2" in standby.ends()
    run.check_records(6)
    assert run.weights() == weights


def test_a_fall_back_behind_trimmed_episodes_says_so(toy, store):
    keys = {"learn.max_disk": "1kB", "learn.keep_checkpoints": 0, "learn.steps": 6}
    run = toy(SYNCHRONOUS | store | keys)
    run.train("learn.steps=2")
    kept = shutil.copytree(run.checkpoint(2), run.home / "kept")
    run.train("learn.steps=4")
    shutil.copytree(kept, run.checkpoint(2), dirs_exist_ok=True)
    (run.checkpoint(4) / "checkpoint.json").write_text("{")
    log = run.train()
    assert "falling back to step 2" in log
    assert "were trimmed" in log
    assert run.status()["step"] == 6


@pytest.mark.slow
def test_a_learner_that_wakes_after_it_was_replaced_writes_nothing(headrace, tmp_path, store):
    """It is frozen among checkpoints, evaluations, ratings, matches and pruning."""
    keys = {"learn.steps": 10**6, "learn.checkpoint_every": 1, "learn.keep_checkpoints": 2}
    keys |= {"eval.every": 2, "gate.every": 1, "gate.share": 0, "gate.episodes": 2}
    keys |= {"fleet.weights": "weights"}
    run = GoRun(headrace, tmp_path / "go", keys | store)
    with roles(run) as start:
        old = start("train", SHORT_LEASE)
        wait_until(lambda: run.steps_done() > 3, old)
        time.sleep(0.02)
        old.freeze()
        steps = run.steps_done()
        new = start("learner", SHORT_LEASE).says(READY)
        actor = start("actor").says("joined")
        wait_until(lambda: run.steps_done() > steps + 2, new)
        actor.stop()
        new.stop()
        before, status = files_in(run.folder, run.home / "weights"), run.status()
        assert status["state"] == "stopped"
        old.wake()
        assert "this learner was replaced" in old.ends(1).splitlines()[-1]
    assert files_in(run.folder, run.home / "weights") == before
    after = run.status()
    assert (after["state"], after["step"]) == ("stopped", status["step"])
    run.check_records(status["step"])


def test_a_replaced_learner_leaves_its_successor_at_work(toy, store):
    run = toy(SYNCHRONOUS | store)
    with roles(run) as start:
        old = start("learner", SHORT_LEASE).says(READY)
        old.freeze()
        new = start("learner", SHORT_LEASE).says(READY)
        old.wake()
        assert "this learner was replaced" in old.ends(1).splitlines()[-1]
        assert run.status()["state"] == "running"
        start("actor")
        new.ends()
    run.check_records(4)


def test_a_restart_does_not_wait_for_the_lease_of_the_dead(toy, store):
    run = toy(SYNCHRONOUS | store | {"fleet.lease": 3600})
    with roles(run) as start:
        start("learner").says(READY).kill()
    assert "waiting" not in run.train()
    run.check_records(4)
    assert not list(run.folder.glob(".learner-*"))


def test_a_standby_that_is_stopped_changes_nothing(toy, redis):
    run = toy()
    with roles(run) as start:
        start("learner").says(READY)
        saved = (run.folder / "config.yaml").read_text()
        start("learner", "learn.lr=0.5").says(STANDING_BY).stop()
        assert "its learn.lora_rank was" in start("learner", "learn.lora_rank=2").ends(2)
        assert "give the same `store`" in start("learner", f"store={redis.url}").ends(2)
        assert run.status()["state"] == "running"
    assert (run.folder / "config.yaml").read_text() == saved


@pytest.mark.slow
def test_a_store_that_was_down_for_longer_than_the_lease(toy, redis):
    run = toy(SYNCHRONOUS | {"store": redis.url, "fleet.lease": 0.1})
    with roles(run) as start:
        learner = start("learner").says(READY)
        redis.kill()
        time.sleep(0.3)
        redis.start()
        start("actor")
        learner.ends()
    run.check_records(4)


@pytest.mark.parametrize("ending", ["patience", "interrupt"])
def test_the_wait_for_a_lost_store_ends(toy, redis, ending):
    run = toy({"store": redis.url, "fleet.patience": 0.2 if ending == "patience" else 3600})
    with roles(run) as start:
        learners = [start("learner").says(READY), start("learner").says(STANDING_BY)]
        redis.kill()
        for learner in learners if ending == "interrupt" else []:
            learner.send_signal(signal.SIGINT)
        assert str(redis.port) in learners[0].ends(1).splitlines()[-1]
        learners[1].ends(1 if ending == "patience" else 0)


def test_a_standby_warns_of_its_config_and_is_listed_once(toy, redis):
    run = toy({"store": redis.url, "fleet.lease": 1})
    with roles(run) as start:
        start("learner").says(READY)
        standby = start("learner", "rollout.temperature=0.8").says(STANDING_BY)
        assert "rollout.temperature differs from the learner's" in standby.log()
        redis.kill()
        standby.says("trying again")
        redis.start()
        standby.says("the store is back")
        assert len(run.status()["workers"]) == 2


def test_a_standby_goes_on_where_the_learner_cannot_write(toy, redis):
    keys = {"store": redis.url, "learn.lora_rank": 0, "learn.steps": 3}
    run = toy(SYNCHRONOUS | keys)
    with roles(run) as start:
        first = start("learner", LONG_LEASE).says(READY)
        resource.prlimit(first.pid, resource.RLIMIT_FSIZE, (20000, 20000))
        standby = start("learner", SHORT_LEASE).says(STANDING_BY)
        start("actor")
        assert "too large" in first.ends(1).splitlines()[-1]
        assert "taking over" in standby.ends()
    assert sorted(path.name for path in (run.folder / "checkpoints").iterdir()) == [
        "step-000002",
        "step-000003",
    ]
    run.check_records(3)


def test_checkpoints_may_be_a_link_to_another_disk(toy):
    run = toy({"learn.checkpoint_every": 1, "learn.keep_checkpoints": 1})
    run.train("learn.steps=1")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        (run.folder / "checkpoints").symlink_to(shutil.move(run.folder / "checkpoints", disk))
        run.train()
        assert [path.name for path in (run.folder / "checkpoints").iterdir()] == ["step-000004"]
