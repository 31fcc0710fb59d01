"""What `headrace ui` answers, against the run's own records."""
# ruff: noqa: F811

import collections
import itertools
import json
import math
import random
import re
import shutil
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.go_runs import replay
from support.runs import json_lines, sampled, wait_until
from ui_cases import OFTEN, agent_run, go_run, ui  # noqa: F401


def numbers(lines, name):
    return [line.get(name) if type(line.get(name)) in (int, float) else None for line in lines]


def expected_groups(episodes, min_reward=None, max_reward=None, fate=None, **steps):
    low = -math.inf if min_reward is None else min_reward
    high = math.inf if max_reward is None else max_reward
    found = []
    for group, members in itertools.groupby(episodes, lambda e: e["group"]):
        members = list(members)
        scored = [e for e in members if e["reward"] is not None]
        step = max(e["step"] or 0 for e in members) or min(
            (v for e in scored for v in sampled(e, "versions")), default=0
        )
        if (min_reward, max_reward) != (None, None):
            members = [e for e in scored if low <= e["reward"] <= high]
        if any(fate in (None, e["fate"]) for e in members):
            if steps.get("min_step", 0) <= step <= steps.get("max_step", math.inf):
                found.insert(0, (group, step))
    return found


def check_filters(dashboard, episodes, rounds):
    chance, sizes = random.Random(1), set()
    rewards = [e["reward"] for e in episodes if e["reward"] is not None]
    for _ in range(rounds):
        low, high = sorted(chance.sample(rewards, 2))
        every = {"min_reward": low, "max_reward": high, "min_step": chance.randrange(8)}
        every |= {"max_step": chance.randrange(17), "fate": chance.choice(episodes)["fate"]}
        query = {name: value for name, value in every.items() if chance.random() < 0.4}
        found = [(group["id"], group["step"]) for group in dashboard.groups(**query)]
        assert found == expected_groups(episodes, **query), query
        sizes.add(len(found))
    return sizes


def test_curves_scores_and_status_are_the_runs_own(agent_run, ui):
    with ui(agent_run.folder) as dashboard:
        lines, series = agent_run.metrics(), dashboard.series("metrics")
        for name in "reward loss entropy importance_weight sampled_length episode_length".split():
            assert series["curves"][name]["mean"] == pytest.approx(numbers(lines, name), rel=1e-6)
        assert "curves" not in dashboard.get("metrics", known=series["edition"])
        assert dashboard.get("evals") == json_lines((agent_run.folder / "evals.jsonl").read_text())
        [run] = dashboard.get("runs")
        assert run["status"]["episodes"] == agent_run.status()["episodes"]
        assert (run["name"], run["kind"], run["pace"]["learn.steps"]) == ("run", "agent", 16)
    trained = [e for e in agent_run.episodes() if e["step"] == 1]
    assert lines[0]["episode_length"] == sum(len(e["tokens"]) for e in trained) / len(trained)
    assert lines[0]["sampled_length"] == sum(sum(e["mask"]) for e in trained) / len(trained)


def test_filters_find_what_a_full_scan_does(agent_run, ui):
    with ui(agent_run.folder) as dashboard:
        sizes = check_filters(dashboard, agent_run.episodes(), 60)
    assert 0 in sizes and max(sizes) > 25


def test_a_run_on_a_server_is_shown_by_its_folder_or_its_name(toy, redis, ui):
    run = toy({"store": redis.url, "learn.steps": 14, "learn.max_staleness": 0})
    run.train()
    with ui(run.folder, f"{redis.url}#run") as dashboard:
        check_filters(dashboard, run.episodes(), 15)
        assert dashboard.groups(run=1) == dashboard.groups(run=0)
        assert [r["has_folder"] for r in dashboard.get("runs")] == [True, False]
        assert dashboard.series("metrics", run=1)["lines"] == 0
        assert dashboard.get("advice", run=1) == {"measured": None, "audit": None}
        redis.kill()
        assert all("127.0.0.1" in r["error"] for r in dashboard.get("runs"))
        assert 'headrace_up{run="run"} 0' in dashboard.ask("/metrics").text
    with ui(run.folder) as dashboard:
        assert dashboard.get("runs")[0]["kind"] == "agent"
        assert dashboard.series("metrics")["lines"] == 14


