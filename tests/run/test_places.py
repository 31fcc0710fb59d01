"""A run on a server: its name, its id, its password, and what a change of place costs."""

import json
import struct

import pytest
from support.go_runs import GoRun
from support.learners import READY, files_in, roles
from support.redis_server import RedisServer, free_port

PASSWORD = "hunter2"


def test_a_name_belongs_to_one_run(toy, redis):
    keys = {"store": redis.url, "learn.max_staleness": 0}
    first, second = (toy(keys | {"learn.steps": steps}) for steps in (2, 1))
    first.train()
    assert not list(first.folder.glob("store.db*"))
    error = second.train(status=2)
    assert "fleet.name=" in error and "--fresh" in error
    assert not second.folder.exists()
    with roles(first) as start:
        learner = start("learner", "learn.steps=9").says(READY)
        assert "a live run" in second.train("--fresh", status=2)
        learner.stop()
    second.train("--fresh")
    assert "fleet.name=" in first.train(status=2)
    first.train("fleet.name=first", "learn.steps=3")
    first.check_records(3)
    second.check_records(1)


def test_fresh_leaves_the_old_run_readable(toy, redis):
    run = toy({"store": redis.url})
    run.train("learn.steps=2")
    run.train("--fresh", "learn.steps=1")
    run.check_records(1)
    run.folder = run.home / "run.old-1"
    run.check_records(2)


def test_a_run_that_the_server_has_lost_resumes_from_its_checkpoint(headrace, tmp_path, redis):
    run = GoRun(headrace, tmp_path / "go", {"store": redis.url})
    assert "warning" not in run.train("learn.steps=3")
    last_id = json.loads((run.folder / "run.json").read_text())["id"]
    redis.command("FLUSHALL")
    for command in ("status", "episodes"):
        assert "no longer has the episodes" in headrace(command, run.folder, status=1).stderr
    log = run.train()
    assert "no longer has this run" in log and "replay window" in log
    assert "resuming from the checkpoint of step 3" in log
    assert json.loads((run.folder / "run.json").read_text())["id"] != last_id
    assert run.status()["step"] == run.steps_done() == 6
    assert "warning" not in run.train("learn.steps=7")


def test_a_change_of_store_says_what_stays_behind(toy, redis):
    run = toy()
    run.train("learn.steps=1")
    log = run.train("learn.steps=2", f"store={redis.url}")
    assert f"stored in {run.folder} stay there" in log and "a new ledger" in log
    assert "warning" not in run.train("learn.steps=3", f"store={redis.url}/0")
    assert f"stored in {redis.url}/0 stay there" in run.train()
    assert run.status()["step"] == run.steps_done() == 4


def test_by_default_a_server_keeps_a_gigabyte(toy, redis):
    run = toy({"store": redis.url, "learn.checkpoint_every": 1, "learn.keep_checkpoints": 1})
    run.train("learn.steps=2")
    assert run.status()["trimmed"] == 0
    [key] = redis.command("KEYS", "headrace:{*}:run")
    counters, bytes_at = bytearray(redis.command("HGET", key, "counters")), 13 * 8
    struct.pack_into("<d", counters, bytes_at, 1.1e9)
    redis.command("HSET", key, "counters", bytes(counters))
    assert "allows 1GB on a server" in run.train("learn.steps=4")
    assert run.status()["trimmed"] > 0


def test_a_lower_limit_mends_a_full_server(toy, redis):
    keys = {"store": redis.url, "learn.checkpoint_every": 1, "fleet.patience": 0.1}
    run = toy(keys | {"learn.max_staleness": 0})
    run.train("learn.steps=3")
    redis.command("CONFIG", "SET", "maxmemory", 1)
    assert "memory is full" in run.train(status=1)
    assert run.status()["state"] == "failed" and run.status()["trimmed"] == 0
    run.train("learn.max_disk=1kB", status=1)
    assert run.status()["trimmed"] > 0


