"""A server on streamable HTTP, and its faults."""

import json
import os
import socket
import threading

import pytest
from env.env_harness import PATIENCE, eventually
from mcp_harness import Mcp, Web, contents, refusal

REPLY = "json.dumps({'jsonrpc': '2.0', 'id': id, 'result': text('streamed')})"


def is_call(message):
    return message.get("method") == "tools/call"


def test_each_request_carries_the_session_and_the_secret_and_the_last_deletes(monkeypatch):
    monkeypatch.setenv("TOKEN", "secret\n")
    with (
        Web() as web,
        Mcp({"url": web.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}) as env,
    ):
        env.begin(1)
        assert env.use(1, "echo", text="the model's words") == "the model's words"
    (_, _, first), *later = web.requests
    assert first["Mcp-Session-Id"] is None and "text/event-stream" in first["Accept"]
    assert later[0][1] == "notifications/initialized" and later[-1][0] == "DELETE"
    for _, _, headers in later:
        assert headers["Authorization"] == "Bearer secret" and "model" not in str(headers)
        assert headers["Mcp-Session-Id"] == "s1"
        assert headers["MCP-Protocol-Version"] == "2025-06-18"


def test_a_stream_may_bring_requests_before_the_reply_and_be_resumed():
    def resume(http, message):
        if http.headers["Last-Event-ID"] == "e7":
            http.stream(f"data: {web.mock.rest}\n\n")
            return True

    ping = json.dumps({"jsonrpc": "2.0", "id": "p", "method": "ping"})
    with Web(resume) as web, Mcp([web.url]) as env:
        env.begin(1)
        events = f": hello\r\n\r\ndata: junk\n\ndata: {ping}\n\n"
        code = f"http.stream({events!r} + 'data: ' + {REPLY} + '\\n\\n'); reply = None"
        assert env.use(1, "run", code=code) == "streamed"
        eventually(lambda: {"jsonrpc": "2.0", "id": "p", "result": {}} in web.mock.seen, env.idle)
        code = f"mock.rest = {REPLY}; http.stream('id: e7\\ndata:\\n\\n'); reply = None"
        assert env.use(1, "run", code=code) == "streamed"
        assert len(web.mock.calls()) == 2


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("http.close_connection = True", "broke off: "),
        ("http.respond(502)", "answered with HTTP status 502"),
        ("http.respond(200, b'<html>')", "sent no JSON-RPC reply"),
        ("http.stream('data: {')", "sent no JSON-RPC reply"),
    ],
)
def test_a_call_that_may_have_run_fails_its_episode_and_is_not_repeated(fault, reason):
    with Web() as web, Mcp(web.url) as env:
        env.begin(1)
        env.begin(2)
        failure = env.say(1, ("run", {"code": f"{fault}; reply = None"}))["failed"]
        assert failure.startswith(f"the MCP server {web.url} {reason}")
        assert env.use(2, "echo", text="a") == "a"
        assert len(web.mock.calls()) == 2


def test_errors_with_a_status_and_oversized_replies_go_back_to_the_model():
    cases = {
        "respond(400, {'id': None, 'error': {'code': -32700, 'message': 'bad'}})": "bad",
        "respond(413)": "the request is too large",
        "respond(200, b' ' * (17 << 20))": "[output cut: more than 16 MiB]",
        "stream('data: ' + ' ' * (17 << 20))": "[output cut: more than 16 MiB]",
        "respond(200, [{}] * 1_500_000)": "[output cut: more than 256 MiB once parsed]",
        "stream(f'data: {[{}] * 1_500_000}\\n\\n')": "[output cut: more than 256 MiB once parsed]",
    }
    with Web() as web, Mcp(web.url) as env:
        env.begin(1)
        for code, expected in cases.items():
            assert env.use(1, "run", code=f"reply = None; http.{code}") == f"Error: {expected}"


def test_a_full_server_is_asked_again_and_each_call_runs_once():
    statuses = [429, 503, 429]

    def refuse(http, message):
        if is_call(message) and statuses:
            http.respond(statuses.pop())
            return True

    with Web(refuse) as web, Mcp(web.url) as env:
        replies = env.crowd(2, lambda id: ("echo", {"text": str(id)}))
        assert [contents(replies[id]) for id in (0, 1)] == [["0"], ["1"]]
        assert len(web.mock.calls()) == 2 and not statuses


