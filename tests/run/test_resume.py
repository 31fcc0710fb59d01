"""A run loses nothing when it is killed, damaged, moved or changed."""

import random
import resource
import shutil
import time

import pytest
from support.runs import edit_json, wait_until
from support.tiny_models import write_model

SYNCHRONOUS = {"learn.max_staleness": 0, "learn.checkpoint_every": 2, "learn.lr": 0.001}


def as_played(episodes):
    return {e["id"]: {**e, "fate": None, "step": None} for e in episodes}


def kill_repeatedly(run, rng, kills):
    """The first kills come during start-up, and the rest soon after a step."""
    stored = {}
    for kill in range(kills):
        checkpoint = max(run.checkpoints(), default=None)
        with run.training() as process:
            if kill % 3 == 2:
                wait_until(lambda: "\nstep " in run.log() or process.poll() is not None, process)
            time.sleep(rng.uniform(0, 0.03 if kill % 3 == 0 else 0.08))
        assert process.returncode in (0, -9), run.log()
        if "\nstep " in run.log():
            assert f"\nstep {(checkpoint or 0) + 1}/" in run.log()
            assert f"\nstep {checkpoint}/" not in run.log()
        if (run.folder / "run.json").exists():
            assert run.status()["state"] in ("stopped", "finished")
            now = as_played(run.episodes())
            assert stored.items() <= now.items()
            stored = now
    return stored


@pytest.mark.parametrize(
    ("seed", "rank", "staleness", "kills"),
    [
        (1, 4, 0, 9),
        (2, 0, 0, 6),
        (3, 4, 3, 9),
        pytest.param(4, 4, 0, 60, marks=[pytest.mark.slow, pytest.mark.heavy]),
        pytest.param(5, 0, 3, 60, marks=[pytest.mark.slow, pytest.mark.heavy]),
    ],
)
def test_kill_at_any_moment(toy, seed, rank, staleness, kills):
    steps = 3 * kills
    keys = {"learn.steps": steps, "learn.lora_rank": rank, "learn.max_staleness": staleness}
    rows = [{"prompt": str(number)} for number in range(7)]
    run = toy(SYNCHRONOUS | keys | {"learn.lr": 1e-4, "learn.keep_checkpoints": 2}, rows=rows)
    stored = kill_repeatedly(run, random.Random(seed), kills)
    run.train()
    assert stored and stored.items() <= as_played(run.check_records(steps)).items()
    if staleness == 0:
        weights = run.weights()
        run.train("--fresh")
        assert run.weights() == weights


def test_a_kill_while_the_store_is_made(toy):
    run = toy({"learn.steps": 1})
    run.train()
    shutil.rmtree(run.folder / "checkpoints")
    for path in run.folder.glob("store.db*"):
        path.write_text("")
    assert run.status()["step"] == 0
    assert run.episodes() == []
    run.train()
    run.check_records(1)


def test_a_live_run_is_not_disturbed(toy):
    run = toy({"learn.steps": 100000, "learn.lr": 0}, env={"delay": 0.02})
    with run.training() as process:
        wait_until(run.steps_done, process)
        for args in (["learn.lr=0.5"], ["--fresh"]):
            assert "in use by another" in run.train(*args, status=2)
        steps = run.steps_done()
        wait_until(lambda: run.steps_done() > steps, process)
        assert run.episodes()
    assert "lr: 0.5" not in (run.folder / "config.yaml").read_text()
    assert not list(run.home.glob("run.old*"))
    assert "ended without warning" in run.status()["reason"]


def test_raising_the_steps_carries_a_finished_run_on(toy):
    run = toy(SYNCHRONOUS)
    run.train("learn.steps=3")
    log = run.train("learn.steps=3")
    assert "changed" not in log
    assert "finished at step 3" in log
    assert "changed learn.steps: 3 -> 4" in run.train()
    run.check_records(4)
    weights = run.weights()
    run.train("--fresh")
    assert run.weights() == weights


def test_most_keys_may_change(toy):
    run = toy({"learn.checkpoint_every": 1}, env={"prompt": "x" * 40})
    run.train()
    shutil.rmtree(run.checkpoint())
    changes = ["rollout.group_size=3", "learn.optimizer=sgd", "learn.momentum=0.5", "seed=7"]
    # The episodes that now wait are longer than the new bucket.
    changes += ["rollout.max_length=44", "learn.bucket=44", "learn.steps=12", "rollout.quant=f32"]
    log = run.train(*changes)
    for change in changes:
        assert f"changed {change.partition('=')[0]}: " in log
    assert "the optimizer has changed" in log
    run.check_records(12)


