"""Imported and exported networks against Leela Zero itself, whose heat map has thousandths."""

import gzip
import json
import random
import re
import shutil
import sys

import pytest
from conftest import ROOT, run
from peers import go_reference

sys.path.append(str(ROOT / "bench"))
import go_leela  # noqa: E402

LEELAZ = shutil.which("leelaz") or "/usr/games/leelaz"
LETTERS = "abcdefghijklmnopqrs"


def scattered(count):
    points = [x + y for x in LETTERS[::2] for y in LETTERS[1:]]  # open columns keep all alive
    moves = random.Random(count).sample(points, count)
    return "".join(f";{'BW'[i % 2]}[{move}]" for i, move in enumerate(moves))


GAMES = [
    "",
    scattered(3),
    scattered(120),
    ";B[ab];W[aa];B[tt];W[qd];B[ba];W[];B[cc]",  # a capture and passes
    "HA[2]AB[dp][pd]PL[W];W[qq];B[cc];W[dq]",
]


def leela_outputs(net, paths):
    script = "".join(f"loadsgf {path}\nheatmap 0\n" for path in paths) + "quit\n"
    log = run(LEELAZ, "--cpu-only", "--gtp", "-t", 1, "-w", net, stdin=script).stderr
    found = re.findall(r"((?:(?: *\d+ ){19}\n){19})pass: (\d+)\nwinrate: (\S+)", log)
    assert len(found) == len(paths), log
    for rows, passing, winrate in found:
        cells = [cell for row in reversed(rows.splitlines()) for cell in row.split()]
        yield [int(cell) for cell in (*cells, passing)], float(winrate)


def check_agreement(headrace, folder, ours, theirs):
    paths = [folder / f"{number}.sgf" for number in range(len(GAMES))]
    for path, game in zip(paths, GAMES, strict=True):
        path.write_text(f"(;GM[1]FF[4]SZ[19]KM[7.5]{game})")
    winrates, hottest = set(), 0
    for path, (heat, winrate) in zip(paths, leela_outputs(theirs, paths), strict=True):
        result = json.loads(headrace("go", "eval", ours, path, "--json").stdout)
        assert result["winrate"] == pytest.approx(winrate, abs=1e-4), path.read_text()
        # It rounds down, and shows 0 on stones.
        shown = [(1000 * p, h) for p, h in zip(result["policy"], heat, strict=True) if h]
        assert len(shown) > 20
        assert all(-0.05 < exact - rounded < 1.05 for exact, rounded in shown)
        winrates.add(round(winrate, 4))
        hottest = max(hottest, *heat)
    assert len(winrates) == len(GAMES) and hottest > 10


@pytest.mark.parametrize(("blocks", "channels", "version"), [(3, 32, 1), (1, 24, 2)])
def test_an_imported_network(headrace, tmp_path, blocks, channels, version):
    plain, packed = tmp_path / "net.txt", tmp_path / "net.gz"
    go_leela.write_network(plain, blocks, channels, version)
    packed.write_bytes(gzip.compress(plain.read_bytes().replace(b"\n", b"\r\n"), 1))
    check_agreement(headrace, tmp_path, packed, plain)


@pytest.mark.parametrize("name", ["exported.txt", "exported.gz"])
def test_an_exported_network(headrace, tool, tmp_path, name):
    shape = {"architecture": "zero", "planes": 17, "blocks": 2, "channels": 32, "size": 19}
    go_reference.write_random_network(shape, tmp_path / "net")
    tool("go_network", tmp_path / "net", tmp_path / name)
    check_agreement(headrace, tmp_path, tmp_path / "net", tmp_path / name)
