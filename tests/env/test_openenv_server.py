"""`env.openenv` against a server that is full, down, slow or odd."""

import json
import socket
import struct
import time
from pathlib import Path

import pytest
from env_harness import eventually
from support.openenv_mock import CONTINUATION, PING, Client, Mock, contents, frame, observation
from support.scripted_model import write_scripted_model

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "openenv" / "guess.yaml"


@pytest.fixture
def mock():
    with Mock().start() as server:
        yield server


def play_well(env, count):
    ends, fatal = env.play(count, count)
    assert not fatal and all(end.get("done") for end in ends.values())
    return list(ends)


@pytest.mark.parametrize("states_capacity", [True, False])
def test_episodes_take_the_one_place_in_order(mock, states_capacity):
    mock.states_capacity = states_capacity
    with Client(mock.url) as env:
        order = play_well(env, 60)
    # The first ones may race, before any refusal is known.
    assert order[30:] == list(range(30, 60)) and mock.refusals < 60
    assert env.log.count("max_concurrent_envs") == 1 and not mock.sessions


@pytest.mark.slow
def test_waiting_in_line_and_a_silent_caller_are_not_late(mock):
    with Client(mock.url, timeout=1) as env:
        env.open(0)
        env.reset(1)
        [session] = mock.sessions
        session.wfile.write(frame(b"there?", PING))
        eventually(lambda: mock.pongs == [b"there?"])
        env.step(0)
        time.sleep(1.2)
        assert env.poll()["done"] and contents(env.poll()) == ["seed 1"]


def test_an_abandoned_episode_frees_its_place(mock):
    with Client(mock.url) as env:
        env.open(0)
        for id in (1, 2):
            env.reset(id)
        for id in (1, 0):
            env.call("close", id=id)
        assert contents(env.poll()) == ["seed 2"]


@pytest.mark.slow
def test_a_place_that_another_client_holds_is_awaited_but_not_for_ever(mock):
    with Client(mock.url) as holder, Client(mock.url) as patient:
        holder.open()
        with Client(mock.url, timeout=1) as hasty:
            ending = hasty.open()
        assert f"{mock.url} was full for 1 s" in ending["error"] and ending["status"] == 1
        refusals = mock.refusals
        patient.reset(0)
        eventually(lambda: mock.refusals > refusals)
        holder.ask(0)
        assert contents(patient.poll()) == ["seed 0"]


def test_a_server_that_is_down_is_awaited_and_then_named_without_its_password():
    with Mock() as mock:
        with Client(f"http://me:secret@{mock.host}?key=secret", timeout=0.2) as env:
            ending = env.open()
        assert f"{mock.url} was down for 0.2 s" in ending["error"]
        assert "secret" not in ending["error"] + env.log
        with Client(mock.url) as env:
            env.reset(0)
            env.idle()
            mock.start()
            assert contents(env.poll()) == ["seed 0"]


def test_an_outage_fails_only_the_episodes_that_had_begun(mock):
    with Client(mock.url, action="message") as env:
        env.open(0)
        mock.status = 503
        mock.drop_sessions()
        assert mock.host in env.poll()["failed"]
        env.reset(1)
        eventually(lambda: len(mock.visits) >= 3)
        mock.status = None
        assert contents(env.poll()) == ["seed 1"]


def test_a_step_that_hangs_fails_its_episode(mock):
    mock.step = mock.hang
    with Client(mock.url, timeout=1) as env:
        env.open()
        assert f"{mock.url} did not answer a step within 1 s" in env.ask(0)["failed"]


def test_a_wrong_address_ends_the_run_at_once(mock):
    with Client(f"{mock.url}/elsewhere") as env:
        ending = env.open()
    assert ending["status"] == 2 and "HTTP status 404" in ending["error"]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (struct.pack(">BBQ", 0x81, 127, 17 << 20) + b"{", "more than 16 MiB"),
        ({"type": "observation", "data": [{}] * 1_500_000}, "and the most is 256"),
        (frame(b"\xff"), "broke the WebSocket protocol"),
        (frame(b"hello"), "not JSON"),
        ({"type": "state", "data": {}}, "neither an observation nor an error"),
        (None, "closed the connection"),
    ],
    ids=["long", "dense", "broken", "text", "type", "none"],
)
def test_a_bad_reply_fails_its_episode(mock, reply, said):
    mock.step = lambda _: reply
    with Client(mock.url) as env:
        env.open(0)
        assert said in env.ask(0)["failed"]
        assert "messages" in env.open(1)


