"""The rules and the SGF that is written, judged by GNU Go."""

import pytest
from support.go_referee import ask_gnugo, assert_gnugo_agrees


@pytest.mark.parametrize(("size", "games"), [(2, 5), (3, 5), (5, 3), (9, 1)])
def test_random_games(tool, size, games):
    assert_gnugo_agrees(tool("go_rules", "games", 1, size, games).stdout)


def test_fixed_handicaps(tool):
    assert_gnugo_agrees(tool("go_rules", "handicaps").stdout)


def test_gnugo_reads_what_is_written(tool, tmp_path):
    path = tmp_path / "game.sgf"
    path.write_text(r"(;SZ[9]KM[650]HA[2]AB[cg][gc]PB[a\];B[aa\]\\]AW[ia];W[ab];B[tt];W[bi])")
    path.write_text(tool("go_rules", "sgf", path).stdout)
    commands = [f"loadsgf {path}", "get_komi", "list_stones black", "list_stones white"]
    assert ask_gnugo(commands) == [["black"], ["6.5"], ["G7", "C3"], ["J9", "A8", "B1"]]
