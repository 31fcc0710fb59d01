"""The fault drill: every fault for each task, and what it leaves behind."""

import contextlib
import os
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
