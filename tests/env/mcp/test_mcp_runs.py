"""Whole runs with env.mcp."""

import json
import os
import sys
from pathlib import Path

import pytest
from mcp_harness import HERE, Web
from support.runs import json_lines
from support.scripted_model import write_scripted_model

EXAMPLE = HERE.parents[2] / "examples" / "mcp"


@pytest.mark.slow
def test_the_example_answers_its_questions_through_its_server(headrace, tmp_path):
    row = json_lines((EXAMPLE / "questions.jsonl").read_text())[0]
    (tmp_path / "first.jsonl").write_text(json.dumps(row))
    call = '<tool_call>{"name": "stock", "arguments": {"item": "red lamps"}}</tool_call>'
    # It gives the answer only after a result that ends as the right one does.
    answer = str(row["answer"])
    model = write_scripted_model(tmp_path / "model", {"?": [call], answer[-1]: [answer]})
    overrides = [f"model={model}", f"eval.data={tmp_path / 'first.jsonl'}", "eval.episodes=1"]
    done = headrace(
        *["eval", EXAMPLE / "mcp.yaml", *overrides, "rollout.max_length=1024", "--base", "--json"],
        env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    )
    assert json.loads(done.stdout)["success_rate"] == 1


def test_a_secret_reaches_the_server_but_no_record_and_the_saved_config_works(toy, headrace):
    secret = {"TOKEN": "hunter2"}
    with Web() as web:
        server = {"url": web.url, "headers": {"X-Key": "${TOKEN}"}}
        run = toy({"env.mcp": server, "learn.steps": 1, "eval.episodes": 2, "eval.every": 1})
        log = run.train(env=secret)
        headrace("eval", run.folder / "config.yaml", env=secret)
    assert {headers["X-Key"] for _, _, headers in web.requests} == {"hunter2"}
    assert sum(verb == "DELETE" for verb, _, _ in web.requests) == web.session >= 3
    records = [path.read_bytes() for path in run.folder.rglob("*") if path.is_file()]
    assert "hunter2" not in log and not any(b"hunter2" in record for record in records)


def test_an_agent_cannot_be_given_tools(toy):
    run = toy({"env.mcp": ["true"], "env.command": None, "env.agent": {"command": ["true"]}})
    assert "env.agent takes no env.mcp" in run.train(status=2)
