"""`headrace actor` beside a learner, over SQLite and Redis."""

import collections
import json
import shutil
import sys
from pathlib import Path

import pytest
from support import row_runs, tiny_models
from support.go_runs import GoRun
from support.learners import READY, roles
from support.redis_server import RedisServer
from support.runs import edit_json, json_lines, wait_until

JOINED, FOREVER = "joined the run", "learn.steps=100000"
ROWS = [{"prompt": f"p{i}"} for i in range(500)]


@pytest.fixture(params=["sqlite", "redis"])
def place(request, tmp_path):
    """The keys that choose a store."""
    keys = {"fleet.spool": str(tmp_path / "spool"), "fleet.lease": 0.5}
    if request.param == "redis":
        keys |= {"store": request.getfixturevalue("redis").url, "fleet.name": "toy"}
    return keys


def elsewhere(place):
    """With a server, an actor gets no run folder."""
    return ["run=/nonexistent/run"] if "store" in place else []


def events(actor, kind):
    lines = actor.log().split("\n")[:-1]
    found = (json.loads(line) for line in lines if line.startswith("{"))
    return [event for event in found if event["event"] == kind]


def groups(actor, kind="delivered"):
    return [event["group"] for event in events(actor, kind)]


def test_actors_come_first_share_the_tasks_and_end_with_the_run(toy, place):
    run = toy(place | {"learn.steps": 12}, env={"delay": 0.01}, rows=ROWS)
    with roles(run) as start:
        actors = [start("actor", "--json", "learn.batch=9", *elsewhere(place)) for _ in range(2)]
        for actor in actors:
            actor.says("waiting for a learner to start")
        learner = start("learner", FOREVER)
        for actor in actors:
            actor.says('"delivered"')
        assert {w["role"] for w in run.status()["workers"]} == {"actor", "learner"}
        learner.stop()
        steps = run.status()["step"] + 3
        for actor in actors:
            actor.says("waiting for a learner: the last one stopped")
        before = [groups(actor) for actor in actors]
        assert not set(before[0]) & set(before[1])
        start("learner", f"learn.steps={steps}").ends()
        for actor in actors:
            assert "the run is finished" in actor.ends() and "memory planned" in actor.log()
    episodes = run.check_records(steps)
    assert {e["group"] for e in episodes} == {*groups(actors[0]), *groups(actors[1])}
    prompts = {e["group"]: e["messages"][0]["content"] for e in episodes if e["group"] < len(ROWS)}
    assert len(set(prompts.values())) == len(prompts)
    workers = {w["name"].rpartition(":")[2]: w for w in run.status()["workers"]}
    for actor in actors:
        worker = workers[str(actor.pid)]
        assert worker["left"] and worker["done"] == 4 * len(groups(actor))
        assert worker["name"] in run.headrace("status", run.folder).stdout
    seen = [event for actor in actors for event in events(actor, "weights")]
    assert len({(e["epoch"], e["step"], e["checksum"]) for e in seen}) == len(
        {(e["epoch"], e["step"]) for e in seen}
    )


@pytest.mark.slow
def test_a_synchronous_run_does_not_depend_on_its_actors(toy, place):
    alone = toy({"learn.max_staleness": 0})
    alone.train()
    run = toy(place | {"learn.max_staleness": 0, "learn.steps": 2})
    with roles(run) as start:
        first = [start("learner"), start("actor")]
        for role in first:
            role.ends()
        assert JOINED not in start("actor").ends()
        actors = [start("actor", "learn.steps=4").says("asks for more") for _ in range(2)]
        start("learner", "learn.steps=4").ends()
        for actor in actors:
            actor.ends()
    assert run.weights() == alone.weights()