def test_an_actor_without_the_store_is_told_where_the_run_is(toy, redis):
    run = toy()
    with roles(run) as start:
        start("learner", f"store={redis.url}").says(READY)
        start("actor").says(f"last trained with store={redis.url}")


def test_risky_settings_are_warned_of(toy, tmp_path):
    with RedisServer(tmp_path / "redis", "--appendonly", "no") as server:
        assert "appendonly" in toy({"store": server.url, "learn.steps": 1}).train()


def test_the_password_of_the_store_shows_nowhere(toy, headrace, tmp_path):
    with RedisServer(tmp_path / "redis", "--requirepass", PASSWORD) as server:
        host = f"127.0.0.1:{server.port}"
        run = toy({"store": f"redis://:{PASSWORD}@{host}"})
        logs = [
            run.train("learn.steps=1", "--json"),
            run.train("learn.steps=2", f"store=redis://default:{PASSWORD}@{host}"),
            run.train(f"store=redis://:{PASSWORD}3@{host}", status=None),
            run.train("learn.steps=2", f"store=redis://{PASSWORD}@{host}"),
            headrace("config", run.config).stdout,
        ]
        assert "changed store" in logs[1] and "password" in logs[2].splitlines()[-1]
        files = files_in(run.folder).values()
        assert not any(PASSWORD.encode() in content for content in files if content)
        status = headrace("status", run.folder, "--json", env={"HEADRACE_STORE_PASSWORD": PASSWORD})
        assert json.loads(status.stdout)["step"] == 2

        by_variable = f"store=redis://:${{SECRET}}@{host}"
        assert "SECRET is not set" in run.train(by_variable, status=2)
        logs.append(run.train(by_variable, env={"SECRET": PASSWORD}))
        assert "${SECRET}" in (run.folder / "config.yaml").read_text()
    assert not any(PASSWORD in log for log in logs)

    # The server is gone, and the variable unset.
    assert run.evaluate(by_variable, "eval.episodes=1")["episodes"] == 1
    headrace("export", run.folder, "--to", run.home / "adapter")


def test_go_needs_no_store_to_play(headrace, tmp_path, redis):
    run = GoRun(headrace, tmp_path / "go", {"store": redis.url, "learn.steps": 1})
    run.train()
    redis.kill()
    assert headrace("go", "gtp", run.folder, "--visits=2", stdin="genmove b\n").stdout[0] == "="


def test_a_store_out_of_reach_is_refused_before_anything_is_written(toy):
    run, port = toy(), free_port()
    assert str(port) in run.train(f"store=redis://127.0.0.1:{port}", status=1)
    assert not run.folder.exists()


def test_other_urls_lose_their_passwords_too(toy):
    url = f"http://me:{PASSWORD}@127.0.0.1:1/a"
    run = toy({"learn.steps": 1}, env={"unused": url})
    log = run.train() + run.train(f"template_args={{links: [{url}]}}")
    saved = (run.folder / "config.yaml").read_text()
    assert "changed template_args" in log and saved.count("http://me@127.0.0.1:1/a") == 2
    assert PASSWORD not in log
    assert not any(PASSWORD.encode() in file for file in files_in(run.folder).values() if file)


@pytest.mark.parametrize(
    "override",
    [
        f"stor=redis://:{PASSWORD}@host",
        f"redis://:{PASSWORD}=a@host",
        f"store=redis://:a {PASSWORD}/@host:port",
        f"store=:{PASSWORD}@host",
        f"seed=redis://:{PASSWORD * 40}@host",
        f"data=https://me:{PASSWORD}@host/rows.jsonl",
        f"env.openenv=[http://me:{PASSWORD}@host",
    ],
    ids=lambda override: override[:24],
)
def test_a_refusal_shows_no_password(headrace, tmp_path, override):
    config = tmp_path / "config.yaml"
    config.write_text("model: ./model\n")
    assert PASSWORD not in headrace("config", config, override, status=2).stderr
