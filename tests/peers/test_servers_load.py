"""The tests of `env.agent`, `env.openenv` and `env.mcp` that must wait for seconds."""

import json
import os
import subprocess
import threading

from api.agent_harness import AGENT, check_example, evaluate, held_out
from env.env_harness import eventually, is_alive
from env.mcp.mcp_harness import MOCK, PID, SEEN, Mcp, contents
from support.openenv_mock import Client, Mock, observation


def test_a_thousand_episodes_wait_for_tools_at_once(toy):
    do = "ask('0'); sys.__dict__.setdefault('all', threading.Barrier(1000)).wait()"
    keys = {"rollout.concurrency": 1000, "rollout.max_tokens": 1}
    run = held_out(toy, {"worker": [*AGENT, 1001]}, [{"do": do}] * 1000, keys)
    command = ["prlimit", "--nofile=1024", *run.headrace.args, "eval", run.config, "--base"]
    output = subprocess.check_output([*command, "--json", "--threads=1"], timeout=120)
    assert json.loads(output)["failed"] == 0


def test_episodes_that_wait_for_a_process_do_not_time_out(toy):
    do = "os.mkdir('alone'); time.sleep(0.3); os.rmdir('alone')"
    run = held_out(toy, {"command": AGENT, "processes": 1}, [{"do": do}] * 7, {"env.timeout": 2})
    assert evaluate(run)[0]["failed"] == 0


def test_the_example_that_starts_a_process_an_episode(toy):
    check_example(toy(), "agent")


def test_a_thousand_episodes_keep_to_the_bound_on_connections():
    with Mock(capacity=2000).start() as mock, Client(mock.url, connections=40) as env:
        together, counts = threading.Barrier(40, timeout=30), []

        def step(_):
            if together.wait() == 0:
                held = (os.listdir(f"/proc/{env.process.pid}/{what}") for what in ("fd", "task"))
                counts.append([len(names) for names in held])
            return observation(1, True)

        mock.step = step
        ends, fatal = env.play(1000, 1000)
    assert not fatal and all(end.get("done") for end in ends.values())
    assert mock.peak == 40
    assert all(descriptors < 60 and threads < 5 for descriptors, threads in counts)


def test_a_reset_that_always_hangs_up_holds_up_no_other():
    with Mock().start() as mock, Client(mock.url) as env:
        mock.reset = lambda data: observation(text="go") if data["seed"] else None
        ends, _ = env.play(2, 2)
    assert "did not answer the reset" in ends[0]["failed"] and ends[1]["done"]


def test_a_closed_episode_and_a_timeout_cancel_their_calls_and_only_a_hang_costs_the_process():
    with Mcp(MOCK, timeout=1) as env:
        for id in range(4):
            env.begin(id)
        pid = env.use(0, "run", code=PID)
        env.send(1, ("run", {"code": "reply = None"}))
        env.call("close", id=1)
        failure = env.say(2, ("run", {"code": "reply = None"}))["failed"]
        assert "mcp_mock.py did not answer a call of run within 1 s (env.timeout)" in failure
        seen = json.loads(env.use(0, "run", code=SEEN))
        dropped = [m["id"] for m in seen if "reply = None" in str(m)]
        assert [m["params"]["requestId"] for m in seen if "cancel" in m["method"]] == dropped

        # It ends with its input, which spares the test a second of grace.
        assert "failed" in env.say(3, ("run", {"code": "sys.stdin.read(); sys.exit()"}))
        eventually(lambda: not is_alive(pid), env.idle)
        assert env.use(0, "run", code=PID) != pid
    assert env.log.count("hangs; the next call starts it again") == 1


def test_time_behind_other_calls_does_not_count():
    with Mcp(MOCK, timeout=0.8) as env:
        replies = env.crowd(20, lambda id: ("run", {"code": "time.sleep(0.05)"}))
    assert [contents(reply) for reply in replies.values()] == [["ran"]] * 20