def test_an_actor_is_compared_with_the_run_by_content(toy):
    run = toy({"learn.steps": 1}, rows=ROWS[:5])

    def copy(name):
        return shutil.copytree(run.model, run.home / name)

    other = tiny_models.write_model(run.home / "other", family="qwen2")
    edit_json(copy("template") / "tokenizer_config.json", chat_template="{{ messages }}")
    edit_json(copy("stretched") / "config.json", rms_norm_eps=0.25)
    definition = json.loads((run.model / "tokenizer.json").read_text())
    definition["model"]["vocab"] |= {"a": ord("b"), "b": ord("a")}
    tiny_models.write_json(copy("swapped") / "tokenizer.json", definition)
    refusals = {
        f"model={other}": 'model is "qwen2 with fingerprint',
        f"model={run.home / 'template'}": "chat_template is",
        f"model={run.home / 'swapped'}": "tokenizer is",
        f"data={run.home / run.write_rows('other.jsonl', ROWS[1:6])}": 'data is "5 rows',
        f"model={run.home / 'stretched'}": "model's config is",
        "seed=2": "seed is 2, and the run's is 1",
        "learn.lora_rank=2": "learn.lora_rank is 2, and the run's is 4",
        "rollout.group_size=3": "rollout.group_size is 3, and the run's is 4",
    }
    tiles = run.home / "model.tiles"
    run.headrace("convert", run.model, "-o", tiles)
    with roles(run) as start:
        learner = start("learner").says(READY)
        for override, words in refusals.items():
            assert words in start("actor", override).ends(2)
        assert run.status()["episodes"]["produced"] == 0
        moved = run.home / run.write_rows("moved.jsonl", ROWS[:5])
        start("actor", f"model={tiles}", f"data={moved}").ends()
        learner.ends()


def test_an_actor_needs_neither_the_starting_adapter_nor_the_weights_of_a_mix(toy):
    run = toy({"learn.lora_rank": None, "learn.max_staleness": 0})
    adapter = tiny_models.write_adapter(run.home / "adapter", run.model)
    mix = ["env.mix.a.weight=3", "env.mix.b.weight=1"]
    with roles(run) as start:
        learner = start("learner", f"adapter={adapter}", *mix).says(READY)
        assert 'adapter is "unset"' in start("actor", *mix).ends(2)
        start("actor", "adapter=gone", "env.mix.a.weight=1", "env.mix.b.weight=9").ends()
        learner.ends()
    shares = collections.Counter(e["env"] for e in run.episodes() if e["group"] < 8)
    assert shares == {"a": 24, "b": 8}


@pytest.mark.parametrize("ending", ["terminate", pytest.param("kill", marks=pytest.mark.slow)])
def test_the_claims_of_an_actor_that_goes_come_free(toy, place, ending):
    lease = 3600 if ending == "terminate" else 0.5
    run = toy(place | {"learn.max_staleness": 0, "learn.steps": 1})
    program = Path(row_runs.__file__).with_name("toy_env.py")
    log = run.home / "hung.jsonl"
    hangs = [sys.executable, "-IS", str(program), json.dumps({"fault": "hang", "log": str(log)})]
    with roles(run) as start:
        learner = start("learner")
        actor = start("actor", f"env.command={json.dumps(hangs)}", f"fleet.lease={lease}")
        wait_until(lambda: log.exists() and log.read_text().count('"step"') >= 8, actor)
        getattr(actor, ending)()
        start("actor").ends()
        learner.ends()
    assert {e["group"] for e in run.check_records(1)} == {0, 1}


@pytest.mark.slow
def test_an_actor_leaves_a_run_that_was_started_anew(toy, place):
    run = toy(place)
    with roles(run) as start:
        learner, actor = start("learner", FOREVER), start("actor", "--json").says('"delivered"')
        learner.stop()
        start("learner", "--fresh").ends()
        assert "was started anew" in actor.ends()
    assert len({event["run"] for event in events(actor, "joined")}) == 2
    run.check_records(4)


def test_damaged_weights_are_published_again(toy):
    run = toy({"learn.max_staleness": 0, "learn.steps": 1, "fleet.lease": 0.2})
    run.train()
    with roles(run) as start:
        learner = start("learner", "learn.steps=2").says(READY)
        learner.freeze()
        (path,) = run.folder.glob("weights-*.bin")
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        actor = start("actor", "--json").says("weights_refused")
        assert not events(actor, "weights")
        learner.wake()
        learner.ends()
        assert actor.ends().count("is damaged") == 1
    run.check_records(2)


def test_an_actor_without_weights_does_not_wait_for_ever(toy, redis):
    run = toy({"store": redis.url, "fleet.weights": "shared", "fleet.spool": "spool"})
    astray = f"fleet.weights={run.home / 'other'}"
    with roles(run) as start:
        learner = start("learner").says(READY)
        error = start("actor", astray, "fleet.patience=0.2").ends(1).splitlines()[-1]
        assert "fleet.patience" in error and "must be the learner's folder" in error
        learner.stop()
        actor = start("actor", "--json").says("the last one stopped")
        redis.command("FLUSHALL")
        actor.says("waiting for a learner to start")
        assert not events(actor, "weights_refused")


