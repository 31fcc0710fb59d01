"""Runs whose environment is an agent that Headrace starts."""

import json
import sys
from pathlib import Path

AGENT = [sys.executable, "-IS", str(Path(__file__).with_name("toy_agent.py"))]
EXAMPLES = Path(__file__).parents[2] / "examples" / "agent"


def agent_run(toy, agent, keys=None, rows=None):
    return toy({"env.command": None, "env.agent": agent, **(keys or {})}, rows=rows)


def held_out(toy, agent, rows, keys=None):
    keys = {"eval.data": "rows.jsonl", "eval.episodes": len(rows), **(keys or {})}
    return agent_run(toy, agent, keys, rows)


def evaluate(run, **options):
    done = run.headrace("eval", run.config, "--base", "--json", "--threads=1", **options)
    return json.loads(done.stdout or "null"), done.stderr


def check_example(run, name):
    keys = [f"model={run.model}", f"run={run.folder}", "learn.steps=1", "learn.batch=1"]
    keys += ["rollout.group_size=2", "rollout.max_length=200", "learn.max_staleness=0"]
    keys += ["learn.algorithm=ppo", "eval=null"]
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    run.headrace(
        "train", EXAMPLES / f"{name}.yaml", *keys, env={"PATH": path, "PYTHONDONTWRITEBYTECODE": 1}
    )
    for episode in run.check_records(1, batch=1):
        [branch] = episode["branches"]
        assert episode["messages"][1]["content"] in branch["messages"][0]["content"]
