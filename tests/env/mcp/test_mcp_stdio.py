"""A server that is a child process, and its faults."""

import json
import sys

from env.env_harness import eventually, is_alive
from mcp_harness import MOCK, PID, SEEN, Mcp, contents, refusal


def mock_with(**options):
    return {"command": MOCK[0], "args": MOCK[1:], "env": {"MOCK": json.dumps(options)}}


def test_the_handshake_takes_an_older_version_and_refuses_an_unknown_one():
    with Mcp(mock_with(version="2024-11-05")) as env:
        env.begin(1)
        seen = json.loads(env.use(1, "run", code=SEEN))
    methods = ["initialize", "notifications/initialized", "tools/list", "tools/list", "tools/call"]
    assert [message["method"] for message in seen] == methods
    assert seen[0]["params"]["protocolVersion"] == "2025-11-25"
    assert 'speaks the protocol version "1999"' in refusal(mock_with(version="1999"))
    assert "mcp_mock.py has no tools" in refusal(mock_with(tools=[]))


def test_variables_are_added_to_those_that_it_inherits(monkeypatch):
    monkeypatch.setenv("KEY", "old")
    monkeypatch.setenv("SECRET", "abc")
    with Mcp({"command": MOCK, "env": {"KEY": "<${SECRET}>", "PORT": 80}}) as env:
        env.begin(1)
        code = "result = text(' '.join(os.environ[n] for n in ('KEY', 'PORT', 'SECRET')))"
        assert env.use(1, "run", code=code) == "<abc> 80 abc"


def test_junk_and_notifications_are_passed_over_and_requests_answered():
    code = """
print('junk'); print('{"a": 1}'); print('[]')
for message in ({'method': 'notifications/message'}, {'id': 'p', 'method': 'ping'},
                {'id': id, 'method': 'roots/list'}, {'id': 999, 'result': {}}):
    print(json.dumps({'jsonrpc': '2.0', **message}))
print('unfinished', end='')
"""
    with Mcp(MOCK) as env:
        env.begin(1)
        assert env.use(1, "run", code=code) == "ran"
        ping, roots = [m for m in json.loads(env.use(1, "run", code=SEEN)) if "method" not in m]
    assert ping == {"jsonrpc": "2.0", "id": "p", "result": {}}
    assert roots["error"]["code"] == -32601
    assert "env stdout: junk" in env.log


def test_a_death_fails_the_calls_that_were_sent_and_the_next_process_gets_the_rest():
    with Mcp({"command": MOCK, "max_calls": 1, "name": "frail"}) as env:
        env.begin(9)
        first = env.use(9, "run", code=PID)
        replies = env.crowd(3, lambda id: ("run", {"code": PID if id else "os._exit(3)"}))
        assert replies[0]["failed"] == "the MCP server frail exited with status 3"
        assert contents(replies[1]) == contents(replies[2]) == [env.use(9, "run", code=PID)]
        assert contents(replies[1]) != [first]
    assert not is_alive(*contents(replies[1]))


def test_a_server_that_dies_at_the_start_is_reported_with_its_last_words():
    error = refusal([sys.executable, "-Sc", "import sys; sys.exit('no database')"], status=1)
    assert "exited with status 1\nIts standard error ends with:\nno database" in error


def test_the_server_does_not_outlive_a_killed_run():
    with Mcp(MOCK) as env:
        env.begin(1)
        pid = env.use(1, "run", code=PID)
        env.send(1, ("run", {"code": "time.sleep(60)"}))
        env.process.kill()
        env.process.wait()
    eventually(lambda: not is_alive(pid))
