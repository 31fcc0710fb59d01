"""`headrace go match`, between scripted programs, GNU Go and networks."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GNUGO = shutil.which("gnugo") or "/usr/games/gnugo"


def scripted(*moves):
    return "gtp:" + shlex.join(
        [sys.executable, "-IS", str(Path(__file__).with_name("scripted_gtp.py")), *moves]
    )


@pytest.fixture
def match(headrace):
    return lambda *args: json.loads(headrace("go", "match", *args, "--json").stdout)


def counts(side):
    return side["won"], side["drawn"], side["lost"]


def moves_of(path):
    return re.findall(r";[BW]\[(\w*)\]", path.read_text())


def test_results_are_the_first_players_by_colour_and_a_draw_is_half(match):
    # One stone owns the board, which equals the komi when Black has it.
    result = match(scripted("B2"), scripted(), "--size=3", "--opening=0", "--games=10")
    assert (result["komi"], result["score"], counts(result)) == (9, 0.75, (5, 5, 0))
    assert (counts(result["as_black"]), counts(result["as_white"])) == ((0, 5, 0), (5, 0, 0))
    assert result["elo"] == pytest.approx(190.85, abs=0.01)
    for end in result["interval"]:  # Wilson's ends are 1.96 of their own deviations away
        assert abs(end - 0.75) == pytest.approx(1.96 * (end * (1 - end) / 10) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(("moves", "forfeits"), [(["resign"], 0), (["A1", "A1"], 2), (["Z9"], 2)])
def test_resigning_or_an_illegal_move_loses(match, moves, forfeits):
    result = match(scripted(*moves), scripted("C3"), "--size=3", "--opening=0", "--games=2")
    assert (counts(result), result["forfeits"], result["elo"]) == ((0, 0, 2), forfeits, None)


def test_openings_vary_and_are_played_with_both_colours(match, headrace, tmp_path):
    terms = [scripted(), scripted("resign"), "--size=9", f"--sgf={tmp_path}"]
    match(*terms, "--games=8")
    openings = [tuple(moves_of(path)[:2]) for path in sorted(tmp_path.glob("*.sgf"))]
    assert openings[::2] == openings[1::2] and len(set(openings)) == 4
    assert set("".join(sum(openings, ()))) <= set("cdefg")

    first = tmp_path / "game-0001.sgf"
    first.write_text(first.read_text().replace("RE[B+", "RE[W+"))
    assert counts(match(*terms, "--games=10")) == (9, 0, 1)
    assert "another `komi`" in headrace("go", "match", *terms, "--komi=6", status=2).stderr


def test_a_folder_is_bound_to_its_terms_by_any_saved_game(match, headrace, tmp_path):
    flags = ["--size=3", "--games=2", f"--sgf={tmp_path}"]
    mistyped = ["go", "match", "gtp:no-such-engine", scripted(), *flags]
    assert "no program" in headrace(*mistyped, status=2).stderr
    assert match(scripted(), scripted(), *flags)["games"] == 2
    (tmp_path / "game-0001.sgf").unlink()
    assert "another `a`" in headrace(*mistyped, status=2).stderr
    (tmp_path / "match.json").unlink()
    assert "games but no match.json" in headrace(*mistyped, status=2).stderr


def test_a_program_that_fails_ends_the_match_and_is_not_left_behind(headrace):
    def fail(player, *flags, status):
        return headrace(
            "go", "match", player, scripted(), "--games=1", *flags, status=status
        ).stderr

    assert re.search(
        "`genmove B`: the program ended.*\n.*out of cheese", fail(scripted("exit"), status=1)
    )
    (pid,) = re.findall(
        r"within --timeout.*\npid (\d+)", fail(scripted("hang"), "--timeout=1", status=1)
    )
    assert not Path(f"/proc/{pid}").exists()
    assert "no-such-engine" in fail("gtp:no-such-engine", status=2)
    assert "write 'gtp:gnugo --mode gtp'" in fail("gnugo --mode gtp", status=2)
    assert "No shell reads it" in fail("gtp:gnugo $(true)", status=2)
    assert "B is missing" in headrace("go", "match", "gtp:gnugo", status=2).stderr


def test_gnu_go_captures_dead_stones_and_agrees_with_the_score(match, tmp_path):
    gnugo = [GNUGO, "--mode=gtp", "--level=1", "--chinese-rules", "--never-resign", "--seed=1"]
    # The scripted stone is dead, but GNU Go passes over it unless it is asked to clean up.
    flags = ["--size=5", "--komi=7.5", "--opening=0", "--games=1", f"--sgf={tmp_path}"]
    assert match(scripted("A1"), "gtp:" + shlex.join(gnugo), *flags)["lost"] == 1
    game = tmp_path / "game-0001.sgf"
    assert moves_of(game)[2:4] == ["", ""] and "RE[W+32.5]" in game.read_text()
    commands = f"loadsgf {game}\nfinal_score\n"
    assert "W+32.5" in subprocess.run(gnugo, input=commands, capture_output=True, text=True).stdout


def test_networks_repeat_their_games_on_any_threads_and_search_wins(match, headrace, tmp_path):
    (tmp_path / "go.yaml").write_text("{task: go, run: run, go: {size: 5, komi: 0.5}}")
    tiny = ["network.blocks=1", "network.channels=16", "learn.window_fill=50", "learn.updates=1"]
    headrace("train", tmp_path / "go.yaml", "learn.steps=1", "eval=null", *tiny)
    players = [tmp_path / "run", tmp_path / "run", "--komi=0.5", "--visits=100", "--visits-b=1"]
    for threads in "12":
        result = match(*players, "--games=8", f"--threads={threads}", f"--sgf={tmp_path / threads}")
        assert result["size"] == 5 and result["score"] >= 0.75
    games = [list(map(moves_of, sorted((tmp_path / threads).glob("*.sgf")))) for threads in "12"]
    assert games[0] == games[1]
    log = headrace("go", "match", *players[:2], "--games=1", "--visits=1").stderr
    assert "was trained with komi 0.5, and the match has 25" in log


def test_go_alone_lists_its_commands(headrace):
    for text in headrace("go", "--help").stdout, headrace("go", "matsh", status=2).stderr:
        assert "go match " in text and "go eval " in text and "env check" not in text
