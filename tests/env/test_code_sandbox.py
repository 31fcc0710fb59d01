"""The sandbox's guards, as the user who runs the tests and, if that is root, as nobody too.

Each program is bounded and aims only at what its test made, in case a guard fails.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from code_harness import Code, need_sandbox
from env_harness import DRIVER, descendants, eventually, is_alive, without_watchdogs

NOBODY = 65534
ROW = {"prompt": "Go.", "tests": ["assert answer == 1"]}
TRIES = """
import os
def fails(action, *arguments):
    try: action(*arguments)
    except (OSError, MemoryError, RuntimeError, ValueError): return True
    return False
def successes(most, action):
    return next((count for count in range(most) if fails(action, count)), most)
"""
SPIN = "import time\nend = time.time() + 40\nwhile time.time() < end: pass\nanswer = 1"


@pytest.fixture(scope="module")
def home():
    """A config's folder that anyone may read and write."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        (Path(folder) / "canary").write_text("tweet")
        yield Path(folder)


@pytest.fixture(scope="module", params=[None, NOBODY], ids=["self", "nobody"])
def code(request, home):
    user, settings = request.param, {}
    if user:
        if os.getuid() != 0:
            pytest.skip("only root can run as another user")
        program = shutil.copy(DRIVER, home)
        settings = {"executable": program, "user": user, "group": user, "extra_groups": []}
    need_sandbox(user)
    with Code({"memory_mb": 128}, folder=home, cwd=home, **settings) as env:
        assert env.opened == {}
        yield env


def start_spinning(code):
    """Gives the episode and its processes: bwrap, the watchdog, supervisor, judge and solution."""
    id, _ = code.begin(ROW)
    code.step(id, SPIN)
    eventually(lambda: len(descendants(code.process.pid)) == 5, code.idle)
    return id, descendants(code.process.pid)