def test_a_group_has_its_conversations_without_their_tokens(agent_run, ui):
    episodes = agent_run.episodes()
    with ui(agent_run.folder) as dashboard:
        for group in {e["fate"]: e["group"] for e in episodes}.values():
            stored = [e for e in episodes if e["group"] == group]
            for shown, episode in zip(dashboard.get("group", id=group), stored, strict=True):
                assert shown["messages"] == episode["messages"] and "tokens" not in shown
                assert shown["sampled"] == sum(episode["mask"])
        assert "not stored" in dashboard.get("group", id=10**6, status=400)["error"]


def test_a_game_is_replayed_move_by_move(go_run, ui):
    captures = 0
    with ui(go_run.folder) as dashboard:
        games = go_run.episodes()
        wins = [game["id"] for game in reversed(games) if game["reward"] == 1]
        assert [group["id"] for group in dashboard.groups(min_reward=1)] == wins
        for game in games[:12]:
            positions = dashboard.get("group", id=game["id"])[0]["game"]["positions"]
            moves, _ = replay(game["sgf"])
            assert positions[0]["stones"] == "." * 16
            for (color, move), (before, after) in zip(
                moves, itertools.pairwise(positions), strict=True
            ):
                point = ord(move[0]) - 97 + 4 * (100 - ord(move[1])) if move else 16
                assert after["point"] == point and (not move or after["stones"][point] == color)
                captures += after["stones"].count(".") >= before["stones"].count(".") and bool(move)
    assert captures


def test_a_long_file_keeps_its_means_and_spikes_as_it_grows(agent_run, ui, tmp_path):
    folder = shutil.copytree(agent_run.folder, tmp_path / "copy")
    chance, file = random.Random(2), folder / "metrics.jsonl"
    lines = [{"step": i + 1, "loss": chance.gauss(0, 1)} for i in range(20_000)]
    lines[12_345] |= {"loss": 1e6, "late": 7}
    text = "".join(json.dumps(line) + "\n" for line in lines)
    file.write_text("")
    with ui(folder) as dashboard, file.open("a") as growing:
        for start, end in itertools.pairwise(
            [0, *sorted(chance.sample(range(len(text)), 5)), None]
        ):
            growing.write(text[start:end])
            growing.flush()
            series = dashboard.series("metrics")
            assert series["lines"] == text[:end].count("\n")
        width, loss = series["lines_a_point"], series["curves"]["loss"]
        parts = [numbers(lines[i : i + width], "loss") for i in range(0, len(lines), width)]
        assert 256 < len(parts) <= 512
        assert loss["mean"] == pytest.approx([sum(p) / len(p) for p in parts], rel=1e-6)
        assert loss["high"] == pytest.approx([max(p) for p in parts], rel=1e-4)
        assert loss["low"] == pytest.approx([min(p) for p in parts], rel=1e-4)
        assert collections.Counter(series["curves"]["late"]["mean"])[7] == 1
        file.unlink()
        file.write_text("junk\n[1]\n" + "x" * 300_000 + '\n{"step": 1, "loss": 1e300}\n' + text * 2)
        assert dashboard.series("metrics")["lines"] == 1 + 2 * len(lines)


