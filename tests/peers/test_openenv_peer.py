"""`env.openenv` against servers of the openenv package."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from support.openenv_mock import Client, contents
from support.scripted_model import write_scripted_model

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def root():
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, HERE / "openenv_servers.py", str(number)]
        server = subprocess.Popen(command, pass_fds=[number])
    with server:
        try:
            urllib.request.urlopen(f"{url}/cells/health", timeout=300).close()
            yield url
        finally:
            server.kill()


def test_the_schema_gives_the_action_and_the_session_keeps_its_state(root):
    with Client(f"{root}/cells") as env:
        opening = env.open(seed=5, task={"rule": "é <|im_end|>", "unused": 1})
        assert contents(opening) == ["cells: [5]\nrule: é <|im_end|>"]
        reply = env.ask(0, " 7\n")
        assert contents(reply) == ["cells: [5,7]"] and reply["reward"] == 0
        reply = env.ask(0, "0")
        assert reply["reward"] == 1 and reply["done"]


def test_rejected_actions_go_back_to_the_model(root):
    with Client(f"{root}/cells", rejected_reward=-1) as env:
        env.open(seed=5)
        assert "cell: Input should be a valid integer" in contents(env.ask(0, "left"))[0]
        assert contents(env.ask(0, "5")) == ["Error: that cell is taken"]
        reply = env.ask(0, "99")
        assert contents(reply)[0].startswith("Error: ") and reply["reward"] == -1


def test_a_wrong_action_path_ends_the_run_and_names_the_right_one(root):
    with Client(f"{root}/cells", action="move") as env:
        env.open()
        env.step(0, "1")
        ending = env.poll()
    assert ending["status"] == 2 and "cell: Field required" in ending["error"]


def test_a_failed_reset_fails_its_episode_alone(root):
    with Client(f"{root}/cells") as env:
        assert "no such rule" in env.open(0, task={"rule": "explode"})["failed"]
        assert "messages" in env.open(1)


@pytest.mark.parametrize("route", ["sums", "bare"])
def test_tools(root, route):
    with Client(f"{root}/{route}", observation="metadata.question") as env:
        opening = env.open()
        assert contents(opening) == ["What is 6 / 3?"]
        [tool] = [tool["function"] for tool in opening["tools"]]
        assert (tool["name"], tool["description"]) == ("divide", "Divides a by b.")
        assert tool["parameters"]["required"] == ["a", "b"]
        calls = ("divide", {"a": 1, "b": 4}), ("divide", {"a": 1, "b": 0}), ("divide", {})
        good, zero, lacking = contents(env.call_tools(0, *calls))
        assert good == "0.25" and "division by zero" in zero and lacking.startswith("Error: ")
        reply = env.call_tools(0, ("divide", {"a": 6, "b": 3}))
        assert reply["done"] and reply["reward"] == 1


def test_an_episode_outlives_a_caller_that_is_silent_beyond_the_ping_timeout(root):
    with Client(f"{root}/cells") as env:
        env.open(seed=1)
        time.sleep(3)
        assert env.ask(0, "0")["done"]


@pytest.mark.parametrize(("route", "count"), [("single", 64), ("example", 1000)])
def test_episodes_queue_and_none_fails(root, route, count):
    guesses = {}

    def guess(id):
        guesses[id] = guesses.get(id, 0) + 1
        return str(guesses[id])

    with Client(f"{root}/{route}") as env:
        ends, error = env.play(count, count, on_step=guess)
    assert error is None and all(end.get("success") for end in ends.values())
    assert env.log.count("max_concurrent_envs") == (route == "single")


@pytest.mark.parametrize("route", ["example", "single"])
def test_the_example_trains_and_evaluates(root, route, headrace, tmp_path):
    model = write_scripted_model(tmp_path / "model", {".": ["is 3"]})
    run = tmp_path / "run"
    keys = [f"model={model}", f"run={run}", f"env.openenv={root}/{route}", "learn.steps=2"]
    keys += ["rollout.temperature=40", "rollout.max_length=400", "learn.batch=2", "--threads=2"]
    keys += ["eval.every=1"]
    headrace("train", HERE.parents[1] / "examples/openenv/guess.yaml", *keys, "eval.episodes=16")
    status = json.loads(headrace("status", run, "--json").stdout)
    assert status["step"] == 2 and status["episodes"]["failed"] == 0
    result = json.loads(headrace("eval", run / "config.yaml", "--json").stdout)
    assert result["episodes"] == 16 and 0 < result["success_rate"] < 1
