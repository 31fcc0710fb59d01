"""Whole runs of a mix of toy environments."""

import collections
import contextlib
import json
import sqlite3
import sys
from pathlib import Path

import pytest
from env.code_harness import need_sandbox
from support.runs import json_lines
from support.scripted_model import write_scripted_model

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-IS", str(ROOT / "tests/support/toy_env.py")]


def command(**options):
    return [*COMMAND, json.dumps({"reward": "noise", **options})]


@pytest.fixture
def mixed(toy):
    """Entries play the run's own toy, unless they name another. `rows` becomes their data."""

    def make(entries, settings=None, **options):
        run = toy({"learn.max_staleness": 0} | (settings or {}), **options)
        config = json.loads(run.config.read_text())
        for name, entry in entries.items():
            if "rows" in entry:
                entry["data"] = run.write_rows(f"{name}.jsonl", entry.pop("rows"))
        config.setdefault("env", {})["mix"] = entries
        run.config.write_text(json.dumps(config, indent=1))
        return run

    return make


def prompts(name, count, **more):
    return [{"prompt": f"{name}{i}", **more} for i in range(count)]


def played(run):
    """The environment and the prompt of each group, in order."""
    groups = {e["group"]: (e["env"], e["messages"][0]["content"]) for e in run.episodes()}
    assert sorted(groups) == list(range(len(groups)))
    return [groups[group] for group in sorted(groups)]


def check_passes(groups, name, rows):
    walk = [prompt for env, prompt in groups if env == name]
    assert len(walk) > rows and all(prompt[0] == name for prompt in walk)
    for first in range(0, len(walk), rows):
        assert len(set(walk[first : first + rows])) == len(walk[first : first + rows])


def test_each_environment_has_its_share_rows_limits_and_curves(mixed):
    a = {"weight": 3, "rows": prompts("a", 7, parts={"style": 1})}
    b = {"rows": [{"q": f"b{i}"} for i in range(3)], "columns": {"prompt": "q"}, "max_turns": 1}
    run = mixed({"a": a, "b": b}, {"learn.steps": 8, "env.max_turns": 2}, env={"turns": 3})
    run.train()
    groups, episodes = played(run), run.check_records(8)
    for count in range(len(groups)):
        assert abs(sum(env == "b" for env, _ in groups[:count]) - count / 4) < 1
    check_passes(groups, "a", 7)
    check_passes(groups, "b", 3)
    turns = {(e["env"], sum(m["role"] == "assistant" for m in e["messages"])) for e in episodes}
    assert turns == {("a", 2), ("b", 1)}
    seen = 0
    for line in run.metrics():
        fresh, seen = episodes[seen : line["episodes"]], line["episodes"]
        assert line["episodes/a"] + line.get("episodes/b", 0) == seen
        style = 2 if any(e["env"] == "a" for e in fresh) else None
        assert line["reward/a/style"] == style and "reward/style" not in line
        for name in "ab":
            rewards = [e["reward"] for e in fresh if e["env"] == name]
            mean = pytest.approx(sum(rewards) / len(rewards)) if rewards else None
            assert line.get(f"reward/{name}") == mean


@pytest.mark.slow
def test_a_resume_goes_on_from_each_row_even_under_other_weights(mixed):
    run = mixed({"a": {"rows": prompts("a", 5)}, "b": {"rows": prompts("b", 4)}})
    run.train("learn.steps=7", "run=" + str(run.home / "whole"))
    run.train("learn.steps=3")
    assert "changed env" not in run.train("learn.steps=7")
    before = played(run)
    run.folder, resumed = run.home / "whole", run.folder
    assert played(run) == before
    run.folder = resumed
    assert "changed env.mix.b.weight: 1.0 -> 3.0" in run.train(
        "learn.steps=11", "env.mix.b.weight=3"
    )
    later = collections.Counter(env for env, _ in played(run)[len(before) :])
    assert abs(later["a"] - later.total() / 4) < 1
    run.train("learn.steps=12", "env.mix.a=null")
    assert played(run)[-1][0] == "b"
    run.train("learn.steps=17")
    check_passes(played(run), "a", 5)
    check_passes(played(run), "b", 4)
    (run.folder / "mix.json").write_text('{"format": 1, "phases": [{"from": 0}]}')
    assert "mix.json is damaged" in run.train("learn.steps=18", status=2)