def test_a_long_reply_in_fragments(mock):
    whole = json.dumps(observation(filler="x" * 1_000_000, text="end")).encode()
    pieces = frame(whole[:9], last=False), frame(b"", PING), frame(whole[9:], CONTINUATION)
    mock.reset = lambda _: b"".join(pieces)
    with Client(mock.url, observation="text") as env:
        assert contents(env.open()) == ["end"]


@pytest.mark.parametrize(
    ("url", "options", "query", "authorization"),
    [
        ("{}/", {}, "", None),
        ("ws://me:p%40ss@{}/ws?a=b", {}, "?a=b", "Basic bWU6cEBzcw=="),
        ("http://me:${{PASSWORD}}@{}?a=${{SPACE_TOKEN}}", {}, "?a=abc", "Basic bWU6cEAvIyU0MQ=="),
        ("http://{}", {"token_env": "SPACE_TOKEN"}, "", "Bearer abc"),
    ],
)
def test_addresses_and_credentials(mock, monkeypatch, url, options, query, authorization):
    monkeypatch.setenv("SPACE_TOKEN", "abc")
    monkeypatch.setenv("PASSWORD", "p@/#%41")
    with Client(url.format(mock.host), **options) as env:
        assert "messages" in env.open()
    assert mock.visits == [(f"/ws{query}", authorization), (f"/schema{query}", authorization)]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("{}/${{SECRET}}", "/${SECRET} cannot be used"),
        ("{}:${{SECRET}}", ":${SECRET}': it is not an address"),
        ("{}/${{UNSET_SECRET}}", "env.openenv: the environment variable UNSET_SECRET is not set"),
        ("ws://127.0.0.1:x?key=a@hunter2", "'ws://...'"),
    ],
)
def test_errors_show_no_secret(mock, monkeypatch, url, said):
    monkeypatch.setenv("SECRET", "hunter2")
    with Client(url.format(mock.url)) as env:
        error = (env.opened or env.open())["error"]
    assert said in error and "hunter2" not in error + env.log


def test_tls(certificate, monkeypatch):
    pem, tls = certificate
    with Mock(tls=tls).start() as mock:
        mock.step = lambda action: observation(text=action["message"])
        with Client(f"https://{mock.host}") as env:
            assert "SSL_CERT_FILE" in env.open()["error"]
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        with Client(f"wss://{mock.host}", max_output=0) as env:
            env.open()
            assert contents(env.ask(0, "x" * 600_000)) == ["x" * 600_000]


def test_a_proxy_is_asked_for_a_tunnel(mock, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(30)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with Client(mock.url, action="message") as env:
            env.reset(0)
            connection, peer = proxy.accept()
            with connection:
                assert connection.recv(4096).startswith(f"CONNECT {mock.host} ".encode())
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                mock.process_request(connection.dup(), peer)
            assert contents(env.poll()) == ["seed 0"]


def test_the_example_trains_beside_its_evaluations_on_one_place(mock, headrace, tmp_path):
    mock.reset = lambda _: observation(text="Guess.")
    mock.step = lambda action: observation(len(action["text"]), text="No.", success=False)
    model, run = write_scripted_model(tmp_path / "model", {".": ["is 3"]}), tmp_path / "run"
    keys = [f"model={model}", f"run={run}", f"env.openenv={mock.url}", "env.max_turns=2"]
    keys += ["rollout.temperature=40", "learn.steps=3", "learn.batch=2", "--threads=2"]
    log = headrace("train", EXAMPLE, *keys, "eval.episodes=8", "eval.every=1").stderr
    status = json.loads(headrace("status", run, "--json").stdout)
    assert status["step"] == 3 and status["episodes"]["failed"] == 0
    assert "failed" not in log and log.count("max_concurrent_envs") == 1
    result = json.loads(headrace("eval", run / "config.yaml", "--json").stdout)
    assert result["episodes"] == 8 and result["success_rate"] == 0
