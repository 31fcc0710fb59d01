"""learn.max_disk removes the oldest episodes and checkpoints, and nothing that is needed."""

import random
import shutil
import time

import pytest
from support.runs import edit_json, json_lines, wait_until

# A group takes about 20 kB, and a checkpoint 5.
KEYS = {
    "learn.max_staleness": 0,
    "learn.checkpoint_every": 2,
    "learn.keep_checkpoints": 0,
    "learn.lr": 1e-4,
    "learn.lora_rank": 1,
    "learn.lora_targets": ["v_proj"],
}
LIMIT = 400_000


def bulky(toy, settings):
    """The template shows one letter of a prompt, so its bulk costs no work."""
    rows = [{"prompt": str(number) * 5000} for number in range(7)]
    run = toy(KEYS | settings, rows=rows, env={"log": "/dev/null", "turns": 1})
    edit_json(run.model / "tokenizer_config.json", chat_template="{{ messages[0].content[0] }}")
    return run


def disk_use(run):
    files = [*run.folder.glob("store.db"), *run.folder.glob("store.db-wal")]
    return sum(path.stat().st_size for path in [*files, *run.folder.glob("checkpoints/*/*")])


def check_what_is_left(run, resumable):
    """Returns the episodes. A resume from the step `resumable` would find all that it needs."""
    status, episodes = run.status(), run.episodes()
    assert len(episodes) + status["trimmed"] == status["episodes"]["produced"]
    assert sum(e["fate"] == "waiting" for e in episodes) == status["episodes"]["waiting"]
    trained = [e["step"] for e in episodes if e["step"]]
    assert all(trained.count(step) == 8 for step in range(resumable + 1, status["step"] + 1))
    return episodes


def test_the_oldest_go_first_and_the_oldest_checkpoint_still_resumes(toy):
    run = bulky(toy, {"learn.steps": 16, "learn.max_disk": LIMIT})
    assert "learn.max_disk" not in run.train()
    kept, status, weights = run.checkpoints(), run.status(), run.weights()
    assert LIMIT / 2 < disk_use(run) <= LIMIT
    assert 2 < kept[0] < 14 and kept == list(range(kept[0], 17, 2))
    episodes = check_what_is_left(run, kept[0])
    assert min(e["step"] for e in episodes if e["step"]) > kept[0] - 2
    assert status["episodes"]["trained"] == 16 * 8
    assert f"oldest {status['trimmed']} of" in run.headrace("episodes", run.folder).stderr
    assert f"oldest {status['trimmed']} are" in run.headrace("status", run.folder).stdout

    for step in kept[1:]:
        shutil.rmtree(run.checkpoint(step))
    run.train()
    assert run.weights() == weights
    assert run.status()["episodes"] == status["episodes"]
    run.train("learn.max_disk=200 kB")
    assert disk_use(run) <= 200_000


def test_a_limit_that_cannot_be_met_is_said_once(toy):
    run = bulky(toy, {"learn.steps": 8, "learn.max_disk": "1KiB", "eval.every": 4})
    log = run.train("eval.episodes=2")
    assert log.count("learn.max_disk is 1.02kB, but the run needs") == 1
    assert run.checkpoints() == sorted({run.status()["eval"]["best"]["step"], 8})


def await_step(run, process, step):
    wait_until(lambda: f"\nstep {step}/" in run.log() or process.poll() is not None, process)


@pytest.mark.parametrize(
    ("seed", "staleness", "kills"),
    [
        (1, 0, 3),
        pytest.param(2, 0, 20, marks=[pytest.mark.slow, pytest.mark.heavy]),
        pytest.param(3, 3, 20, marks=[pytest.mark.slow, pytest.mark.heavy]),
    ],
)
def test_kills_cost_no_step_and_no_score(toy, seed, staleness, kills):
    rng, last = random.Random(seed), 6 * kills
    keys = {"learn.max_disk": LIMIT, "learn.max_staleness": staleness, "learn.steps": last}
    run = bulky(toy, keys | {"eval.every": 6, "eval.episodes": 2, "eval.temperature": 1})
    for _ in range(kills):
        goal = min(last, max(run.checkpoints(), default=0) + rng.randint(1, 8))
        with run.training() as process:
            await_step(run, process, goal)
            time.sleep(rng.uniform(0, 0.02))
        assert process.returncode in (0, -9), run.log()
        check_what_is_left(run, max(run.checkpoints(), default=0))
    run.train()
    check_what_is_left(run, last)
    status = run.status()
    assert status["trimmed"] > 0 and status["episodes"]["trained"] == 8 * last
    assert disk_use(run) <= LIMIT
    lines = json_lines((run.folder / "evals.jsonl").read_text())
    assert sorted(line["step"] for line in lines) == list(range(0, last + 1, 6))
    best = max(line.get("reward_mean", 0) for line in lines)
    assert run.evaluate("--checkpoint=best")["reward_mean"] == best
    if staleness == 0:
        weights = run.weights()
        run.train("--fresh", "learn.max_disk=0", "eval.every=0")
        assert run.weights() == weights
