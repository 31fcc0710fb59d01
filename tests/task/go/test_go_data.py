"""Training a Go network on SGF games and on TrainingExample records."""

import json

import pytest
from support.go_records import encode, examples_of, sgf_of

MOVES = [12, 1, 9, 15, 23, 5]


@pytest.fixture
def go(headrace, tmp_path):
    config = tmp_path / "go.yaml"
    config.write_text(
        "{task: go, run: run, data: data, go: {size: 5}, network: {blocks: 1, channels: 16},"
        " learn: {steps: 1, batch: 16, updates: 8, lr: 0.01, window_fill: 60}}"
    )
    (tmp_path / "data").mkdir()

    def run(command, *args, **options):
        return headrace(command, config, "--threads", 1, *args, cwd=tmp_path, **options)

    return run


def score(go, *args):
    return json.loads(go("eval", "--json", *args).stdout)


def stored_games(headrace, tmp_path):
    lines = headrace("episodes", tmp_path / "run").stdout.splitlines()
    return [json.loads(line)["sgf"] for line in lines]


@pytest.mark.slow
def test_learns_from_games_and_skips_a_broken_one(go, headrace, tmp_path):
    for number in range(20):
        game = sgf_of(5, MOVES, "W+R").replace("KM", f"PB[{number}]KM")
        (tmp_path / "data" / f"{number}.sgf").write_text(game)
    (tmp_path / "data" / "cut.sgf").write_text("(;SZ[5]\n;B[a")
    before = score(go, "eval.every=6", "--base")
    log = go("train", "eval.every=6", "learn.steps=12").stderr
    assert log.count("cut.sgf: line 2, column 3: ") == 1
    after = score(go, "eval.every=6")
    assert after["episodes"] == 2 * len(MOVES)
    assert after["accuracy"] > 0.6 > 0.4 > before["accuracy"]
    assert after["value_loss"] < before["value_loss"] / 2 and after["loss"] < before["loss"] / 2
    assert score(go, "eval.positions=7")["episodes"] == 7
    games = stored_games(headrace, tmp_path)
    assert len(set(games[:18])) == len(set(games)) == 18 and games[:18] != games[18:36]


@pytest.mark.parametrize("architecture", ["fast", "zero"])
def test_records_teach_what_their_games_do(go, tmp_path, architecture):
    records = [encode(*example) for example in examples_of(5, MOVES, "W")]
    (tmp_path / "data" / "a.pb").write_bytes(b"".join([*records, b"\xff" * 9, *records]))
    (tmp_path / "game.sgf").write_text(sgf_of(5, MOVES, "W+R"))
    keys = [f"network.architecture={architecture}", "go.komi=0.5", "learn.reply_weight=0"]
    log = go("train", *keys, "eval.data=game.sgf", "learn.steps=30").stderr
    assert "1 damaged" in log
    by_game, by_records = (score(go, *keys, f"eval.data={path}") for path in ("game.sgf", "data"))
    assert by_game["accuracy"] == by_records["accuracy"] > 0.6
    assert by_game["loss"] == pytest.approx(by_records["loss"], rel=1e-3)


@pytest.mark.slow
def test_without_eval_all_trains_and_self_play_can_follow(go, headrace, tmp_path):
    (tmp_path / "data" / "a.sgf").write_text(sgf_of(5, MOVES, "?") + sgf_of(5, [0, 1], "B+R"))
    go("train")
    assert len(set(stored_games(headrace, tmp_path))) == 2
    go("train", "data=null", "learn.steps=12", "rollout.visits=2", "rollout.concurrency=2")
    assert len(set(stored_games(headrace, tmp_path))) > 2


def test_refusals(go, tmp_path):
    assert "has no moves" in go("train", status=2).stderr
    (tmp_path / "data" / "a.sgf").write_text(sgf_of(5, MOVES, "B+R"))
    assert "such as 5" in go("train", "go.size=9", status=2).stderr
    assert "too little to hold any out" in go("train", "eval.every=5", status=2).stderr
    assert "missing.pb" in go("train", "eval.data=missing.pb", status=2).stderr
