"""Named parts of the reward, from an environment's reply to each record of the run."""

import json

import pytest
from support.runs import json_lines

SYNCHRONOUS = {"learn.max_staleness": 0, "learn.steps": 3}


def curves(line):
    return {name: value for name, value in line.items() if "/" in name}


def mean_part(episodes, name):
    values = [e["rewards"][name] for e in episodes if name in e.get("rewards", {})]
    return pytest.approx(sum(values) / len(values)) if values else None


def test_a_part_is_averaged_over_the_episodes_that_have_it(toy):
    rows = [{"parts": {"all": i, "some": i if i < 2 else None}} for i in range(6)]
    rows.append({"parts": {"all": 100}, "fault": "error"})
    run = toy(SYNCHRONOUS | {"eval.every": 5, "eval.data": "rows.jsonl"}, rows=rows)
    run.train()
    before_resume = len(run.episodes())  # a group may have come after the last step
    run.train("learn.steps=5")
    episodes, seen = run.episodes(), 0
    for line in run.metrics():
        seen = before_resume if line["step"] == 4 else seen
        fresh, seen = episodes[seen : line["episodes"]], line["episodes"]
        assert line["reward/all"] == mean_part(fresh, "all")
        assert line.get("reward/some") == mean_part(fresh, "some")
    assert {line.get("reward/some") is None for line in run.metrics()} == {True, False}
    status = run.status()
    assert status["curves"] == {f"reward/{n}": mean_part(episodes, n) for n in ("all", "some")}
    held_out = {"reward/all": 5, "reward/some": 1}  # summed over two turns
    assert curves(run.evaluate()) == curves(status["eval"]["last"]) == held_out
    assert curves(json_lines((run.folder / "evals.jsonl").read_text())[0]) == held_out
    assert "reward/some  1.000" in run.headrace("status", run.folder).stdout


def test_names_stay_text_and_are_bounded(toy):
    odd = ["'); DROP TABLE run; --", '%s%n"\\', "\x1b[2J\nlearner", "größe", "x" * 64]
    parts = dict.fromkeys([*odd, "y" * 65, *map(str, range(300))], 0.25)
    run = toy(SYNCHRONOUS | {"learn.steps": 1, "eval.episodes": 2}, env={"parts": parts})
    assert run.train().count("has no curve") == 1
    for found in curves(run.metrics()[0]), run.status()["curves"], curves(run.evaluate()):
        assert len(found) == 256 and set(found.values()) == {0.5}
        assert all(f"reward/{name}" in found for name in odd)
    assert json.dumps(run.episodes()[0]["rewards"]).count("0.5") == len(parts)
    for command in ("status", run.folder), ("eval", run.config):
        shown = run.headrace(*command).stdout
        assert "\x1b" not in shown and "reward/\\x1b[2J\\x0alearner" in shown