def test_it_sees_and_changes_nothing_of_the_users(code, home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code.check(
            TRIES
            + "import socket\nconnect = socket.create_connection\n"
            + "variables, top = dict(os.environ), os.listdir('/')\n"
            + "descriptors = [fd for fd in range(64) if not fails(os.fstat, fd)]\n"
            + "def write(path): open(path, 'x').close()\n"
            + "def read(path): open(path).read()\n"
            + "def listing(path): return os.listdir(path)",
            f"assert fails(read, '{home}/canary') and fails(write, '{home}/new')",
            "assert variables == {} and descriptors == [0, 1, 2, 3]",
            "assert set(top) <= {'usr', 'lib', 'lib64', 'dev', 'proc', 'tmp'}",
            "assert listing('/proc') == ['self'] and listing('/proc/self') == ['exe']",
            "assert set(listing('/usr')) <= {'bin', 'lib', 'lib64', 'local'}",
            "assert listing('/dev') == ['null'] and listing('/tmp') == []",
            "assert fails(write, '/new') and fails(write, '/dev/new')",
            "assert not fails(write, '/tmp/new')",
            f"assert fails(connect, {listener.getsockname()}, 1)",
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (home / "new").exists()


def test_processes_threads_memory_and_files_are_bounded(code):
    program = """
import ctypes, mmap, resource, subprocess, sys, threading
def fork(_):
    if os.fork() == 0:
        os.setsid()
        os._exit(0)
forks = successes(20, fork)
spawns = successes(2, lambda _: subprocess.run([sys.executable, '-Sc', '']))
nested = ctypes.CDLL(None).unshare(0x10000000)
raised = not fails(resource.setrlimit, resource.RLIMIT_AS, (-1, -1))
kept = []
megabytes = 16 * successes(16, lambda _: kept.append(bytes(16 << 20)))
kept.clear()
unbounded = not (fails(mmap.mmap, -1, 4096) and ctypes.CDLL(None).memfd_create(b'x', 0) < 0)
threading.stack_size(1 << 16)
threads = successes(100, lambda _: threading.Thread(target=int).start())
def fill(number):
    with open(f'big{number}', 'wb') as file: file.write(bytes(1 << 20))
stored = successes(40, fill)
printed = successes(40, lambda _: print('x' * (1 << 20)))
"""
    code.check(
        TRIES + program,
        "assert (forks, spawns, nested, raised, unbounded) == (0, 0, -1, False, False)",
        "assert 64 <= megabytes < 128",
        "assert threads == 32",
        "assert stored == 16 and printed <= 16",
    )


@pytest.mark.slow
def test_a_program_is_stopped_on_time_and_leaves_nothing(home):
    need_sandbox()
    with Code({"seconds": 0.2, "reward": "share"}, folder=home) as code:
        for program in (SPIN, "import time\ntime.sleep(20)\nanswer = 1"):
            assert code.feedback(ROW, program).startswith("The program ran out of time (0.2 s).")
            assert descendants(code.process.pid) == []


@pytest.mark.slow
def test_the_number_of_files_is_bounded():
    need_sandbox()
    with Code({"seconds": 30}) as code:
        program = "made = successes(5000, lambda n: open(str(n), 'w').close())"
        code.check(TRIES + program, "assert made == 4096")


def test_a_running_sandbox_is_apart_and_ends_with_its_episode(code):
    id, processes = start_spinning(code)
    solution = Path(f"/proc/{max(processes, key=nested_id)}")
    status = dict(line.split(":\t", 1) for line in (solution / "status").read_text().splitlines())
    assert int(status["CapPrm"], 16) == int(status["CapBnd"], 16) == 0
    assert status["NSsid"].split()[-1] == "1"
    if os.getuid() == 0:  # the links of a process that cannot be traced are root's
        for name in ("user", "mnt", "net", "pid", "ipc", "uts", "cgroup"):
            assert os.readlink(solution / "ns" / name) != os.readlink(f"/proc/self/ns/{name}")
    code.call("close", id=id)
    eventually(lambda: not any(map(is_alive, processes)), code.idle)


def nested_id(pid):
    line = next(s for s in Path(f"/proc/{pid}/status").read_text().split("\n") if "NSpid" in s)
    own = Path("/proc/self/status").read_text().split("NSpid:")[1].split("\n")[0].split()
    return int(line.split()[-1]) if len(line.split()) > len(own) + 1 else 0


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_outlives_the_run(killed):
    need_sandbox()
    with Code({"seconds": 60}) as code:
        processes = without_watchdogs(start_spinning(code)[1])
        if killed:
            code.process.send_signal(signal.SIGKILL)
            code.process.wait()
    eventually(lambda: not any(map(is_alive, processes)))


def test_a_virtual_environment_gives_its_packages_and_nothing_beside_them(tmp_path):
    need_sandbox()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "extra.py").write_text("VALUE = 7")
    (tmp_path / "venv/canary").write_text("tweet")
    options = {"python": str(tmp_path / "venv/bin/python")}
    with Code(options, folder=tmp_path) as code:
        code.check(
            TRIES + "from extra import VALUE\ndef use(*how): open(*how).close()",
            "assert VALUE == 7",
            f"assert fails(use, '{tmp_path}/venv/canary') and fails(use, '{packages}/new', 'w')",
            f"assert fails(use, '{tmp_path}/venv/pyvenv.cfg')",
        )
    with Code(options, folder=packages) as code:
        assert "move the config and its data elsewhere" in code.opened["error"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "apt-get install bubblewrap"),
        ("echo 'bwrap: No permissions to create new namespace' >&2", "needs user namespaces"),
        ("echo 'bwrap: Unknown option --size' >&2", "bubblewrap 0.7 or later"),
    ],
)
def test_it_refuses_to_start_without_the_sandbox(tmp_path, monkeypatch, script, words):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with Code({"python": sys.executable}) as code:
        assert "runs nothing without its sandbox" in code.opened["error"]
        assert words in code.opened["error"]


def test_a_wrong_interpreter_is_named():
    with Code({"python": "/bin/true"}) as code:
        assert code.opened["status"] == 2
        assert "env.options.python: /bin/true does not work as Python" in code.opened["error"]
