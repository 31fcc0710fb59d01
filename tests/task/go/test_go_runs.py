"""`headrace train` and the commands around it, for the task `go`."""

import contextlib
import gzip
import json
import re
import signal
import sqlite3

import pytest
from support import tiny_models
from support.go_runs import GoRun, replay
from support.runs import wait_until


@pytest.fixture
def go(headrace, tmp_path):
    return lambda settings=None, name="go run": GoRun(headrace, tmp_path / name, settings)


@pytest.fixture(scope="module")
def rated(headrace, tmp_path_factory):
    """A finished run, which tests only read."""
    run = GoRun(headrace, tmp_path_factory.mktemp("rated"), {"learn.steps": 30, "eval.every": 2})
    run.train("learn.keep_checkpoints=0", "rollout.audit_share=0.3", "rollout.resign_value=0.05")
    return run


def test_one_key_is_a_config(headrace, tmp_path):
    (tmp_path / "go.yaml").write_text("task: go\n")
    small = ["learn.steps=1", "learn.window_fill=1", "learn.updates=1", "learn.batch=2"]
    quick = ["rollout.concurrency=1", "rollout.visits=2", "rollout.quick_visits=1", "eval.every=0"]
    headrace("train", "go.yaml", *small, *quick, cwd=tmp_path)
    assert "SZ[9]" in headrace("episodes", tmp_path / "runs/go").stdout
    assert re.search(
        r"games +\d+ produced = 1 admitted", headrace("status", tmp_path / "runs/go").stdout
    )


def test_the_ledger_balances_and_the_reuse_is_held(rated):
    games = rated.check_records(30)
    curves = rated.status()["curves"]
    assert curves["game/length"] == pytest.approx(sum(g["moves"] for g in games) / len(games))
    rewards = [game["reward"] for game in games if not game["cut"]]
    assert 2 * curves["game/black_wins"] - 1 == pytest.approx(sum(rewards) / len(rewards))
    assert curves["speed/evaluations_per_s"] > 0 and curves["speed/positions_per_s"] > 0
    assert 0 < sum(game["positions"] for game in games) < 0.7 * sum(g["moves"] for g in games)


def test_new_weights_reach_games_in_progress(go):
    run = go({"go.size": 7, "learn.steps": 10**6, "rollout.concurrency": 24})
    with run.training() as process:
        wait_until(lambda: run.steps_done() > 0, process)
        wait_until(lambda: any(len(set(g["versions"])) == 2 for g in run.episodes()), process)


def test_every_game_replays_to_its_result(rated):
    games = rated.episodes()
    for game in games:
        moves, result = replay(game["sgf"])
        assert (len(moves), result) == (game["moves"], game["result"]), game["sgf"]
        if result:
            assert f"RE[{result}]" in game["sgf"]
            assert game["reward"] == {"B": 1, "W": -1, "0": 0}[result[0]]
    assert len({game["sgf"] for game in games}) > 0.8 * len(games)
    assert len({re.search(r"KM\[.*?\]", game["sgf"])[0] for game in games}) > 1


def test_ratings_form_a_chain_that_eval_repeats(rated):
    scores = rated.scores()
    assert [line["step"] for line in scores] == list(range(0, 31, 2))
    assert scores[0]["elo"] == 0 and [rival["step"] for rival in scores[1]["rivals"]] == [0]
    assert [(r["step"], r["games"]) for r in scores[-1]["rivals"]] == [(28, 2), (26, 2), (22, 2)]
    assert len(list(rated.folder.glob("rated/*"))) == 13
    assert rated.evaluate().items() <= scores[-1].items()
    best = max(scores, key=lambda line: line["elo"])
    assert rated.evaluate("--checkpoint=best")["step"] == best["step"]
    assert [rival["step"] for rival in rated.evaluate("--checkpoint=2")["rivals"]] == [0, 8]
    base = rated.evaluate("--base")
    assert (base["elo"], base["episodes"]) == (0, 6)
    assert f"step 30: Elo {scores[-1]['elo']:.0f} " in rated.headrace("status", rated.folder).stdout


