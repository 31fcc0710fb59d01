"""How a program is found and started, and that nothing of it outlives us."""

import os
import signal

import pytest
from env_harness import Env, eventually, is_alive, shell

STUBBORN = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
helper = subprocess.Popen(['sleep', '60'])
reply['messages'][0]['content'] = [os.getpid(), helper.pid]"""
ANSWER = """read line; echo '{"id":1,"messages":[{"role":"user","content":"'$1'"}]}'; read line"""


def write_script(path, text, mode=0o755):
    path.write_bytes(text.encode())
    path.chmod(mode)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([], "empty"),
        (["no-such-program"], "no program 'no-such-program' on PATH"),
        (["python3 env.py"], "as a list"),
        (["./missing.sh"], "missing.sh"),
        (["./plain.py"], "[python3, ./plain.py]"),
        (["good.sh"], "write ./good.sh"),
        (["./bare.sh"], "#!/bin/sh"),
        (["./windows.sh"], "Windows line ends"),
    ],
)
def test_a_command_that_cannot_start_is_refused(tmp_path, command, words):
    write_script(tmp_path / "plain.py", "pass\n", 0o644)
    write_script(tmp_path / "good.sh", "#!/bin/sh\n")
    write_script(tmp_path / "bare.sh", "true\n")
    write_script(tmp_path / "windows.sh", "#!/bin/sh\r\n")
    with Env(command, folder=tmp_path) as env:
        assert env.opened["status"] == 2
        assert env.opened["error"].startswith("env.command: ") and words in env.opened["error"]


def test_the_command_is_relative_to_its_folder_and_no_shell_reads_it(tmp_path):
    write_script(tmp_path / "my env.sh", "#!/bin/sh\n" + ANSWER)
    with Env(["./my env.sh", "$HOME;x"], folder=tmp_path) as env:
        assert env.start(1) == "$HOME;x"


def test_a_program_that_disappears_ends_the_run(tmp_path):
    write_script(tmp_path / "env.sh", "#!/bin/sh\nrm env.sh\n")
    with Env(["./env.sh"], folder=tmp_path) as env:
        _, error = env.play(100, 1)
    assert "cannot start" in error and "env.sh" in error


def test_the_child_has_its_own_group_and_none_of_our_descriptors():
    with Env() as env:
        pid = env.start(1)
        assert os.getpgid(pid) == pid
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]


def test_signals_that_we_ignore_or_block_work_in_the_child():
    def deafen():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    with Env(preexec_fn=deafen) as env:
        env.reset(1, f"os.kill(os.getpid(), {signal.SIGUSR1.value})")
        assert f"signal {signal.SIGUSR1.value}" in env.poll()["failed"]


def test_a_crash_is_noticed_when_sigchld_is_ignored():
    with Env(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)) as env:
        env.start(1)
        assert "exited" in env.ask(1, "os._exit(1)")["failed"]
        env.start(2)


def test_restarts_leave_no_descriptors_or_zombies():
    with Env() as env:
        env.start(0)
        pid = env.process.pid

        def holdings():
            with open(f"/proc/{pid}/task/{pid}/children") as children:
                return len(os.listdir(f"/proc/{pid}/fd")), len(children.read().split())

        before = holdings()
        for id in range(5):
            env.ask(id, "os._exit(1)")
            env.start(id + 1)
        eventually(lambda: holdings() == before, env.idle)


def test_close_lets_the_program_clean_up(tmp_path):
    with Env(shell("cat >requests; touch cleaned"), folder=tmp_path) as env:
        env.reset(1)
    assert (tmp_path / "requests").read_text().endswith('{"id":1,"op":"close"}\n')
    assert (tmp_path / "cleaned").exists()


@pytest.mark.parametrize("ending", ["close", "kill -9"])
def test_nothing_outlives_us(ending):
    with Env() as env:
        pids = env.start(1, STUBBORN)
        env.step(1, "signal.pause()")
        assert all(map(is_alive, pids))
        if ending == "kill -9":
            env.process.kill()
            env.process.wait()
    eventually(lambda: not any(map(is_alive, pids)))


def test_a_crash_takes_the_descendants_along():
    with Env() as env:
        _, helper = env.start(1, STUBBORN)
        env.ask(1, "os._exit(1)")
        eventually(lambda: not is_alive(helper))
