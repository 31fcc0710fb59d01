"""Whole commands with `env.python`, the examples among them."""

import json
import sys
from pathlib import Path

from support.runs import json_lines
from support.scripted_model import write_scripted_model

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "python"
PYTHON = {"HEADRACE_PYTHON": sys.executable}


def evaluate(headrace, tmp_path, example, script, *overrides):
    model = write_scripted_model(tmp_path / "model", {".": script})
    settings = [f"model={model}", f"run={tmp_path / 'run'}", "eval.episodes=2", *overrides]
    done = headrace("eval", EXAMPLES / example, *settings, "--base", "--json", env=PYTHON)
    return json.loads(done.stdout)


def test_the_example_with_rewards(headrace, tmp_path):
    words = "-".join((EXAMPLES / "words.csv").read_text().split())
    script = [f"{words} is not a short word"]
    result = evaluate(headrace, tmp_path, "rewards.yaml", script)
    assert (result["reward_mean"], result["success_rate"]) == (2, 1)


def test_the_example_with_a_class(headrace, tmp_path):
    call = '<tool_call>{"name": "pour", "arguments": {"litres": 1}}</tool_call>'
    result = evaluate(headrace, tmp_path, "tank.yaml", [call])
    assert (result["episodes"], result["success_rate"]) == (2, 0)


def test_training_gives_rewards_the_sampled_tokens(toy):
    settings = {"env.command": None, "env.python": "task.py:reward", "learn.steps": 2}
    run = toy(settings, rows=[{"prompt": "ab"}, {"prompt": "cd"}])
    (run.home / "task.py").write_text(
        "def reward(completion_ids, **_):\n"
        "    assert len(completion_ids) == 4\n"
        "    return [sum(ids) for ids in completion_ids]\n"
    )
    run.train(env=PYTHON)
    for episode in json_lines(run.headrace("episodes", run.folder).stdout):
        assert episode["reward"] == sum(episode["tokens"][episode["mask"].index(1) :])
    assert run.status()["step"] == 2


def test_rewards_get_the_step_and_the_columns_that_only_other_rows_have(toy):
    settings = {"env.command": None, "env.python": "task.py:reward", "columns.rare": "seldom"}
    settings |= {"learn.steps": 3, "learn.max_staleness": 0, "eval.episodes": 1, "eval.every": 3}
    rows = [{"prompt": "a"}] * 2900 + [{"prompt": "b", "hint": 1}] * 100
    run = toy(settings, rows=[{"prompt": "c", "seldom": 1}] * 3 + rows)
    (run.home / "task.py").write_text(
        "def reward(completions, hint, trainer_state, rare=None, **columns):\n"
        "    assert len(hint) == len(rare) == len(completions) and trainer_state.max_steps == 3\n"
        "    return [100 * trainer_state.global_step + i for i in range(len(hint))]\n"
    )
    assert "stays at" not in run.train()
    trained = [e for e in run.episodes() if e["fate"] == "trained"]
    assert {(e["step"], e["reward"] // 100) for e in trained} == {(1, 0), (2, 1), (3, 2)}
    assert json_lines((run.folder / "evals.jsonl").read_text())[-1]["reward_mean"] == 300
    assert run.evaluate()["reward_mean"] == 300


def test_a_mistake_is_reported_before_memory_is_planned(toy):
    run = toy({"env.command": None, "env.python": "task.py:reward"})
    (run.home / "task.py").write_text("def reward(:\n")
    log = run.train(env=PYTHON, status=2)
    assert 'task.py", line 1' in log and "SyntaxError" in log and "planned" not in log


def test_env_check_tells_a_class_how_to_draw_its_task(toy):
    run = toy({"env.command": None, "env.python": "task.py:Game"})
    (run.home / "task.py").write_text(
        "import random\nclass Game:\n"
        "    def reset(self): return str(random.Random().random())\n"
        "    def get_reward(self): return 1\n"
    )
    report = run.headrace("env", "check", run.config, "--episodes=2", "--json", status=1).stdout
    finding = json.loads(report)["findings"][0]
    assert finding["name"] == "seed_ignored" and "numpy.random" in finding["way_out"]
