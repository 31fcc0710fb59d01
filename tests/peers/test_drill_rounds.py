"""The fault drill: every fault for each task, and what it leaves behind."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.drills import drill, drill_command

# isort: split
from drill_faults import FAULTS
from drill_fleet import TASKS
from drill_hosts import why_no_namespaces


@pytest.mark.parametrize("task", TASKS)
def test_a_fleet_survives_every_fault(build, task):
    drill(build, FAULTS, f"--tasks={task}", "--seed=2")


def test_the_drill_works_without_namespaces(build):
    drill(build, FAULTS, "--tasks=agent", "--loopback")


def test_the_drill_fails_a_store_that_rolls_back_a_step_too_few(build, tmp_path):
    """The store's scripts are text in the binary, so a copy can be given a bug."""
    binary = Path(shutil.copy(build / "headrace", tmp_path))
    sound, broken = b"(checkpoint_step, run[STEP]) + 1)", b"(checkpoint_step, run[STEP]) + 2)"
    assert sound in binary.read_bytes()
    binary.write_bytes(binary.read_bytes().replace(sound, broken))
    command = drill_command(tmp_path, "--loopback", "--faults=1", "--kinds=damage-checkpoint")
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "the weights hold it from" in done.stderr, done.stderr


def processes_in(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * (os.fsencode(folder) in path.read_bytes())
    return found


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_drill_leaves_no_host_or_process(build, tmp_path, ending):
    if reason := why_no_namespaces():
        pytest.skip(reason)
    command, env = drill_command(build), os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("fault 1,") for line in process.stderr)
            assert len(processes_in(tmp_path)) > 5
            assert str(tmp_path) not in Path("/proc/mounts").read_text()
            assert "actor-1" not in Path("/proc/net/dev").read_text()
        finally:
            process.send_signal(ending)
        process.communicate(timeout=60)
    deadline = time.monotonic() + 60
    while processes_in(tmp_path):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert ending == signal.SIGKILL or not list(tmp_path.iterdir())