def test_groups_in_play_at_a_stop_survive_the_loss_of_their_environment(mixed):
    entries = {"a": {}, "b": {"command": command(fault="hang")}}
    run = mixed(entries, {"learn.max_staleness": 8, "learn.steps": 2})
    run.train()
    assert {e["env"] for e in run.episodes()} == {"a"}  # and the slow one held nothing up
    run.train("learn.steps=8", "env.mix.b.weight=0")
    assert {e["env"] for e in run.episodes() if e["group"] == 1} == {"a"}


def test_evaluation_covers_all_and_weighs_them_as_training_does(mixed):
    entries = {
        "a": {"weight": 3, "rows": prompts("a", 20)},
        "b": {"rows": prompts("b", 4), "eval": {"data": "held.jsonl"}},
        "c": {"weight": 0, "rows": prompts("c", 6, reward=9, judge=False)},
        "d": {"weight": 0, "command": command(reward=1), "eval": {"episodes": 5}},
    }
    run = mixed(entries, {"eval.every": 2, "learn.steps": 2})
    run.write_rows("held.jsonl", [{"reward": 1}, {"reward": 1}, {"fault": "error"}])
    log = run.train()
    assert "env.mix.b: the environment reported an error" in log and "  reward/c " in log
    assert {e["env"] for e in run.episodes()} == {"a", "b"}
    found = run.evaluate()
    assert [found[f"episodes/{name}"] for name in "abcd"] == [2, 3, 6, 5]
    assert (found["episodes"], found["failed"], found["failed/b"]) == (16, 1, 1)
    assert (found["reward/b"], found["reward/c"], found["success_rate/d"]) == (1, 9, 1)
    assert "success_rate/c" not in found and found["success_rate/b"] == pytest.approx(2 / 3)
    assert found["reward_mean"] == pytest.approx((3 * found["reward/a"] + 1) / 4)
    assert found["success_rate"] == pytest.approx(1 / 6)
    assert found.items() <= json_lines((run.folder / "evals.jsonl").read_text())[-1].items()
    saved = run.headrace("eval", run.folder / "config.yaml", "--json", cwd="/")
    assert json.loads(saved.stdout) == found and "trained on" not in saved.stderr
    again = run.headrace("eval", run.config, "env.mix.a.weight=0").stderr
    assert "env.mix.a: the run trained on these rows" in again


def test_keys_beside_the_mix_are_defaults(mixed):
    entries = {
        "plain": {},
        "own": {"options": {"prompt": "{{ q }}?"}},
        "other": {"command": command(), "rows": prompts("o", 1)},
    }
    options = {"prompt": "{{ q }}!", "answer": "key"}
    settings = {"env.command": None, "env.name": "check", "env.options": options}
    run = mixed(entries, settings | {"learn.steps": 1}, rows=[{"q": "x", "key": "y"}])
    run.train()
    assert set(played(run)) == {("plain", "x!"), ("own", "x?"), ("other", "o0")}
    assert not any(e["fate"] == "failed" for e in run.episodes())


@pytest.mark.parametrize(
    ("broken", "status", "words"),
    [
        ({"command": command(fault="error")}, 1, "env.mix.b: the environment always fails"),
        ({"command": command(prompt="x y " * 99)}, 2, "env.mix.b: 32 groups in a row could not"),
    ],
)
def test_one_that_always_fails_ends_the_run_by_name(mixed, broken, status, words):
    run = mixed({"a": {}, "b": dict(broken)}, {"learn.steps": 1000, "eval.episodes": 1})
    assert words in run.train(status=status)
    curves = run.status()["curves"]
    assert curves["failed/b"] == curves["episodes/b"] > 0 == curves["failed/a"]
    failure = run.headrace("eval", run.config, "--base", status=status).stderr
    assert "env.mix.b: every episode failed" in failure


