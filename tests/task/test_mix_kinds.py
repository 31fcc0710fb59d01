"""A mix of the kinds of environment that live in other programs."""

import json
import sys
from pathlib import Path

from support.openenv_mock import Mock, observation
from support.scripted_model import write_scripted_model

TESTS = Path(__file__).parents[1]
CALL = '<tool_call>{"name": "echo", "arguments": {"text": "echo!"}}</tool_call>'


def test_servers_and_an_agent_share_a_run_each_with_its_own_limit_on_turns(toy, headrace):
    keys = {"env.command": None, "model": "scripted", "rollout.max_length": 900}
    keys |= {"learn.algorithm": "ppo", "learn.lr": 0, "learn.steps": 1, "learn.batch": 3}
    keys |= {"rollout.group_size": 2, "learn.bucket": None, "eval.episodes": 1, "eval.every": 1}
    run, secret = toy(keys), {"PASSWORD": "hunter2"}
    write_scripted_model(
        run.home / "scripted", {"?": [CALL], "!": ["four"], "0": ["Hi"], "a": ["hi"]}
    )
    rows = {"tools": {"prompt": "Well?", "answer": "four"}, "agent": {"do": "[*map(ask, '0000')]"}}
    with Mock().start() as server:
        server.reset = lambda _: observation(text="Go!")
        server.step = lambda _: observation(0.5, text="Again!")
        mix = {
            "tools": {"mcp": [sys.executable, "-S", str(TESTS / "env/mcp/mcp_mock.py")]},
            "game": {"openenv": f"http://me:${{PASSWORD}}@{server.host}"},
            "agent": {
                "agent": {"worker": [sys.executable, "-IS", str(TESTS / "api/toy_agent.py"), 4]}
            },
        }
        for name, row in rows.items():
            file = run.write_rows(f"{name}.jsonl", [row])
            mix[name] |= {"data": file, "eval": {"data": file}}
        run.config.write_text(
            json.dumps(json.loads(run.config.read_text()) | {"env": {"mix": mix}})
        )
        log = run.train("learn.max_staleness=0", env=secret)
        later = json.loads(
            headrace("eval", run.folder / "config.yaml", "--json", env=secret).stdout
        )
    rewards = {(each["env"], each["reward"], each["cut"]) for each in run.check_records(1, batch=3)}
    # The game never ends, so it pays for four turns. The agent makes six calls.
    assert rewards == {("tools", 1, False), ("game", 2, True), ("agent", 1, False)}
    assert (later["failed"], later["reward_mean"]) == (0, 4 / 3)
    records = [path.read_bytes() for path in run.folder.rglob("*") if path.is_file()]
    assert "hunter2" not in log and not any(b"hunter2" in record for record in records)
