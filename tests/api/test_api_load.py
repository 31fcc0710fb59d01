"""Crowds, clients that leave or stall, and the end of the server."""

import contextlib
import json
import random
import select
import signal
import sys
from pathlib import Path

import openai
import pytest
from api.serving import PATIENCE, serve, user, wait_until
from support import scripted_model
from support import tiny_models as tiny

CHAT = "/v1/chat/completions"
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


@contextlib.contextmanager
def paused(server):
    """What is sent meanwhile arrives at once, however fast the server is."""
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


def test_200_clients_in_a_small_cache_get_what_each_gets_alone(build, tmp_path):
    model = tiny.write_model(tmp_path, "qwen2")
    bodies = [{"prompt": [i, *range(20)], "seed": i, "max_tokens": 20} for i in range(200)]
    options = "--context", 64, "--cache", 128, "--threads", 1
    with serve(build, model, *options) as server:
        alone = [server.ask(body)[1] for body in bodies]
        calm = server.stop()
        assert "the cache is full" not in server.log()
    with serve(build, model, *options) as server:
        threads = thread_count(server)
        with paused(server):
            connections = [server.send(body) for body in bodies]
        replies = [json.load(connection.getresponse()) for connection in connections]
        assert thread_count(server) == threads
        crowded = server.stop()
        assert server.log().count("the cache is full") == 1
    assert [reply["choices"] for reply in replies] == [reply["choices"] for reply in alone]
    # No two prompts start alike, so only computing again can add to the count.
    assert calm["computed"] == sum(reply["usage"]["total_tokens"] - 1 for reply in alone)
    assert crowded["computed"] > calm["computed"] and crowded["sampled"] == calm["sampled"]
    assert crowded["evictions"] > calm["evictions"] == 0


@pytest.mark.slow
def test_a_request_that_is_slow_to_read_holds_up_no_other(build, reciter, tmp_path):
    template = tmp_path / "slow.jinja"
    template.write_text("{% for a in messages %}{% for b in messages %}{% endfor %}{% endfor %}S")
    with serve(build, reciter, "--threads", 1, "--chat-template", template) as server:
        slow = server.send({"messages": user("a") * 4000}, CHAT)
        wait_for_arrival(server)
        assert server.ask({"prompt": "S"})[0] == 200
        assert not select.select([slow.sock], [], [], 0)[0]
        assert json.load(slow.getresponse())["choices"][0]["message"]["content"] == "short"


def test_large_requests_are_answered_refused_left_or_stopped_at_any_point(build, reciter):
    draw = random.Random(1)
    with serve(build, reciter, "--threads", 1) as server:
        staying = []
        for _ in range(40):
            n = draw.choice([0, 1])
            connection = server.send({"prompt": "S", "n": n, "metadata": [0] * 10_000})
            if draw.random() < 0.5:
                staying.append((connection, 200 if n else 400))
            else:
                server.ask(None, "/v1/models", "GET")
                connection.close()
        assert all(connection.getresponse().status == status for connection, status in staying)
        last = [server.send({**ENDLESS, "metadata": [0] * 200_000}) for _ in range(4)]
        wait_for_arrival(server)
        server.stop()
        for connection in last:
            connection.close()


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


def test_the_address_as_json(build, reciter):
    with serve(build, reciter, "--json", "--context", 50) as server:
        assert server.announced == {"url": server.url, "model": str(reciter), "context": 50}
        assert server.complete("S").choices[0].text == "short"


@pytest.mark.slow
def test_the_benchmark_counts_answers_and_refusals(headrace, tmp_path):
    script = Path(__file__).parents[2] / "bench" / "serve.py"
    sizes = "--clients=20", "--prompt=8", "--generate=4", "--parallel=2", "--queue=3"
    model = tiny.write_model(tmp_path)
    done = headrace.func(
        sys.executable, script, model, "--headrace", *headrace.args, *sizes, "--json"
    )
    idle, few, crowd = json.loads(done.stdout)
    assert (idle["answered"], few["answered"], few["refused"]) == (0, 4, 0)
    assert crowd["answered"] + crowd["refused"] == 20 and crowd["answered"] >= 5
    assert crowd["tokens_per_s"] > 0 and crowd["peak_megabytes"] > idle["peak_megabytes"] > 0
