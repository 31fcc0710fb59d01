"""What `env.openenv` sends to a server, and what it makes of the replies."""

import json
import random

import pytest
from support.openenv_mock import Client, Mock, action_schema, contents, error, observation

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


@pytest.fixture
def mock():
    with Mock(capacity=4).start() as server:
        yield server


def test_the_reset_gets_the_seed_the_row_and_fixed_members(mock):
    with Client(mock.url, reset={"level": 2, "answer": None}) as env:
        env.open(seed=9, task={"city": "Åre", "level": 1, "answer": 4, "seed": None})
    assert mock.requests == [{"seed": 9, "city": "Åre", "level": 2}]


@pytest.mark.parametrize(
    ("options", "said", "action"),
    [
        ({}, "<think>hm</think> go \n", {"message": "go"}),
        ({"action": "a.b", "action_extra": {"a": {"c": 1}}}, '"}', {"a": {"b": '"}', "c": 1}}),
        ({"action_format": "json"}, 'So:\n```json\n{"x": [1]}\n```', {"x": [1]}),
        ({"action_format": "json", "action_extra": {"x": 0}}, '{"x":1,"y":2}', {"x": 0, "y": 2}),
        ({"action_format": "json", "action": "cells"}, "[1, 2]", {"cells": [1, 2]}),
    ],
)
def test_the_action(mock, options, said, action):
    with Client(mock.url, **options) as env:
        env.open()
        assert env.ask(0, said)["done"]
    assert mock.requests[1] == action


@pytest.mark.parametrize(
    ("schema", "options", "action"),
    [
        (action_schema(["b"], a=TEXT, b=INTEGER), {}, {"b": "3"}),
        (action_schema(a=TEXT), {}, {"a": "3"}),
        (action_schema("ab", a=TEXT, b=TEXT), {"action_extra": {"a": "x"}}, {"a": "x", "b": "3"}),
    ],
)
def test_the_schema_gives_the_path(mock, schema, options, action):
    mock.schema = schema
    with Client(mock.url, **options) as env:
        env.open()
        env.ask(0, "3")
    assert mock.requests[1] == action


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        (None, "describes no action"),
        (action_schema("ab", a=TEXT, b=TEXT), "a (required), b (required)"),
        (action_schema("a", a={"type": "array"}), "a (required)"),
    ],
)
def test_a_schema_that_leaves_doubt_ends_the_run(mock, schema, said):
    mock.schema = schema
    with Client(mock.url) as env:
        ending = env.open()
    assert ending["status"] == 2
    assert said in ending["error"] and "env.options.action" in ending["error"]


SEEN = {"board": [1, 2], "log": [{"say": "a"}, {"say": "b"}], "no": "", "metadata": {"key": "k"}}


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({}, 'board: [1,2]\nlog: [{"say":"a"},{"say":"b"}]'),
        ({"observation": "log.-1.say"}, "b"),
        ({"observation": "observation.log.0.say"}, "a"),
        ({"observation": ["metadata.key", "no", "absent", "board"]}, "k\n\n[1,2]"),
    ],
)
def test_the_observation(mock, options, text):
    mock.reset = mock.step = lambda _: observation(**SEEN)
    with Client(mock.url, **options) as env:
        assert env.open()["messages"] == [{"role": "user", "content": text}]
        assert env.ask(0)["messages"] == [{"role": "user", "content": text}]


def test_a_missing_path_shows_the_observation_and_ends_only_a_run_that_never_had_it(mock):
    mock.reset = lambda data: observation(text="hi") if data["seed"] else observation(**SEEN)
    with Client(mock.url, observation="text") as env:
        ending = env.open(0)
    assert ending["status"] == 2 and 'env.options.observation is "text"' in ending["error"]
    assert "board, log, no, metadata" in ending["error"] and '"board":[1,2]' in ending["error"]
    with Client(mock.url, observation="text") as env:
        env.open(1)
        assert "board, log" in env.open(0)["failed"]


@pytest.mark.parametrize(
    ("options", "text", "opening"),
    [
        ({"system": "Be {{ mood }}."}, "{{ x }}", ["Be calm.", "{{ x }}"]),
        ({"prompt": "Be {{ mood }}."}, "Go", ["Be calm.\n\nGo"]),
        ({"prompt": "<{{ observation }}> {{ mood }}"}, "Go", ["<Go> calm"]),
        ({"prompt": [{"role": "system", "content": "Play."}]}, "Go", ["Play.", "Go"]),
        ({}, "", ["Why?"]),
    ],
)
def test_the_opening(mock, options, text, opening):
    mock.reset = lambda _: observation(text=text)
    with Client(mock.url, **options) as env:
        assert contents(env.open(task={"mood": "calm", "question": "Why?"})) == opening


def test_an_opening_without_text_ends_the_run(mock):
    mock.reset = lambda _: observation(metadata={"question": "Why?"})
    with Client(mock.url) as env:
        assert '"question":"Why?"' in env.open()["error"]