def test_an_export_holds_the_average_and_starts_another_run(rated, go, tmp_path):
    out = tmp_path / "exported net"
    rated.headrace("export", rated.folder, "--to", out)
    average = tiny_models.read_safetensors(rated.checkpoint() / "weights.safetensors")
    assert tiny_models.read_safetensors(out / "network.safetensors") == average
    assert tiny_models.read_safetensors(rated.checkpoint() / "parameters.safetensors") != average
    rated.headrace("export", rated.folder, "--to", tmp_path / "half", "--dtype=bf16")
    sizes = [(tmp_path / name / "network.safetensors").stat().st_size for name in (out, "half")]
    assert sizes[1] < 0.6 * sizes[0]
    shape = dict.fromkeys(["go.size", "go.komi", "network.blocks", "network.channels"])
    for number, model in enumerate([out, out / "network.safetensors", rated.folder]):
        run = go({**shape, "model": str(model), "learn.steps": 1, "learn.lr": 0}, f"from {number}")
        run.train(*["go.size=3"] * (number == 0))
        if number == 1:
            assert "model" in run.train(f"model={tmp_path / 'half'}", status=2)
        assert run.weights() == (run.checkpoint() / "parameters.safetensors").read_bytes()
        assert tiny_models.read_safetensors(run.checkpoint() / "weights.safetensors") == average
    assert "the run begun at" in run.train(
        f"model={tmp_path / 'from 1' / run.folder.name}", status=2
    )
    assert "remove network.blocks" in run.train("network.blocks=2", status=2)
    assert (
        "no GGUF" in rated.headrace("export", rated.folder, "--to", out, "--gguf", status=2).stderr
    )


def test_a_fresh_run_may_start_from_the_one_that_it_replaces(go):
    run = go({"learn.steps": 1})
    run.train()
    assert "the earlier run is kept" in run.train("--fresh", f"model={run.folder}")
    assert run.status()["state"] == "finished"


def test_a_run_resumes_after_a_kill_and_a_stop(go):
    run = go({"learn.steps": 10**6, "learn.checkpoint_every": 5})
    for ending in (signal.SIGKILL, signal.SIGINT):
        goal = run.steps_done() + 13
        with run.training() as process:
            wait_until(lambda goal=goal: run.steps_done() >= goal, process)
            process.send_signal(ending)
            process.wait(60)
        run.status()
    steps = run.checkpoints()[-1] + 3
    log = run.train(f"learn.steps={steps}", "rollout.visits=3")
    assert "resuming from" in log and log.count("positions/s") <= 3
    run.check_records(steps)
    for line in run.metrics():
        assert line["window"] == int(40 + 0.3 * (line["admitted"] - 40))
    assert "its go.size was 4" in run.train("go.size=5", status=2)


def test_a_damaged_game_is_counted_and_skipped(go):
    run = go()
    run.train()
    last = max(game["id"] for game in run.episodes() if game["fate"] == "trained")
    with contextlib.closing(sqlite3.connect(run.folder / "store.db")) as db, db:
        db.execute("UPDATE records SET record = substr(record, 2) WHERE id = ?", [last])
    assert f"group {last} is damaged, and is skipped" in run.train("learn.steps=9")
    assert (run.status()["step"], run.status()["episodes"]["failed"]) == (9, 1)


def test_trimming_spares_the_window(go):
    run = go({"learn.steps": 20, "learn.window": 60, "learn.max_disk": "1kB"})
    assert "learn.window" in run.train()
    mark = json.loads((run.checkpoint() / "checkpoint.json").read_text())["window"]
    games = [game for game in run.episodes() if game["step"]]
    assert run.status()["trimmed"] > 0 and min(g["step"] for g in games) == mark["first_step"]
    assert sum(game["positions"] for game in games) >= 60
    assert "trimmed" not in run.train("learn.steps=21")
    assert run.metrics()[-1]["window"] == 60