def test_it_follows_a_run_through_a_kill_a_resume_and_a_fresh_start(toy, ui):
    run = toy({"learn.steps": 10**6, "learn.checkpoint_every": 5} | OFTEN, env={"delay": 0.02})
    timeline = run.folder / "timeline.jsonl"
    with run.training() as process:
        wait_until(lambda: run.checkpoints() and timeline.read_text().count("\n") > 3, process)
        with ui(run.home) as dashboard:
            assert dashboard.get("runs")[0]["status"]["state"] == "running"
            assert dashboard.get("advice")["measured"]["recent"]
            assert 'headrace_timeline{run="run",figure="ready"}' in dashboard.ask("/metrics").text
            seen = dashboard.series("metrics")["lines"]
            wait_until(lambda: dashboard.series("metrics")["lines"] > seen, process)
            process.kill()
            process.wait()
            last = run.checkpoints()[-1] + 20
            run.train(f"learn.steps={last}")
            assert dashboard.series("metrics")["lines"] == last
            times = numbers(json_lines(timeline.read_text()), "elapsed_s")
            assert times == sorted(times) and dashboard.series("timeline")["lines"] == len(times)
            run.train("learn.steps=2", "--fresh")
            assert dashboard.series("metrics")["lines"] == 2
            assert [r["name"] for r in dashboard.get("runs")] == ["run", "run.old-1"]


@pytest.mark.parametrize(
    ("settings", "limit"),
    [({"learn.max_staleness": 0}, "max_staleness"), ({"rollout.concurrency": 4}, "concurrency")],
)
def test_slow_tools_show_in_the_timeline_and_the_advice(toy, ui, settings, limit):
    settings = {"learn.steps": 2 if limit == "concurrency" else 4} | settings
    run = toy(settings | OFTEN, env={"delay": 0.6, "turns": 1})
    run.train()
    with ui(run.folder) as dashboard:
        found, curves = dashboard.get("advice")["measured"], dashboard.series("timeline")["curves"]
    assert (found["bottleneck"], found["limit"]) == ("environment", limit)
    suggested = int(re.search(rf"{limit}=(\d+)", found["remedies"][0])[1])
    assert 1 < suggested <= (16 if limit == "concurrency" else 4)
    assert max(curves["waiting"]["mean"]) == (4 if limit == "concurrency" else 8)
    assert max(curves["actors"]["mean"]) == 1


@pytest.mark.parametrize(
    ("figures", "bottleneck", "limit"),
    [
        ({"learner_busy": 0.95}, "learner", "rate"),
        ({"learner_busy": 0.8, "ready": 9}, "learner", "rate"),
        ({"learner_storing": 0.6}, "store", "rate"),
        ({"actors_busy": 0.97}, "actor", "rate"),
        ({"held": 0}, "environment", "latency"),
        ({"generating": 30}, "actor", "max_staleness"),
        ({"actors": 0}, "actor", "absence"),
    ],
)
def test_the_verdict_follows_the_timeline(agent_run, ui, tmp_path, figures, bottleneck, limit):
    folder = shutil.copytree(agent_run.folder, tmp_path / "copy")
    line = {"learner_busy": 0.3, "learner_storing": 0, "ready": 0, "actors": 1, "actors_busy": 0.3}
    line |= {"generating": 1, "waiting": 8, "held": 1, "full": 0}
    (folder / "timeline.jsonl").write_text(json.dumps(line | figures) + "\n")
    with ui(folder) as dashboard:
        found = dashboard.get("advice")["measured"]
    assert (found["bottleneck"], found["limit"]) == (bottleneck, limit)
    assert any("max_staleness=" in text for text in found["remedies"]) == (limit == "max_staleness")


