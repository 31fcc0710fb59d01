"""Crowds, clients that leave or stall, and the end of the server."""

import contextlib
import json
import select
import signal
from pathlib import Path

import openai
import pytest
from api.serving import PATIENCE, serve, wait_until
from support import scripted_model
from support import tiny_models as tiny

ENDLESS = {"prompt": "L", "max_tokens": 10**6}
ONE_PLACE = "--parallel", 1, "--threads", 1, "--context", scripted_model.CONTEXT


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    scripts = {"L": ["la ", ...], "W": ["wide" * 2000, ...], "S": ["short"]}
    return scripted_model.write_scripted_model(tmp_path_factory.mktemp("reciter"), scripts)


def thread_count(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


def wait_for_arrival(server):
    """Requests that were sent before have been read once two later ones are answered."""
    server.client.models.list()
    server.client.models.list()


def test_200_clients_in_a_small_cache_get_what_each_gets_alone(build, tmp_path):
    model = tiny.write_model(tmp_path, "qwen2")
    bodies = [
        {"prompt": f"{i % 25} mills " * 3, "seed": i % 25, "max_tokens": 30} for i in range(200)
    ]
    with serve(build, model, "--context", 64, "--cache", 128, "--threads", 1) as server:
        alone = [server.ask(body)[1]["choices"] for body in bodies[:25]]
        threads = thread_count(server)
        connections = [server.send(body) for body in bodies]
        assert thread_count(server) == threads
        replies = [json.load(connection.getresponse()) for connection in connections]
    assert [reply["choices"] for reply in replies] == alone * 8


def test_a_full_queue_answers_429_and_the_queued_are_served_later(build, reciter):
    with serve(build, reciter, *ONE_PLACE, "--queue", 10) as server:
        holder = server.complete(**ENDLESS, stream=True)
        waiting = {(c := server.send({"prompt": "S"})).sock: c for _ in range(200)}
        while len(waiting) > 10:
            for ready in select.select(list(waiting), [], [], PATIENCE)[0] or [None]:
                reply = waiting.pop(ready).getresponse()
                assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        with pytest.raises(openai.RateLimitError):
            server.complete("S")
        holder.close()
        assert [c.getresponse().status for c in waiting.values()] == [200] * 10


@pytest.mark.parametrize("stream", [False, True])
def test_clients_that_leave_free_their_places_queued_or_running(build, reciter, stream):
    with serve(build, reciter, *ONE_PLACE, "--queue", 1) as server:
        running = server.send({**ENDLESS, "stream": stream})
        wait_for_arrival(server)
        queued = server.send({**ENDLESS, "stream": stream})
        wait_for_arrival(server)
        assert server.ask({"prompt": "S"})[0] == 429
        queued.close()
        wait_until(lambda: "client lost: 1 prompt tokens (0 cached), 0 sampled" in server.log())
        running.close()
        assert server.complete("S").choices[0].text == "short"


def test_a_client_that_never_reads_loses_its_place_but_one_that_waits_does_not(build, reciter):
    with serve(build, reciter, *ONE_PLACE, "--timeout", 0.3) as server:
        with contextlib.closing(server.send({**ENDLESS, "prompt": "W", "stream": True})):
            wait_for_arrival(server)
            assert server.ask({"prompt": "S"})[0] == 200
            assert "client lost" in server.log()


@pytest.mark.slow
def test_clients_too_far_behind_are_dropped_before_their_time(build, reciter):
    with serve(build, reciter, "--threads", 1, "--timeout", 9999) as server:
        body = {"prompt": "W", "n": 8, "max_tokens": 8000, "stream": True}
        deaf = [server.send(body) for _ in range(2)]
        wait_until(lambda: "client lost" in server.log())
        for connection in deaf:
            connection.close()


def is_closed_despite_a_trickle(connection):
    try:
        connection.sendall(b"a")
        return select.select([connection], [], [], 0)[0] and not connection.recv(1)
    except ConnectionError:
        return True


def test_a_client_that_never_finishes_sending_is_dropped(build, reciter):
    start = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
    with serve(build, reciter, "--timeout", 0.3) as server, server.connect() as silent:
        for rest in b"Slow: ", b"Content-Length: 999999\r\n\r\n":
            with server.connect() as slow:
                slow.sendall(start + rest)
                wait_until(lambda: is_closed_despite_a_trickle(slow))
        assert silent.recv(1) == b""


def test_unfinished_bodies_share_a_budget(build, reciter):
    body = b'{"prompt": "S"}'.ljust(1000)
    with serve(build, reciter, "--max-body", 1000) as server:
        stalled = [server.send(body[1:], headers={"Content-Length": "1000"}) for _ in range(16)]
        wait_until(lambda: server.ask(body)[0] == 429)
        for connection in stalled:
            connection.close()
        wait_until(lambda: server.ask(body)[0] == 200)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_requests_in_progress_with_an_error(build, reciter, number):
    with serve(build, reciter, *ONE_PLACE) as server, server.connect():
        stream, queued = server.complete(**ENDLESS, stream=True), server.send(ENDLESS)
        wait_for_arrival(server)
        server.process.send_signal(number)
        with pytest.raises(openai.APIError, match="stopping"):
            list(stream)
        assert queued.getresponse().status == 503
        assert server.process.wait(PATIENCE) == 0


def test_a_request_with_many_choices_does_not_keep_every_place(build, reciter):
    options = "--parallel", 2, "--threads", 1, "--context", scripted_model.CONTEXT
    with serve(build, reciter, *options) as server:
        holder = server.complete(**ENDLESS, n=2, stream=True)
        greedy = server.send({"prompt": "L", "n": 100, "max_tokens": 200})
        modest = server.send({"prompt": "S"})
        wait_for_arrival(server)
        holder.close()
        assert select.select([greedy.sock, modest.sock], [], [], PATIENCE)[0] == [modest.sock]
        greedy.close()
