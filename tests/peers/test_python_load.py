"""The tests of `env.python` that must wait for seconds."""

import os
import signal

import pytest
from env.env_harness import Env, descendants, eventually, shell
from env.python_harness import SECTION, TOOLS, PythonEnv, calling


def test_a_method_that_cannot_be_interrupted_costs_its_episode(tmp_path):
    with PythonEnv(tmp_path, TOOLS, {"rewards": "reward", "environment": "Box"}, 1) as env:
        stuck, other = env.begin(2)
        env.say(stuck, calling("act", code="os.system('exec sleep 1000')"))
        env.say(other, "done")
        lost, scored = env.gather([stuck, other])
    assert "instance went with it" in lost["failed"] and scored["reward"] == 1


@pytest.mark.parametrize(("name", "extra"), [("wait", {}), ("act", {"environment": "AsyncBox"})])
def test_a_thousand_async_calls_wait_in_a_few_processes(tmp_path, name, extra):
    with PythonEnv(tmp_path, TOOLS, SECTION | extra) as env:
        ids = env.begin(1000)
        for id in ids:
            env.say(id, calling(name, code="gate()"))
        arrived = tmp_path / "arrived"
        eventually(lambda: arrived.exists() and arrived.stat().st_size == 1000, env.idle)
        assert len(descendants(env.process.pid)) < 20
        (tmp_path / "open").touch()
        assert all(reply["messages"][0]["content"].isdigit() for reply in env.gather(ids))


def test_a_thousand_sync_calls_queue_for_a_bounded_pool(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION, timeout=3) as env:
        ids = env.begin(1000)
        for id in ids:
            env.say(id, calling("run", code="time.sleep(1) or os.getpid()"))
        # The last ones wait for longer than the program kind would, were it not for keep-alives.
        assert len({int(reply["messages"][0]["content"]) for reply in env.gather(ids)}) <= 64


def test_a_reply_is_held_for_as_long_as_its_group_plays(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION, timeout=1) as env:
        early, late = env.begin(2)
        env.say(early, "done")
        assert env.call("poll", wait=13) == {}
        env.say(late, "done")
        assert [reply["reward"] for reply in env.gather([early, late])] == [1, 1]


def test_a_group_is_scored_without_members_that_never_come(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION, timeout=1) as env:
        assert [reply["reward"] for reply in env.score("a", "b", size=4)] == [1, 1]


def test_a_loop_that_is_blocked_for_good_costs_only_the_call_to_blame(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION, timeout=1) as env:
        innocent, guilty = env.begin(2)
        env.say(innocent, calling("wait", code="gate()"))
        eventually((tmp_path / "arrived").exists)
        env.say(guilty, calling("wait", code="os.system('touch open; exec sleep 1000')"))
        fine, late = (reply["messages"][0]["content"] for reply in env.gather([innocent, guilty]))
    assert fine.isdigit() and "took longer" in late


@pytest.mark.parametrize("victim", ["os.getppid()", "host"])
def test_a_lost_host_or_zygote_is_replaced(tmp_path, victim):
    with PythonEnv(tmp_path, TOOLS, SECTION) as env:
        (id,) = env.begin()
        pid = (
            descendants(env.process.pid)[0] if victim == "host" else env.use(id, "run", code=victim)
        )
        os.kill(int(pid), signal.SIGKILL)
        assert "failed" in env.poll()
        assert env.score("done")[0]["reward"] == 1


def test_any_program_may_ask_for_more_time():
    script = """read request; for i in $(seq 12); do echo '{"id":1,"wait":true}'; sleep 0.1; done
        echo '{"id":1,"wait":true,"messages":[{"role":"user"}]}'; cat > /dev/null"""
    with Env(shell(script), timeout=1) as env:
        env.reset(1)
        assert env.poll()["messages"] == [{"role": "user"}]
    assert "wait" not in env.log
