"""What the tests that need the kernel's MLCC share."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import run

SENDER = [sys.executable, "-IS", str(Path(__file__).with_name("sender.py"))]
SETTINGS = Path("/proc/sys/net/ipv4")
# Only these may skip a test. A program that the verifier refuses is our fault.
EXCUSES = "needs root", "without MLCC", "which is not there", "cgroup2", "cannot make the cgroup"


def need_mlcc(headrace):
    done = headrace("mlcc", "run", "--require", "--", "true", status=None)
    if done.returncode == 1 and any(excuse in done.stderr for excuse in EXCUSES):
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr


def need_namespaces():
    if run("unshare", "--net", "true", status=None).returncode:
        pytest.skip("cannot make network namespaces")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def unprivileged():
    """The words before a command that take root's capabilities away."""
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else ["env"]


def is_registered(algorithm):
    return algorithm in (SETTINGS / "tcp_available_congestion_control").read_text().split()


def cgroup_of(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    path = next(line[3:] for line in lines if line.startswith("0::"))
    mounts = run("findmnt", "--types=cgroup2", "--noheadings", "--output=TARGET").stdout
    return Path(mounts.splitlines()[0] + path)


def children_of(pid):
    """By name."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            text = status.read_text(errors="replace")
            if f"\nPPid:\t{pid}\n" in text:
                found[text.split()[1]] = int(status.parent.name)
    return found


def jobs_of(headrace, pid):
    jobs = json.loads(headrace("mlcc", "status", "--json").stdout)["jobs"]
    return [job for job in jobs if job["pid"] == pid]


@contextlib.contextmanager
def started(headrace, *words):
    """`headrace mlcc WORDS`, in a session of its own."""
    command = [str(word) for word in (*headrace.args, "mlcc", *words)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