def test_a_group_is_listed_by_its_question(toy, ui):
    example = [{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"}]
    script = f"""import json, sys
for request in map(json.loads, sys.stdin):
    first = request["op"] == "reset"
    said = [*{example} * first, {{"role": "user", "content": "Why?" if first else "No."}}]
    reply = {{"messages": said, "reward": request["id"] % 2, "done": "last" in request}}
    if request["op"] != "close":
        print(json.dumps({{"id": request["id"], **reply}}), flush=True)"""
    run = toy({"env.command": [sys.executable, "-c", script], "env.max_turns": 2, "learn.steps": 1})
    run.train()
    with ui(run.folder) as dashboard:
        groups = dashboard.groups()
        assert {group["opening"] for group in groups} == {"Why?"}
        assert dashboard.get("group", id=groups[0]["id"])[0]["prompt_messages"] == 3


def test_audits_saved_advice_is_shown(toy, headrace, ui):
    run = toy()
    audit = headrace("audit", run.config, "--seconds=0.2", "--save", "--json", "--threads=2")
    run.train()
    with ui(run.folder) as dashboard:
        assert dashboard.get("advice")["audit"]["report"] == json.loads(audit.stdout)
        (run.folder / "audit.json").write_text('{"format": 2}')
        assert "audit.json has format 2" in dashboard.get("advice", status=400)["error"]
        (run.folder / "timeline.jsonl").unlink()
        (run.folder / "timeline.jsonl").write_text('{"format": 2}\n')
        assert "timeline.jsonl has format 2" in dashboard.get("timeline", status=400)["error"]


def test_prometheus_reads_the_metrics(agent_run, ui, tmp_path):
    name = 'a"b\\c\nd'
    with ui(agent_run.folder, shutil.copytree(agent_run.folder, tmp_path / name)) as dashboard:
        text = dashboard.ask("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    found = {(s.name, *s.labels.values()): s.value for s in samples}
    status, last = agent_run.status(), agent_run.metrics()[-1]
    assert len(found) == len(samples)
    for run in "run", name:
        assert found["headrace_step", run] == 16 and found["headrace_state", run, "finished"] == 1
        assert found["headrace_produced_episodes_total", run] == status["episodes"]["produced"]
        assert found["headrace_episodes", run, "failed"] == status["episodes"]["failed"] > 0
        assert found["headrace_eval", run, "reward_mean"] == status["eval"]["last"]["reward_mean"]
        figures = {key[2]: v for key, v in found.items() if key[:2] == ("headrace_train", run)}
        assert figures == {k: v for k, v in last.items() if type(v) in (int, float)}


def test_without_a_token_only_loopback_is_served(agent_run, headrace, ui):
    refused = headrace("ui", agent_run.folder, "--host=0.0.0.0", status=2)
    assert "--token" in refused.stderr and "HEADRACE_UI_TOKEN" in refused.stderr
    with ui(agent_run.folder) as dashboard:
        for path, header in itertools.product(["/", "/api/runs", "/metrics"], ["Host", "Origin"]):
            assert dashboard.ask(path, {header: "other.example"}).status == 403
            assert dashboard.ask(path, {header: "localhost:1"}).status == 200
        assert dashboard.ask("/api/runs", method="POST").status == 405
        assert "default-src 'none'" in dashboard.ask("/").headers["Content-Security-Policy"]


def test_with_a_token_all_that_tells_of_a_run_needs_it(agent_run, ui):
    routes = "runs metrics timeline evals advice groups group".split()
    with ui(agent_run.folder, "--token=s3cret") as dashboard:
        for path in ["/metrics", *(f"/api/{route}" for route in routes)]:
            assert dashboard.ask(path).status == 401
            assert dashboard.ask(path, {"Authorization": "Bearer s3cre"}).status == 401
            headers = {"Authorization": "Bearer s3cret", "Host": "other.example"}
            assert dashboard.ask(path, headers).status == 200


def test_mistakes_are_named(agent_run, headrace, ui, tmp_path):
    assert "typo is not a run folder" in headrace("ui", tmp_path / "typo", status=2).stderr
    with ui(tmp_path) as dashboard:
        assert dashboard.get("runs") == []
    with ui(agent_run.folder) as dashboard:
        for name, value in {"run": 1, "before": -1, "min_step": 0.5, "max_reward": "nan"}.items():
            assert f"{name} is" in dashboard.get("groups", status=400, **{name: value})["error"]
        assert "no_signal" in dashboard.get("groups", status=400, fate="lost")["error"]
        assert dashboard.ask("/../run.json").status == 404
        taken = headrace("ui", agent_run.folder, f"--port={dashboard.port}", status=1)
        assert "--port" in taken.stderr


def test_only_so_many_runs_are_shown(agent_run, headrace, tmp_path):
    for number in range(257):
        (tmp_path / f"run-{number}").mkdir()
        shutil.copy(agent_run.folder / "run.json", tmp_path / f"run-{number}")
    assert "up to 256 runs" in headrace("ui", tmp_path, status=2).stderr
