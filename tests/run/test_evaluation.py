"""eval.every scores checkpoints beside the training, and the best of them is kept."""

import json
import shutil

import pytest
from support.runs import json_lines, wait_until

KEYS = {"eval.every": 2, "eval.episodes": 6, "eval.temperature": 1, "learn.max_staleness": 0}
FIGURES = ("episodes", "reward_mean", "success_rate", "cut_share", "failed")
LONG = {"learn.steps": 100000, "learn.lr": 1e-4}


def scores(run):
    path = run.folder / "evals.jsonl"
    return json_lines(path.read_text().rpartition("\n")[0]) if path.exists() else []


def steps(lines):
    return [line["step"] for line in lines]


def best_of(lines):
    return max(lines, key=lambda line: (line["reward_mean"], -line["step"]))


def held_out(run, *rows):
    return f"eval.data={run.home / run.write_rows('held.jsonl', rows)}"


@pytest.mark.parametrize("rank", [4, 0])
def test_the_start_each_nth_step_and_the_end_are_scored_as_eval_would(toy, rank):
    run = toy(KEYS | {"learn.steps": 5, "learn.lora_rank": rank, "learn.lr": 0.003})
    log = run.train()
    lines = scores(run)
    assert steps(lines) == run.checkpoints() == [0, 2, 4, 5]
    assert len({line["reward_mean"] for line in lines}) > 2
    assert ", evaluation " in log
    for line in lines:
        again = run.evaluate(f"--checkpoint={line['step']}")
        assert [line[key] for key in FIGURES] == [again[key] for key in FIGURES]
        assert f"eval of step {line['step']}: 6 episodes  mean reward " in log
    summary = {"done": 4, "failed": 0, "last": lines[-1], "best": best_of(lines)}
    assert run.status()["eval"] == summary
    assert f"best      step {best_of(lines)['step']}: " in run.headrace("status", run.folder).stdout
    run.check_records(5)

    weights = run.weights()
    run.train()
    assert scores(run) == lines
    run.train("--fresh", "eval.every=0")
    assert run.weights() == weights
    assert run.status()["eval"] is None
    for command in (["eval", run.config], ["export", run.folder, "--to", run.home / "out"]):
        assert "eval.every=N" in run.headrace(*command, "--checkpoint=best", status=2).stderr


def test_the_best_is_kept_and_exported(toy):
    run = toy(KEYS | {"eval.every": 1, "learn.steps": 7, "learn.keep_checkpoints": 1})
    run.train("learn.threads=1", "rollout.threads=1")
    best = best_of(scores(run))["step"]
    assert best < 7, "choose another seed"
    assert run.checkpoints() == [best, 7]
    assert run.evaluate("--checkpoint=best")["step"] == best
    done = run.headrace("export", run.folder, "--checkpoint=best", "--to", run.home / "out")
    assert f"step {best} is in" in done.stdout
    run.train("eval.every=0", "learn.steps=9")
    assert run.checkpoints() == [best, 9]


def test_the_learner_never_waits_and_the_next_start_catches_up(toy):
    run = toy(KEYS | LONG | {"learn.keep_checkpoints": 1, "eval.episodes": 1})
    with run.training(held_out(run, {"fault": "hang"})) as process:
        wait_until(lambda: run.steps_done() > 8, process)
        process.terminate()
        assert process.wait(30) == 0
    assert "evaluations are left for the next start" in run.log()
    assert run.log().count("falling behind") == 1
    assert scores(run) == []
    last = run.status()["step"] + 1
    run.train(held_out(run, {}), f"learn.steps={last}")
    assert steps(scores(run)) == [*range(0, last, 2), last]
    assert run.checkpoints() == sorted({best_of(scores(run))["step"], last})


def test_a_backlog_gives_way_to_the_disk_limit(toy):
    run = toy(KEYS | LONG | {"eval.every": 1, "learn.max_disk": "1MB", "learn.lora_rank": 8})
    with run.training(held_out(run, {"fault": "hang"})) as process:
        wait_until(lambda: len(scores(run)) > 3, process)
        process.terminate()
        assert process.wait(30) == 0
    skipped = steps(scores(run))
    assert all("learn.max_disk" in line["error"] for line in scores(run))
    assert sorted(skipped + run.checkpoints()) == list(range(run.status()["step"] + 1))
    assert run.checkpoints()[0] == 0, "the one in progress stays"


def test_a_failed_evaluation_is_logged_and_tried_again_at_the_next_start(toy):
    run = toy(KEYS | {"learn.steps": 2})
    log = run.train(held_out(run, {"fault": "error"}))
    assert "the evaluation of step 2 failed, and training goes on" in log
    assert ["the toy refuses" in line["error"] for line in scores(run)] == [True, True]
    assert run.status()["eval"] == {"done": 0, "failed": 2, "last": None, "best": None}
    assert run.status()["state"] == "finished"
    run.train(held_out(run, {}))
    assert steps(scores(run)) == [0, 2]
    assert run.status()["eval"]["done"] == 2


def test_other_held_out_rows_start_the_contest_anew(toy):
    run = toy(KEYS | {"learn.steps": 3, "learn.keep_checkpoints": 1})
    run.train(held_out(run, {"reward": 9}))
    assert run.checkpoints() == [0, 3]
    # While no new score can be had, the old best stays.
    run.train(held_out(run, {"fault": "error"}))
    assert run.status()["eval"]["best"]["outdated"]
    assert run.checkpoints() == [0, 3]
    assert "have changed" in run.train(held_out(run, {"prompt": "7"}), "learn.steps=4")
    present = [line for line in scores(run) if not line.get("outdated")]
    assert steps(present) == [0, 3, 4]
    assert run.status()["eval"]["best"] == best_of(present)
    moved = (run.home / "held.jsonl").rename(run.home / "moved.jsonl")
    assert "have changed" not in run.train(f"eval.data={moved}", "learn.steps=4", "learn.lr=0.5")


def test_a_rollback_and_a_torn_line_lose_no_score(toy):
    run = toy(KEYS)
    run.train()
    before, path = scores(run), run.folder / "evals.jsonl"
    shutil.rmtree(run.checkpoint(4))
    first, second, third = path.read_text().splitlines()
    path.write_text(f"{first}\n{third}\n{second[:40]}")
    run.train()
    assert [line | {"eval_s": 0} for line in scores(run)] == [
        line | {"eval_s": 0} for line in before
    ]
    path.write_text(json.dumps(before[0] | {"format": 2}))
    assert "newer Headrace" in run.train(status=2)


def test_a_supervised_run_is_judged_by_its_loss(toy):
    rows = [{"prompt": str(number), "completion": "abc"} for number in range(30)]
    keys = {"task": "sft", "env.command": None, "rollout.group_size": None}
    run = toy(keys | {"rollout.max_tokens": None, "eval.every": 2}, rows=rows)
    log = run.train()
    losses = [line["loss"] for line in scores(run)]
    assert losses == sorted(losses, reverse=True)
    best = run.evaluate("--checkpoint=best")
    assert (best["step"], best["loss"]) == (4, losses[2])
    shown = log + run.headrace("status", run.folder).stdout.partition("\nworkers")[0]
    shown += "\n" + run.headrace("eval", run.config).stdout
    for words in ("2 rows a step", "step 4/4  loss ", f"\n3 rows  loss {losses[2]:.4f}"):
        assert words in shown
    assert not [word for word in ("reward", "episode", "actor", "nan") if f" {word}" in shown]
    assert not {"reward", "staleness"} & set(run.metrics()[0])