def test_trimming_does_not_believe_a_damaged_checkpoint(go):
    run = go({"learn.steps": 20, "learn.window": 60, "learn.checkpoint_every": 10})
    run.train()
    older = run.folder / "checkpoints" / "step-000010" / "checkpoint.json"
    older.write_text(re.sub(r'"first_step": ?\d+', '"first_step": 99', older.read_text()))
    run.train("learn.steps=21", "learn.max_disk=1kB")
    assert run.status()["trimmed"] > 0
    assert sum(game["positions"] for game in run.episodes() if game["step"]) >= 60


def test_actors_get_only_what_passed_the_gate(go):
    run = go({"learn.steps": 10**6, "gate.every": 3, "gate.episodes": 4, "gate.share": 0.5})
    with run.training() as process:
        wait_until(lambda: "takes its place" in run.log() and "held back" in run.log(), process)
        wait_until(lambda: any(game["versions"][1] for game in run.episodes()), process)
        process.terminate()
        assert process.wait(60) == 0
    verdicts = re.findall(r"step (\d+) won (\d+)% against step (\d+), and (takes)?", run.log())
    winners = [0]
    for step, share, holder, takes in verdicts:
        assert int(holder) == winners[-1] and bool(takes) == (int(share) >= 50)
        winners += [int(step)] * bool(takes)
    assert {version for game in run.episodes() for version in game["versions"]} <= set(winners)
    assert {line["gate_step"] for line in run.metrics()} <= set(winners)


def test_puct_and_zero_with_resignation(go):
    run = go({"network.architecture": "zero", "rollout.method": "puct", "rollout.resign": "stop"})
    run.train("rollout.resign_value=1e-6", "rollout.audit_share=0.5", "learn.steps=20")
    games = run.check_records(20)
    assert all("KM[1.5]" in game["sgf"] for game in games)
    resigned = [game for game in games if (game["result"] or "").endswith("R")]
    assert resigned and all(game["result"][0] == replay(game["sgf"])[0][-1][0] for game in resigned)
    curves = run.status()["curves"]
    assert curves["game/resigned"] > len(resigned) / len(games)
    assert 0 <= curves["game/false_resignations"] <= 1 and "lead_loss" not in run.metrics()[0]


@pytest.mark.slow
def test_zero_on_the_full_board_exports_for_leela_zero(go, tmp_path):
    run = go({"network.architecture": "zero", "go.size": 19, "learn.minutes": 1e-9})
    run.train("rollout.concurrency=1")
    run.headrace("export", run.folder, "--to", tmp_path / "out")
    lines = gzip.decompress((tmp_path / "out/leela-zero.txt.gz").read_bytes()).splitlines()
    assert lines[0] == b"1" and len(lines[1].split()) == 16 * 18 * 9


@pytest.mark.parametrize(
    ("command", "override", "words"),
    [
        ("audit", "seed=1", "audit does not apply to the task go"),
        ("train", "go.komi=6.3", "multiple of 0.5"),
        ("train", "network.channels=20", "multiple of 16"),
        ("train", "model=/", "neither run.json nor network.safetensors"),
    ],
)
def test_refusals(go, command, override, words):
    run = go()
    assert words in run.headrace(command, run.config, override, status=2).stderr
    assert not run.folder.exists()


@pytest.mark.slow
def test_it_learns(go):
    """Almost any training beats the untrained network, so it must beat an early one too."""
    learning = {"learn.batch": 32, "learn.updates": 8, "learn.reuse": 4, "learn.window_fill": 400}
    playing = {"rollout.visits": 8, "rollout.full_share": 1, "rollout.concurrency": 16}
    run = go(learning | playing | {"learn.lr": 0.005})
    run.train("learn.steps=5", "eval.every=5")
    run.train("learn.steps=80")
    rivals = run.evaluate("eval.episodes=200")["rivals"]
    assert [(rival["step"], rival["points"] > 85) for rival in rivals] == [(5, True), (0, True)]


@pytest.mark.parametrize("task", ["", "task:\n"])
def test_a_config_that_forgets_its_task_is_told_so(headrace, tmp_path, task):
    (tmp_path / "go.yaml").write_text(task + "go: {size: 7}\n")
    assert "add `task: go`" in headrace("train", tmp_path / "go.yaml", status=2).stderr
