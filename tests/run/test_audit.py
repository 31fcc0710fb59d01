"""`audit` as a whole. A busy machine only lengthens a time, so times have lower bounds alone."""

import json
import os
import re
import signal
import subprocess

import pytest
from support.runs import wait_until


def audit(run, *args, **options):
    scratch = run.home / "scratch"
    scratch.mkdir(exist_ok=True)
    command = "audit", run.config, "--threads=1", "--seconds=0", *args
    done = run.headrace(*command, env={"TMPDIR": scratch}, **options)
    assert not list(scratch.iterdir())
    return done


def report(run, *args):
    return json.loads(audit(run, "--json", *args).stdout)


def test_the_tail_is_waited_for_and_priced(toy):
    rows = [{"delay": 0.01}, {"delay": 0.4}, {"reward": 1}, {"reward": 1}]
    run = toy({"learn.steps": 20, "rollout.concurrency": 16}, env={"turns": 1}, rows=rows)
    found = report(run, "--learner-price=3", "--actor-price=0.5", "learn.batch=4")
    assert not run.folder.exists()
    env = found["environment"]
    assert env["reply_s"] is None and env["at_once"] == 16
    assert env["group_s"]["max"] >= env["last_reply_s"]["max"] >= 0.4
    assert 0.3 <= found["actor"]["signal_share"] <= 0.7
    assert found["advice"]["concurrency"] % 4 == 0
    assert found["predicted"]["configured"]["max_staleness"] == 8
    assert found["predicted"]["synchronous"]["hours"] > 20 * 0.2 / 3600
    for outlook in found["predicted"].values():
        assert outlook["steps"] == 20
        price = 3 + 0.5 * outlook["actors"]
        assert outlook["cost"] == pytest.approx(outlook["hours"] * price, rel=1e-5)
        assert 0 < outlook["idle_cost"] < outlook["cost"]


def test_a_run_is_left_alone_and_needs_the_memory_that_was_told(toy):
    def files():
        return {path: path.stat().st_mtime_ns for path in run.folder.rglob("*")}

    run = toy({"learn.steps": 1, "rollout.concurrency": 8, "rollout.cache_tokens": 200000})
    planned = re.search(r"([\d.]+) GiB of memory planned", run.train("--threads=1"))[1]
    before, text = files(), audit(run).stdout
    assert files() == before
    assert float(planned) > 0 and re.search(rf"^Memory +{planned} GiB", text, re.M)
    assert re.search(r"^Advice +learn.max_staleness=\d+", text, re.M)
    assert "nan" not in text and "cost" not in text and "Warning" not in text


def test_an_environment_that_serves_one_at_a_time_is_noticed(toy):
    run = toy({"learn.steps": 10}, env={"turns": 1, "delay": 0.02, "serial": True})
    env = report(run)["environment"]
    assert env["queues"] and env["at_once"] == 64
    assert env["requests_per_s"] < 2.2 / 0.02  # every other request is a reset


def test_failed_episodes_are_counted(toy):
    run = toy({"learn.batch": 1}, env={"prompt": "x" * 100})
    assert "nothing to measure" in audit(run, status=1).stderr
    rows = [{}, {"fault": "error"}]
    run = toy({"learn.steps": 10, "rollout.concurrency": 8}, rows=rows)
    assert 0.3 < report(run)["environment"]["failed_share"] < 0.7


def test_a_task_without_signal_gets_a_warning(toy):
    run = toy({"learn.batch": 1, "rollout.concurrency": 8}, env={"reward": 1})
    assert "would learn nothing" in audit(run).stdout


@pytest.mark.slow  # sanitized steps would hide the delay
def test_steps_that_are_short_beside_the_tools_get_a_warning(toy):
    settings = {"learn.steps": 100, "learn.batch": 1, "rollout.concurrency": 512}
    run = toy(settings, env={"turns": 1}, rows=[{"delay": 4}])
    assert re.search(r"^Warning .* by about \d+ steps.*learn.batch", audit(run).stdout, re.M)


def test_a_supervised_task_has_rates_hours_and_memory(toy):
    keys = {"task": "pretrain", "env.command": None, "learn.steps": None, "learn.epochs": 3}
    keys |= {"rollout.group_size": None, "rollout.max_tokens": None}
    run = toy(keys, rows=[{"text": f"row number {n}"} for n in range(10)])
    found = report(run)
    assert found["environment"] is None and found["advice"]["concurrency"] is None
    assert found["learner"]["tokens_per_s"] > 0 and found["memory"]["learner_bytes"] > 0
    configured = found["predicted"]["configured"]
    assert configured["steps"] == 15 and configured["stale_share"] == 0
    assert configured["hours"] * 3600 > 15 * found["learner"]["step_s"] / 2
    assert not re.search("staleness|sampled", audit(run).stdout)


def test_bad_input_is_refused(toy):
    run = toy()
    assert "--learner-price" in audit(run, "--learner-price=-1", status=2).stderr
    assert "learn.batch" in audit(run, "learn.bach=1", status=2).stderr
    done = run.headrace("audit", run.config, env={"TMPDIR": run.home / "none"}, status=1)
    assert "TMPDIR" in done.stderr


def test_ctrl_c_leaves_nothing_behind(toy, tmp_path):
    run = toy(env={"fault": "hang"})
    command = [*run.headrace.args, "audit", run.config]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        try:
            wait_until(lambda: list(tmp_path.glob("headrace-audit-*")), process)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 1
        finally:
            process.kill()
    assert not list(tmp_path.glob("headrace-audit-*"))