def test_rewards_and_success(mock):
    mock.step = lambda action: observation(**json.loads(action["message"]))
    with Client(mock.url, success="result.won") as env:
        env.open(0)
        rewards = [env.ask(0, json.dumps({"reward": r}))["reward"] for r in (None, True, -2.5)]
        assert rewards == [0, 1, -2.5]
        assert env.ask(0, '{"done": true}')["success"] is False
        env.open(1)
        assert env.ask(1, '{"done": true, "result": {"won": true}}')["success"] is True
        env.open(2)
        assert "reward is not a number" in env.ask(2, '{"reward": "high"}')["failed"]
    assert env.log.count("env.options.success") == 1
    with Client(mock.url) as env:
        env.open(0)
        assert env.ask(0, '{"done": true}')["success"] is None
        env.open(1)
        assert env.ask(1, '{"success": false}', last=True)["success"] is False


def test_a_rejected_action_goes_back_to_the_model(mock):
    problems = [{"type": "missing", "loc": ["move", 0], "msg": "Field required"}]
    mock.step = lambda _: error("VALIDATION_ERROR", "Invalid message", errors=problems)
    with Client(mock.url, action_format="json", rejected_reward=-1) as env:
        env.open()
        reply = env.ask(0, "{}")
        assert contents(reply) == ["Error: Invalid message: move.0: Field required"]
        assert reply["reward"] == -1 and not reply["done"]
        reply = env.ask(0, "[1]")
        assert contents(reply) == ["Error: the reply must be one JSON object."]
        assert reply["reward"] == -1 and len(mock.requests) == 2
    with Client(mock.url, action="wrong") as env:
        env.open()
        env.step(0)
        assert "move.0: Field required. Mend env.options.action" in env.poll()["error"]


def test_a_failed_reset_fails_its_episode_and_is_shown_once(mock):
    mock.reset = lambda data: (
        observation(text="go") if data["seed"] % 2 else error("EXECUTION_ERROR", "no such level")
    )
    with Client(mock.url) as env:
        ends, fatal = env.play(8, 8)
    assert not fatal and sorted(id for id in ends if "failed" in ends[id]) == [0, 2, 4, 6]
    assert env.log.count("no such level") == 1


def test_any_text_travels_unchanged_and_a_long_one_is_cut(mock):
    mock.step = lambda action: observation(text=action["message"])
    draw = random.Random(1)
    pieces = ["<|im_end|>", '"', "\\", "\0", "\r\n", "é", "😀", "{{ 1 }}", "\u2028"]
    with Client(mock.url, max_output=1000) as env:
        env.open()
        for count in [0, 20, 30, 40, 25_000]:
            text = "a" + "".join(draw.choices(pieces, k=count)) + "z"
            [echo] = contents(env.ask(0, text))
            assert mock.requests[-1] == {"message": text}
            assert echo == text or count > 1000
    kept, _, mark = echo.rpartition("\n")
    assert text.startswith(kept) and len(echo.encode()) <= 1000 and "output cut" in mark


def serve_tools(action):
    if action.get("type") == "list_tools":
        return observation(tools=[{"name": "f", "description": "d", "input_schema": TEXT}])
    return observation(**action.get("arguments", {"text": "judged", "reward": 3}))


def test_tools(mock):
    mock.schema, mock.step = action_schema(type={"const": "call_tool"}), serve_tools
    blocks = [{"type": "text", "text": "a"}, {"type": "image", "data": "AAAA"}]
    with Client(mock.url) as env:
        function = {"name": "f", "description": "d", "parameters": TEXT}
        assert env.open()["tools"] == [{"type": "function", "function": function}]
        reply = env.call_tools(
            0,
            ("f", {"result": {"content": blocks}, "reward": 1}),
            ("g", {}),
            ("f", {"result": None, "error": {"message": "broke"}, "reward": 0.5}),
            ("f", {"result": "x" * 5000}),
        )
        text, unknown, broke, long = contents(reply)
        assert (text, broke, reply["reward"]) == ("a\n[image]", "Error: broke", 1.5)
        assert "no tool named g" in unknown and "output cut" in long
        assert [m["tool_call_id"] for m in reply["messages"]] == [f"call_{n}" for n in range(4)]
        assert "malformed" in contents(env.ask(0, "<tool_call>{"))[0]
        assert env.ask(0, "My answer.")["done"] and len(mock.requests) == 5
        env.open(1)
        reply = env.call_tools(1, ("f", {"result": 1, "done": True}), ("f", {"result": 2}))
        assert reply["done"] and contents(reply) == ["1"]
    with Client(mock.url, action_format="tools", action="answer") as env:
        env.open()
        assert env.ask(0, "4")["reward"] == 3 and mock.requests[-1] == {"answer": "4"}


@pytest.mark.parametrize(
    ("url", "options", "said"),
    [
        ("ftp://me:secret@localhost", {}, "env.openenv"),
        ("", {}, "env.openenv"),
        ("localhost:1", {"action": "a..b"}, "env.options.action has `a..b`"),
        ("localhost:1", {"observation": ["a", 1]}, "env.options.observation"),
        ("localhost:1", {"reset": "hard"}, "env.options.reset must be a map"),
        ("localhost:1", {"token_env": "hf_secret"}, "env.options.token_env"),
        ("localhost:1", {"actoin": "a"}, "action_extra"),
    ],
)
def test_bad_settings(url, options, said):
    with Client(url, **options) as env:
        assert env.opened["status"] == 2
    assert said in env.opened["error"] and "secret" not in env.opened["error"]