def test_mistakes_name_their_entry(mixed):
    run = mixed({"a": {"rows": prompts("a", 2)}, "b": {"rows": prompts("b", 2)}})
    many = json.dumps({f"e{i}": {} for i in range(33)})
    mistakes = {
        "env.mix.a.wieght=2": "did you mean 'env.mix.a.weight'?",
        "env.mix.c.weight=2": "env.mix has no 'c'; did you mean 'a' or 'b'?",
        "env.mix.a.weight=-1": "env.mix.a.weight is '-1', but must be a number from 0",
        "env.mix.a.weight=0 env.mix.b.weight=0": "every weight in env.mix is 0",
        "env.mix.b.name=nope": "env.mix.b: env.name: there is no built-in environment 'nope'",
        "env.mix.b.data=gone.jsonl": "env.mix.b: ",
        "env.mix.b.eval.data=gone.jsonl": "env.mix.b: eval.data: ",
        "env.mix.b.mix={}": "unknown key 'env.mix.b.mix'",
        "env.mix.b=7": "env.mix.b is '7', but must be a section",
        "env.mix.a/b={}": "'a/b' cannot be a name under env.mix",
        "env.mix=[a]": "env.mix must have from 1 to 32 lines",
        f"env.mix={many.replace(' ', '')}": "env.mix must have from 1 to 32 lines",
        "env.mix=null env.mixx=1": "did you mean 'env.mix'",
        "data=a.jsonl": "none would read `data`",
    }
    for overrides, words in mistakes.items():
        assert words in run.train(*overrides.split(), status=2, cwd=run.home), overrides
    lines = run.config.read_text().replace('"data": "b', '"dta": "b').split("\n")
    run.config.write_text("\n".join(lines))
    line = next(i for i, text in enumerate(lines, 1) if "dta" in text)
    words = f"toy.yaml:{line}: unknown key 'env.mix.b.dta'; did you mean 'env.mix.b.data'?"
    assert words in run.train(status=2)


@pytest.mark.slow
def test_audit_replays_each_episode_where_it_was_played(mixed):
    entries = {"quick": {}, "slow": {"command": command(turns=1, delay=0.2)}}
    run = mixed(entries, {"rollout.concurrency": 16}, env={"turns": 1})
    done = run.headrace("audit", run.config, "--threads=1", "--seconds=0", "--json")
    assert json.loads(done.stdout)["environment"]["last_reply_s"]["max"] >= 0.2
    assert not run.folder.exists()


@pytest.mark.slow
def test_the_checker_sql_code_and_python_train_side_by_side(mixed):
    need_sandbox()
    entries = {
        "check": {"rows": [{"prompt": "Six and one=", "answer": 7}] * 2},
        "sql": {"name": "sql", "options": {"database": "a.db"}},
        "code": {"name": "code", "rows": [{"prompt": "Set x:", "tests": ["assert x == 7"]}] * 2},
        "own": {"python": "task.py:noise", "rows": [{"prompt": "Say it="}] * 2},
    }
    entries["sql"]["rows"] = [{"question": "What is in t?", "answer": 7}] * 2
    settings = {"env.command": None, "model": "scripted", "rollout.max_length": 1000}
    settings |= {"rollout.group_size": 2, "learn.batch": 1, "learn.steps": 1, "eval.episodes": 1}
    run = mixed(entries, settings | {"learn.bucket": None, "eval.every": 1})
    call = {"name": "sql", "arguments": {"query": "SELECT n FROM t"}}
    scripts = {"?": [f"<tool_call>{json.dumps(call)}</tool_call>"]}
    write_scripted_model(run.home / "scripted", scripts | dict.fromkeys("=:7", ["x = 7"]))
    with contextlib.closing(sqlite3.connect(run.home / "a.db")) as db:
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (7)")
    (run.home / "task.py").write_text("noise = lambda completions: range(1, len(completions) + 1)")
    run.train()
    found = json_lines((run.folder / "evals.jsonl").read_text())[-1]
    assert [found[f"success_rate/{name}"] for name in entries] == [1] * 4
    assert found["reward/code/tests_passed"] == found["reward/own/<lambda>"] == 1
    assert {e["env"] for e in run.episodes() if e["fate"] == "trained"} == {"own"}


def test_the_example_runs(toy):
    run = toy()
    small = ["rollout.max_tokens=2", "eval.episodes=2", "rollout.max_length=auto"]
    example = ROOT / "examples/mix.yaml"
    found = run.headrace("eval", example, "--base", "--json", f"model={run.model}", *small)
    assert json.loads(found.stdout).keys() >= {"reward/sums", "reward/guess"}
