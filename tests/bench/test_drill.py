"""A short round of the fault drill. tests/peers/test_drill_rounds.py has every fault and task."""

import pytest
from support.drills import drill

KINDS = (
    *("kill-actor", "kill-rank", "kill-redis", "freeze-learner", "cut-off-learner"),
    *("fill-run-folder", "damage-record", "damage-weights", "damage-checkpoint"),
)


@pytest.mark.slow
def test_a_fleet_survives_a_short_drill(build):
    result = drill(build, KINDS, "--tasks=agent")
    assert result["takeovers"] >= 3
    assert result["episodes"] > 0 and result["adopted_weights"] > 0
