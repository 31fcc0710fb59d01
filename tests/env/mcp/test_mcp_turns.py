"""How env.mcp divides the work between its servers and the inner environment."""

import json
import random

import pytest
from mcp_harness import MOCK, Mcp, contents, refusal, turn

OWN_TOOL = {"type": "function", "function": {"name": "own"}}
OFFER = f"reply['tools'] = [{OWN_TOOL}]"
LAST_STEP = "reply = {'messages': [{'role': 'user', 'content': json.dumps(request)}]}"


def names(reply):
    return [tool["function"]["name"] for tool in reply["tools"]]


def test_the_servers_give_the_tools_and_the_inner_environment_the_reward():
    with Mcp(MOCK) as env:
        opening = env.begin(1)
        assert contents(opening) == ["Two and two?"] and names(opening) == ["run", "echo", "third"]
        empty = {"type": "object", "properties": {}}
        function = {"name": "third", "description": "", "parameters": empty}
        assert opening["tools"][2] == {"type": "function", "function": function}
        reply = env.say(1, ("echo", {"text": "é\0<|im_end|>\n"}), ("echo", '{"text": "b"}'))
        assert contents(reply) == ["é\0<|im_end|>\n", "b"] and not reply["done"]
        assert reply["messages"][1] == dict(
            role="tool", name="echo", tool_call_id="call_1", content="b"
        )
        assert env.say(1, content="4").items() >= {"reward": 1, "success": True}.items()


def test_the_models_mistakes_go_back_to_it():
    deep = json.loads('{"a":' * 70 + "1" + "}" * 70)
    with Mcp(MOCK) as env:
        env.begin(1)
        unknown, *bad = contents(env.say(1, ("ech", {}), ("echo", [1]), ("echo", deep)))
        assert unknown == "Error: there is no tool named ech. The tools are: run, echo, third."
        assert bad == ["Error: the arguments must be one JSON object."] * 2
        [malformed] = contents(env.say(1, content='<tool_call>{"name": '))
        assert "the tool call is malformed" in malformed
        assert env.use(1, "run", code="result = text(str(len(mock.calls())))") == "1"


def test_every_kind_of_result_becomes_text():
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    note = {"type": "resource", "resource": {"uri": "note://a", "text": "a note"}}
    blob = {"type": "resource", "resource": {"uri": "note://b", "blob": "AAAA"}}
    link = {"type": "resource_link", "uri": "note://c"}
    said = [{"type": "text", "text": "said"}]
    cases = [
        ({"content": [*said, image]}, "said\n[image: image/png]"),
        (
            {"content": [note, blob, link]},
            "a note\n[resource: note://b]\n[resource_link: note://c]",
        ),
        ({"content": said, "structuredContent": {"a": 1}}, "said"),
        ({"content": [], "structuredContent": {"a": 0.1}}, '{"a":0.1}'),
        ({"content": said, "isError": True}, "Error: said"),
        ({"content": []}, ""),
        ({"content": [3, None]}, "[]\n[]"),
        (None, "Error: no result"),
    ]
    with Mcp(MOCK, max_output=200) as env:
        env.begin(1)
        for result, expected in cases:
            assert env.use(1, "run", code=f"result = {result}") == expected
        error = "reply = {'error': {'code': -32602, 'message': 'bad a'}}"
        assert env.use(1, "run", code=error) == "Error: bad a"
        asking = "result = {'resultType': 'input_required'}"
        assert env.use(1, "run", code=asking).startswith("Error: the tool asks for input")
        cut = env.use(1, "echo", text="x" * 1000)
        assert cut == "x" * 152 + "\n[output cut: 848 more bytes]"
        huge = env.use(1, "run", code="result = text('x' * (17 << 20))")
        assert huge == "Error: [output cut: more than 16 MiB]"
        dense = env.use(1, "run", code="result = {'content': [{}] * 1_500_000}")
        assert dense == "Error: [output cut: more than 256 MiB once parsed]"


def test_the_inner_environment_hears_of_earlier_turns_once_and_scores_the_last():
    with Mcp(MOCK, obedient=True) as env:
        env.begin(1, code="")
        call = ("echo", {"text": "a"})
        results = env.say(1, call)["messages"]
        step = json.loads(*contents(env.say(1, content=LAST_STEP)))
        assert step["earlier"] == [turn(call), *results]
        reply = env.say(1, call, content=LAST_STEP, last=True)
        step = json.loads(*contents(reply))
        assert reply["done"] and step["last"] and "earlier" not in step
        assert step["message"] == turn(call, content=LAST_STEP)