def test_a_server_that_stays_full_ends_the_run_by_name():
    def refuse(http, message):
        if is_call(message):
            http.respond(429, Retry_After=30)
            return True

    with Web(refuse) as web, Mcp(web.url, timeout=0.1) as env:
        for id in range(0, 20, 2):
            env.begin(id)
            if "error" in (reply := env.say(id, ("echo", {}))):
                break
            assert "did not answer a call of echo" in reply["failed"]
            # Episodes that call no tool must not hide it.
            env.begin(id + 1)
            assert env.say(id + 1, content="4")["done"]
    assert reply["error"].startswith(f"the MCP server {web.url} answers no calls any more")
    assert reply["error"].endswith("answered with HTTP status 429")
    assert sum(method == "tools/call" for _, method, _ in web.requests) < 3


def test_an_expired_session_is_renewed_once_and_a_restart_is_survived():
    with Web() as web, Mcp(web.url) as env:
        web.session += 1
        replies = env.crowd(8, lambda id: ("echo", {"text": "a"}))
        assert [contents(reply) for reply in replies.values()] == [["a"]] * 8
        assert web.session == 3 and len(web.mock.calls()) == 8
        web.__exit__()
        env.send(0, ("echo", {"text": "b"}))
        env.idle()
        with Web(port=web.server_port):
            assert contents(env.poll()) == ["b"]


def test_a_closed_episode_cancels_its_call():
    with Web() as web, Mcp(web.url) as env:
        env.begin(1)
        env.send(1, ("run", {"code": "reply = None"}))
        eventually(web.mock.calls, env.idle)
        env.call("close", id=1)
        eventually(lambda: web.mock.seen[-1]["method"] == "notifications/cancelled", env.idle)
        assert web.mock.seen[-1]["params"] == {"requestId": web.mock.calls()[0]["id"]}


def test_only_a_redirect_within_the_server_is_followed():
    def redirect(http, message):
        if http.path != "/mcp/":
            http.respond(307, Location="/mcp/" if http.path == "/mcp" else other.url)
            return True

    with Web() as other, Web(redirect) as web:
        with Mcp(web.url) as env:
            assert env.opened == {}
        assert "give the address that it redirects to" in refusal(web.url + "/elsewhere")
        assert not other.requests


def test_a_server_that_refuses_or_is_down_is_reported_without_its_secrets():
    with Web(lambda http, message: http.respond(401, b"bad secret") or True) as web:
        error = refusal(web.url.replace("//", "//me:secret@") + "?key=secret")
    assert error == f"the MCP server {web.url} answered with HTTP status 401; check its `headers`"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        error = refusal(url, status=1, timeout=0.15)
    assert error.startswith(f"the MCP server {url} cannot be reached: ")


def test_tls_and_a_password_from_the_environment(certificate, monkeypatch):
    pem, tls = certificate
    monkeypatch.setenv("PASSWORD", "p@/#%41")
    with Web(tls=tls) as web:
        assert "SSL_CERT_FILE names the certificates to trust" in refusal(web.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        with Mcp(web.url.replace("//", "//me:${PASSWORD}@")) as env:
            env.begin(1)
            assert env.use(1, "echo", text="private") == "private"
    assert {headers["Authorization"] for _, _, headers in web.requests} == {
        "Basic bWU6cEAvIyU0MQ=="
    }


@pytest.mark.slow
def test_a_thousand_episodes_share_a_bounded_number_of_connections():
    gate, held = threading.Event(), []

    def hold(http, message):
        if is_call(message):
            held.append(message)
            gate.wait(PATIENCE)

    with Web(hold) as web, Mcp(web.url) as env:
        for id in range(1000):
            env.begin(id)
            env.send(id, ("echo", {"text": str(id)}))
        eventually(lambda: len(held) >= 256, env.idle)
        env.idle()
        assert len(held) == 256 and len(os.listdir(f"/proc/{env.process.pid}/fd")) < 300
        assert len(os.listdir(f"/proc/{env.process.pid}/task")) == 1
        gate.set()
        replies = [env.poll() for _ in range(1000)]
    assert all(contents(reply) == [str(reply["id"])] for reply in replies)
