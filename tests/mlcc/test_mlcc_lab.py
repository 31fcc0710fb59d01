"""`mlcc lab` at a small size. bench/mlcc_lab.py has its figures."""

import json
import re
import signal

import pytest
from conftest import run
from support.runs import wait_until

from mlcc import kernel_cases as kernel

SMALL = "mlcc", "lab", "--period=30", "--iterations=6", "--rate=50"


@pytest.fixture(autouse=True)
def leaves_the_machine_as_it_was(headrace):
    kernel.need_mlcc(headrace)
    kernel.need_namespaces()

    def state():
        names = "tcp_congestion_control", "tcp_no_metrics_save", "ip_forward"
        links = run("ip", "-brief", "link").stdout, run("ip", "netns", "list").stdout
        return links, [(kernel.SETTINGS / name).read_text() for name in names]

    before = state()
    yield
    assert state() == before


def test_it_prints_a_table_and_who_sends_when(headrace):
    text = headrace(*SMALL, "--jobs=3", "--algorithms=reno,mlcc-reno,mlcc-cubic").stdout
    rows = re.findall(r"^(\S+)(?: +[\d.]+){4} +(?:\d+|never)$", text, re.MULTILINE)
    assert rows == ["alone", "reno", "mlcc-reno", "mlcc-cubic"] and "at most 1.60x" in text
    pictures = re.findall(r"^  ([A-C]) [#.]*#[#.]*   [#.]+$", text, re.MULTILINE)
    assert pictures == [*"ABC"] * 3


def test_the_bottleneck_limits_and_drops(headrace):
    options = "--period=30,60", "--duty=0.6", "--queue=8", "--bulk", "--late=50", "--straggle=0.5"
    result = json.loads(headrace(*SMALL, *options, "--algorithms=cubic", "--json").stdout)
    alone, shared = result["algorithms"].values()
    assert alone["mean_ms"] > 24 and alone["bulk_mbps"] is None
    assert shared["drops_per_iteration"] > 0 and 0 < shared["bulk_mbps"] < 55


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_removes_everything_when_interrupted(headrace, number):
    words = "lab", "--iterations=100", "--algorithms=mlcc-reno"
    with kernel.started(headrace, *words, "--period=10,500") as lab:
        wait_until(lambda: len(kernel.jobs_of(headrace, lab.pid)) == 2, lab)
        names = [job["algorithm"] for job in kernel.jobs_of(headrace, lab.pid)]
        lab.send_signal(number)
        assert lab.wait(20) == (1 if number == signal.SIGINT else -number)
    kernel.eventually(lambda: not any(map(kernel.is_registered, names)))
