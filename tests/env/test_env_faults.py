"""A faulty program fails only its own episodes, unless it always fails."""

import random
import time

import pytest
from env_harness import Env, eventually, is_alive, shell

ERROR = "reply = {'error': 'no luck'}"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("reply['reward'] = float('nan')", "NaN"),
        ("reply['reward'] = float('-inf')", "finite"),
        ("reply['messages'] = 'hi'", '"messages" must be a list, but is "hi"'),
        ("""print('{"id": 1, "reward": '); reply = None""", "not valid JSON"),
        ("reply['messages'] = [{'role': 'user', 'content': 'x' * 17_000_000}]", "16 MiB"),
    ],
)
def test_a_bad_reply_fails_one_episode_and_restarts_the_program(code, reason):
    with Env() as env:
        old = env.start(1)
        env.start(2)
        assert reason in env.ask(1, code)["failed"]
        assert env.start(3) != old
        assert env.evaluate(2, "os.getpid()") == old
        assert env.ask(2)["reward"] == 1
        eventually(lambda: not is_alive(old), env.idle)
    assert "episode 1 failed" in env.log


def test_a_reported_error_keeps_the_process_and_the_end_of_a_long_text():
    with Env() as env:
        pid = env.start(1)
        assert env.ask(1, "reply = {'error': 'é' * 5000 + ' cause'}")["failed"].endswith("é cause")
        assert env.start(2) == pid


def test_a_second_answer_fails_the_episode():
    with Env() as env:
        env.start(1)
        env.reset(2, """print('{"id":1,"reward":5,"done":true}')""")
        assert "twice" in env.poll()["failed"]
        assert "messages" in env.poll()


def test_a_timeout_drains_the_process():
    with Env(timeout=2) as env:
        old = env.start(1)
        env.start(2)
        assert "no reply to a step within 2 s" in env.ask(1, "reply = None")["failed"]
        assert env.start(3) != old
        late_reply = """print('{"id":1,"reward":5,"done":true}')"""
        assert env.ask(2, late_reply)["reward"] == 1
        eventually(lambda: not is_alive(old), env.idle)
        assert env.ask(3)["reward"] == 1


def test_a_process_that_is_stuck_for_good_is_killed():
    stuck = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.pause()"
    with Env(timeout=1.5) as env:
        old = env.start(1)
        assert "no reply" in env.ask(1, stuck)["failed"]
        env.start(2)
        eventually(lambda: not is_alive(old), env.idle)


def test_waiting_behind_older_requests_is_no_timeout():
    with Env(timeout=1.5) as env:
        for id in range(10):
            env.reset(id, "import time; time.sleep(0.2)")
        assert all("messages" in env.poll() for _ in range(10))


def test_answers_to_newer_requests_do_not_hide_a_hang():
    with Env(timeout=1) as env:
        env.start(1)
        env.reset(2, "reply = None")

        def hang_is_reported():
            env.step(1, "reply = {'done': False}")
            return env.poll()["id"] == 2

        eventually(hang_is_reported)


def test_a_pause_of_ours_is_no_timeout():
    with Env(timeout=1.5) as env:
        env.start(1)
        env.step(1, "#" * 500_000)
        time.sleep(1.6)
        assert env.poll()["reward"] == 1


@pytest.mark.parametrize(
    ("script", "hint"),
    [
        ("cat >/dev/null", "flush=True"),
        ("exec <&-; sleep 60", "written nothing"),
        ("read l; printf '{\"id\":1}'; cat >/dev/null", "must end with a newline"),
        ("read l; echo \"{'id': 1}\"; cat >/dev/null", "was: {'id': 1}"),
        ("exec yes garbage", "line"),
        ("exec cat /dev/zero", "middle of a line"),
    ],
)
def test_a_timeout_says_what_may_be_wrong(script, hint):
    with Env(shell(script), timeout=0.7) as env:
        env.reset(1)
        assert hint in env.poll()["failed"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("os._exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("os.system('sleep 60 &'); os._exit(0)", "exited with status 0"),
        ("os.close(1); reply = None", "closed its standard output"),
    ],
)
def test_a_crash_fails_the_episodes_of_that_process(code, reason):
    with Env() as env:
        old = env.start(1)
        env.start(2)
        env.step(1, code)
        first = env.poll()
        other = 3 - first["id"]
        second = env.ask(other)  # this step is dropped, and the failure answers it
        assert reason in first["failed"] and reason in second["failed"]
        assert env.start(3) != old
        assert env.ask(3)["reward"] == 1


def test_writing_to_a_dead_program_raises_no_sigpipe():
    with Env() as env:
        pid = env.start(1)
        env.start(2)
        env.step(1, "os._exit(1)")
        eventually(lambda: not is_alive(pid))
        env.step(2, "#" * 500_000)
        env.reset(3)
        replies = {reply["id"]: reply for reply in (env.poll() for _ in range(3))}
    assert "failed" in replies[1] and "failed" in replies[2] and "messages" in replies[3]


def test_one_crash_with_200_episodes_in_flight_does_not_end_the_run():
    with Env() as env:
        ends, error = env.play(400, 200, on_step=lambda id: "os._exit(1)" * (id == 0))
    assert error is None
    assert [id for id in sorted(ends) if "failed" in ends[id]] == list(range(200))
    assert env.log.count("\n") < 50


@pytest.mark.parametrize("width", [1, 200])
def test_failing_half_of_the_time_does_not_end_the_run(width):
    draw = random.Random(width)
    unlucky = {id for id in range(600) if draw.random() < 0.5}
    with Env() as env:
        ends, error = env.play(600, width, on_reset=lambda id: ERROR * (id in unlucky))
    assert error is None
    assert {id for id in ends if "failed" in ends[id]} == unlucky


def test_a_process_that_went_bad_is_replaced():
    spoil = "spoiled = globals().get('spoiled') or id == 5\nif spoiled: " + ERROR
    with Env() as env:
        ends, error = env.play(100, 4, on_step=lambda id: spoil)
    assert error is None and ends[99]["reward"] == 1


ANSWER_RESETS = """
echo cannot reach the database >&2
while IFS=:, read -r key id rest; do
  case $rest in
    '"op":"reset"'*) echo '{"id":'$id',"messages":[{"role":"user"}]}';;
    '"op":"step"'*) %s;;
  esac
done"""


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("seq 5000 >&2; printf 'cannot reach the database' >&2; exit 4", "status 4"),
        (ANSWER_RESETS % "exit 5", "status 5"),
        (ANSWER_RESETS % """echo '{"id":'$id',"error":"no luck"}'""", "no luck"),
        (ANSWER_RESETS % """echo '{"id":'$id',"reward":NaN}'""", "NaN"),
    ],
    ids=["start", "crash", "error", "nan"],
)
def test_always_failing_ends_the_run_with_the_error_output(script, reason, width):
    with Env(shell(script)) as env:
        _, error = env.play(5000, width)
        assert "always fails" in env.poll()["error"]
    assert reason in error and error.endswith("\ncannot reach the database")


def test_always_hanging_ends_the_run_after_a_few_timeouts():
    with Env(shell("cat >/dev/null"), timeout=0.2) as env:
        _, error = env.play(50, 8)
    assert "always fails" in error and "nothing to standard error" in error
