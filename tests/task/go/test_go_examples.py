"""The Go examples: their configs, and the network that is shipped."""

import json
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
NETWORK = EXAMPLES / "go-9x9.safetensors"


@pytest.mark.parametrize(("board", "terms"), [("7x7", "SZ[7]KM[9]"), ("9x9", "SZ[9]KM[7.5]")])
def test_a_config_trains(headrace, tmp_path, board, terms):
    small = ["learn.steps=1", "learn.window_fill=1", "learn.updates=1", "learn.batch=2"]
    quick = ["rollout.concurrency=1", "rollout.visits=2", "rollout.komi_share=0", "eval.every=0"]
    headrace("train", EXAMPLES / f"go-{board}.yaml", f"run={tmp_path / 'run'}", *small, *quick)
    assert terms in headrace("episodes", tmp_path / "run").stdout


@pytest.mark.slow
def test_the_shipped_network_beats_gnu_go_at_its_lowest_level(headrace):
    assert NETWORK.stat().st_size < 2_000_000
    gnugo = shutil.which("gnugo") or "/usr/games/gnugo"
    rival = f"gtp:{gnugo} --mode gtp --level 0 --chinese-rules --seed 1"
    done = headrace("go", "match", NETWORK, rival, "--games=2", "--visits=100", "--json")
    assert json.loads(done.stdout)["won"] == 2
