"""The soak's verdict, on made-up samples and on a process that does leak."""

import collections
import os
import random
import subprocess
import sys

import pytest
import support.drills  # noqa: F401  (puts bench/ on the path)

# isort: split
import soak
import soak_tools
from soak_usage import ALLOWED, descendants, take_sample, trends


def samples(leaking=None):
    """Everything rises while the run warms up, wobbles, and has spikes as at an evaluation."""
    draw = random.Random(1)
    return [
        {
            name: room * (min(i, 90) + draw.random() + 50 * (draw.random() < 0.1))
            + (name == leaking) * room * i / 60
            for name, room in ALLOWED.items()
        }
        for i in range(300)
    ]


def result(**changes):
    faults = [f"{kind}: {fault}" for kind, each in soak_tools.CHANCES.items() for fault in each]
    return {
        "status": {"eval": {"done": 3}, "trimmed": 8},
        "faults": collections.Counter(faults),
        "left_running": 0,
        "trends": trends(samples()),
    } | changes


@pytest.mark.parametrize("name", ALLOWED)
def test_only_steady_growth_fails(name):
    assert soak.complaints(result()) == []
    assert soak.complaints(result(trends=trends(samples(name)))) == [f"{name} grows"]


def test_an_easy_run_or_a_survivor_fails():
    assert "'program: crash' never happened" in soak.complaints(
        result(faults=collections.Counter())
    )
    assert len(soak.complaints(result(status={"eval": {"done": 0}, "trimmed": 0}))) == 2
    assert soak.complaints(result(left_running=2)) == ["2 processes outlived the run"]


LEAKER = """
import mmap, os, sys, threading
print(flush=True), input()
kept = [b"x" * 2**23, [os.pipe() for _ in range(3)], [mmap.mmap(-1, 1) for _ in range(5)]]
threading.Thread(target=threading.Event().wait, daemon=True).start()
open("file", "wb").write(kept[0])
if os.fork() == 0:
    os._exit(0)
print(flush=True), sys.stdin.read()
"""


def test_a_sample_sees_each_kind_of_leak(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-IS", "-c", LEAKER], cwd=tmp_path, **pipes) as leaker:

        def sample():
            leaker.stdout.readline()
            assert leaker.pid in descendants(os.getpid())
            return take_sample(leaker.pid, [leaker.pid, *descendants(leaker.pid)], tmp_path)

        before = sample()
        leaker.stdin.write(b"\n")
        after = sample()
    assert [name for name in ALLOWED if after[name] <= before[name]] == []
