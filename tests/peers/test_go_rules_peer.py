"""The rules against GNU Go on 1,000 random games, and against Tromp's count of positions."""

import pytest
from support.go_referee import assert_gnugo_agrees

GAMES = {2: 100, 3: 150, 4: 150, 5: 150, 6: 100, 7: 150, 9: 150, 13: 30, 19: 20}


@pytest.mark.parametrize("size", GAMES)
def test_random_games(tool, size):
    assert_gnugo_agrees(tool("go_rules", "games", 2, size, GAMES[size]).stdout)


def test_legal_positions_on_4x4(tool):
    assert int(tool("go_rules", "count", 4).stdout) == 24_318_165