@pytest.mark.parametrize("named", [False, True])
def test_the_results_of_a_mixed_turn_come_in_the_order_of_the_calls(named):
    # Results that name their calls may come in any order.
    answer = f"""
results = [
    {{'role': 'tool', 'content': call['function']['arguments']['text'], 'tool_call_id': call['id']
      if {named} else None}} for call in request['message']['tool_calls']
][::{-1 if named else 1}]
reply = {{'messages': [*results, {{'role': 'user', 'content': request}}], 'reward': 0.5}}
"""
    rng = random.Random(named)
    with Mcp(MOCK, obedient=True) as env:
        assert names(env.begin(1, code=OFFER)) == ["own", "run", "echo", "third"]
        for _ in range(30):
            tools = ["own", "echo", *rng.choices(["own", "echo", "unknown"], k=rng.randrange(6))]
            rng.shuffle(tools)
            calls = [(tool, {"text": str(i)}) for i, tool in enumerate(tools)]
            reply = env.say(1, *calls, content=answer)
            *results, step = contents(reply)
            assert results == [str(i) for i in range(len(tools))] and reply["reward"] == 0.5
            heard = [message["content"] for message in step["earlier"][1:]]
            assert heard == [str(i) for i, tool in enumerate(tools) if tool == "echo"]
            assert len(step["message"]["tool_calls"]) == len(tools) - len(heard)


def test_a_slow_side_does_not_hold_up_the_other():
    with Mcp(MOCK, obedient=True) as env:
        for id in (1, 2, 3, 4):
            env.begin(id, code="")
        env.send(1, content="reply = None")
        env.send(2, ("run", {"code": "reply = None"}))
        assert env.use(3, "echo", text="a") == "a"
        assert env.say(4)["done"]


def test_the_inner_environments_failures_are_passed_on_and_logged_once():
    with Mcp(MOCK, obedient=True) as env:
        env.begin(1, code="")
        env.begin(2, code="")
        assert "boom" in env.say(1, content="reply = {'error': 'boom'}")["failed"]
        fatal = env.say(2, content="reply = {'error': 'hopeless', 'fatal': True}")
        assert fatal == {"error": "hopeless", "status": 2}
    assert env.log.count("boom") == 1


def test_two_tools_of_one_name_are_refused_unless_one_is_left_out():
    assert "two tools are named run, one of " in refusal([MOCK, MOCK])
    chosen = [{"command": MOCK, "tools": ["third", "run"]}, {"command": MOCK, "tools": "echo"}]
    with Mcp(chosen, obedient=True) as env:
        assert names(env.begin(1, code="")) == ["third", "run", "echo"]
        assert env.use(1, "echo", text="a") == "a"
        assert env.use(1, "run", code="result = text(str(len(mock.calls())))") == "1"
        clash = env.begin(2, code="reply['tools'] = [{'function': {'name': 'echo'}}]")
        assert clash["status"] == 2 and "named echo, one of the environment" in clash["error"]


@pytest.mark.parametrize(
    "servers, complaint",
    [
        ("server.py", "'server.py' is no http or https address"),
        ("ws://me:secret@localhost/mcp", "'ws://localhost/mcp' is no http or https address"),
        ([], "env.mcp: it is empty"),
        (3, "a server must be a URL"),
        (["no-such-program"], "there is no program 'no-such-program' on PATH"),
        ([MOCK, "python3", "a.py"], "server 2: 'python3' is no http"),
        (["python3", ["a.py"]], "give each command brackets of its own"),
        ({"tools": ["a"]}, "exactly one of url and command"),
        ({"command": MOCK, "headers": {}}, "headers is unknown; the keys beside command are"),
        ({"command": MOCK, "max_calls": 0}, "max_calls must be a whole number from 1"),
        ({"command": MOCK, "tools": []}, "tools must be a list of names"),
        ({"command": MOCK, "tools": ["ech"]}, "no tool named ech. It has: run, echo, third"),
        ({"command": MOCK, "env": {"A": "${HR_UNSET}"}}, "env.A: the environment variable HR_UN"),
        ({"url": "http://localhost", "headers": {"A": "${"}}, "headers.A: after ${ must come"),
        ({"url": "http://localhost", "headers": {"A": "secret\nB: c"}}, "a control character"),
        ({"url": "http://localhost", "headers": {"A: secret": 1}}, "write each as Name: value"),
    ],
)
def test_a_bad_config_is_explained(servers, complaint):
    error = refusal(servers)
    assert complaint in error and "secret" not in error