def test_another_model_or_lora_shape_is_refused(toy):
    run = toy()
    run.train()
    saved = (run.folder / "config.yaml").read_text()
    other = write_model(run.home / "other", seed=1)
    for change in (
        f"model={other}",
        "learn.lora_rank=5",
        "learn.lora_rank=0",
        "learn.lora_alpha=3",
        "learn.lora_targets=[q_proj]",
    ):
        log = run.train(change, status=2)
        assert f"its {change.partition('=')[0]} was" in log
        assert "--fresh" in log
    assert (run.folder / "config.yaml").read_text() == saved
    assert run.status()["state"] == "finished"


def test_fresh_keeps_the_old_folder_and_waits_for_a_good_config(toy):
    run = toy()
    run.train()
    weights = run.weights()
    run.train("--fresh", "env.command=[no-such-program]", status=2)
    assert run.weights() == weights
    assert "run.old-1" in run.train("--fresh", "learn.lora_rank=2", "learn.steps=1")
    assert "run.old-2" in run.train("--fresh", "learn.steps=2", f"run={run.folder}/")
    run.check_records(2)
    run.folder = run.home / "run.old-1"
    assert run.weights() == weights
    run.check_records(4)


def test_other_files_are_not_overwritten(toy):
    run = toy()
    run.folder.mkdir()
    (run.folder / "config.yaml").write_text("mine")
    for args in ([], ["--fresh"]):
        assert "would overwrite" in run.train(*args, status=2)
    assert [path.read_text() for path in run.folder.iterdir()] == ["mine"]


def test_the_run_and_the_model_may_move(toy, headrace):
    run = toy()
    run.train()
    old, run.folder = run.folder, run.folder.rename(run.home / "moved é")
    headrace("export", run.folder, "--to", run.home / "adapter")
    model = run.model.rename(run.home / "moved model")
    assert "of step 4" in run.train(f"run={run.folder}", f"model={model}", "learn.steps=5")
    run.check_records(5)
    assert not old.exists()


DAMAGE = {
    "weights.safetensors": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "adamw-mean.safetensors": lambda data: data[:100],
    "adamw-square.safetensors": lambda data: b"",
    "checkpoint.json": lambda data: data[:20],
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_checkpoint_falls_back(toy, name):
    run = toy(SYNCHRONOUS)
    run.train()
    weights, path = run.weights(), run.checkpoint() / name
    path.write_bytes(DAMAGE[name](path.read_bytes()))
    log = run.train()
    assert name in log
    assert "falling back to step 2" in log
    run.check_records(4)
    assert run.weights() == weights
    assert (run.folder / "checkpoints/step-000004.damaged").is_dir()


def test_a_changed_number_in_a_checkpoint_is_damage(toy):
    run = toy(SYNCHRONOUS)
    run.train()
    edit_json(run.checkpoint() / "checkpoint.json", updates=5)
    assert "checkpoint.json is damaged: its checksum is wrong; falling back" in run.train()


def test_what_cannot_be_read_is_left_alone(toy):
    run = toy()
    run.train()
    (run.checkpoint() / "weights.safetensors").unlink()
    assert "no earlier checkpoint" in run.train(status=2)
    for path in (run.checkpoint() / "checkpoint.json", run.folder / "run.json"):
        edit_json(path, format=2)
        assert "newer Headrace" in run.train(status=2)
    assert run.checkpoints() == [4]
    run.train("--fresh")


@pytest.mark.parametrize(("rank", "kilobytes"), [(4, 2), (4, 40), (4, 400), (0, 200)])
def test_a_limit_on_file_size_is_reported_and_the_run_resumes(toy, rank, kilobytes):
    """The limits are met by the config, the new store, a group, and a checkpoint."""
    run = toy(SYNCHRONOUS | {"learn.lora_rank": rank, "learn.steps": 6}, env={"log": "/dev/null"})
    limit = (kilobytes * 1000,) * 2
    with run.training(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    ) as process:
        assert process.wait(60) == 1
    error = run.log().splitlines()[-1]
    assert str(run.folder) in error
    assert "disk is full" in error or "too large" in error
    assert run.status()["state"] != "finished"
    run.train()
    run.check_records(6)
    weights = run.weights()
    run.train("--fresh")
    assert run.weights() == weights


def test_the_saved_config_starts_the_environment_where_the_first_did(toy):
    run = toy({"learn.steps": 1}, env={"log": "relative.jsonl"})
    run.train()
    run.headrace("train", run.folder / "config.yaml", "learn.steps=2")
    assert run.status()["step"] == 2
    assert [path.parent for path in run.home.rglob("relative.jsonl")] == [run.home]