@pytest.mark.slow
def test_a_cut_off_actor_spools_and_the_next_delivers_once(toy, redis, tmp_path):
    spool = tmp_path / "spool"
    keys = {"store": redis.url, "fleet.spool": str(spool), "learn.steps": 100000}
    run = toy(keys, env={"delay": 0.3})
    with roles(run) as start:
        learner = start("learner")
        first = start("actor", "--json")
        requests = run.home / "requests.jsonl"
        wait_until(lambda: requests.exists() and requests.read_text().count('"step"') >= 16, first)
        redis.kill()
        wait_until(lambda: len(groups(first, "spooled")) >= 2, first)
        first.kill()
        first.wait()
        damaged, *sound = sorted(spool.glob("*/*.group"))
        damaged.write_bytes(damaged.read_bytes()[:-1])
        redis.start()
        second = start("actor", "--json").says("is set aside")
        kept = {int(path.name.partition("-")[0]) for path in sound}
        wait_until(lambda: kept <= set(groups(second)[: len(kept)]), second)
        redis.kill()
        second.says('"cut_off"')
        redis.start()
        second.says('"reconnected"').stop()
        learner.stop()
    assert [path.name for path in spool.glob("*/*.group*") if path.suffix != ".partial"] == [
        damaged.name + ".aside"
    ]
    stored = {e["group"] for e in run.check_records(run.status()["step"])}
    assert stored >= {*groups(first), *groups(second)}


def test_an_actor_names_what_keeps_it_from_the_store(toy, tmp_path, monkeypatch):
    with RedisServer(tmp_path / "redis", "--requirepass", "sesame-77") as server:
        url = server.url.replace("//", "//:sesame-77@")
        run = toy({"store": server.url, "fleet.spool": "spool", "fleet.patience": 0.2})
        wrong = {"HEADRACE_STORE_PASSWORD": "other-88"}
        done = run.headrace("actor", run.config, env=wrong, status=None)
        assert done.returncode and "password" in done.stderr and "other-88" not in done.stderr
        with roles(run) as start:
            start("learner", f"store={url}").says(READY)
            spy = ["sh", "-c", "env > part; mv part seen; cat > requests"]
            monkeypatch.setenv("HEADRACE_STORE_PASSWORD", "sesame-77")
            actor = start("actor", f"env.command={spy}").says(JOINED)
            wait_until((run.home / "seen").exists, actor)
            seen = (run.home / "seen").read_text()
            assert "PATH=" in seen and "sesame" not in seen
            server.kill()
            log = actor.ends(1)
            assert "fleet.patience" in log and str(run.home / "spool") in log
            assert "sesame" not in log
        assert "127.0.0.1" in run.headrace("actor", run.config, status=1).stderr


def test_go_is_played_elsewhere_and_read_by_its_url(headrace, tmp_path, redis):
    place = {"store": redis.url, "fleet.name": "a #b", "fleet.spool": "spool"}
    run, url = GoRun(headrace, tmp_path / "go", place), f"{redis.url}/#a #b"

    def status():
        return json.loads(headrace("status", url, "--json").stdout)

    with roles(run) as start:
        learner = start("learner").says(READY)
        wait_until(lambda: status()["state"] == "running", learner)
        assert "go.komi is 2.5, and the run's is 1.5" in start("actor", "go.komi=2.5").ends(2)
        actors = [start("actor", *elsewhere(place), *more) for more in ([], ["model=gone"])]
        for role in (learner, *actors):
            role.ends()
    games = run.check_records(6)
    assert status()["state"] == "finished" and status()["episodes"] == run.status()["episodes"]
    assert json_lines(headrace("episodes", url).stdout) == games
    counts = [headrace("go", "positions", name, "--json").stdout for name in (url, run.folder)]
    assert counts[0] == counts[1] and json.loads(counts[0])["positions"] > 0
    assert "#NAME" in headrace("status", redis.url, status=2).stderr
    assert "named other" in headrace("status", f"{redis.url}#other", status=2).stderr


def test_an_actor_joins_train_and_reads_rows_for_it(toy):
    run = row_runs.make(toy, "sft", row_runs.rows_for("sft"), {"learn.steps": 100000})
    with roles(run) as start:
        train = start("train")
        start("actor", "--json").says('"delivered"').stop()
        train.stop()
    assert [w["role"] for w in run.status()["workers"]] == ["learner", "actor", "actor"]
    run.check_records(run.status()["step"])
