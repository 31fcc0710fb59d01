"""`go eval`, on a Leela Zero file that is small enough to follow by hand."""

import gzip
import json
import math

import pytest

SIZE = 5
POINTS = SIZE * SIZE
GAME = "(;GM[1]SZ[5]KM[7.5];B[be];W[dc](;B[aa])(;B[cc]))"  # B1, D3, A5


def one_hot(count, *places):
    return [int(place in places) for place in range(count)]


def leela_lines(version=1):
    """One channel, which is 1 on the point to the right of each stone of the mover's opponent.

    The policy's logits are 3 there, and 1 for the pass. The value is tanh(0.25 for each of them).
    """

    def conv(weights, outputs=1):  # (2 * sum + 3 - 3) / sqrt(4)
        return [[2 * weight for weight in weights], *([n] * outputs for n in (3, 3, 4 - 1e-5))]

    stem = conv(one_hot(18 * 9, 8 * 9 + 3))
    policy = [3 * n for move in range(POINTS) for n in one_hot(2 * POINTS, POINTS + move)]
    return [
        [version],
        *stem,
        *conv([1] * 9),
        *conv([0] * 9),
        *conv([0, 1], outputs=2),
        policy + [0] * 2 * POINTS,
        one_hot(POINTS + 1, POINTS),
        *conv([1]),
        [1] * POINTS + [0] * POINTS * 255,
        [0] * 256,
        [0.25] + [0] * 255,
        [0],
    ]


def text_of(lines):
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


@pytest.fixture
def evaluate(headrace, tmp_path):
    def run(net=None, *options, game=GAME, status=0):
        (tmp_path / "net").write_bytes(text_of(leela_lines()).encode() if net is None else net)
        (tmp_path / "game.sgf").write_text(game)
        return headrace("go", "eval", "net", "game.sgf", *options, cwd=tmp_path, status=status)

    return run


def test_the_raw_network_on_the_main_line(evaluate):
    result = json.loads(evaluate(None, "--json").stdout)
    odds = [math.exp(3 * logit) for logit in one_hot(POINTS, 2, 21)] + [math.e]
    assert result["policy"] == pytest.approx([odd / sum(odds) for odd in odds], rel=1e-4)
    assert result["winrate"] == pytest.approx((1 + math.tanh(0.5)) / 2, abs=1e-5)
    assert (result["to_move"], result["size"], result["lead"]) == ("white", SIZE, None)
    words = evaluate().stdout.split()
    assert words[:6] == ["to", "move", "White", "winrate", "73.1%", "moves"]
    assert {words[6], words[8]} == {"C1", "B5"} and words[10] == "pass"
    assert json.loads(evaluate(None, "--json", "--symmetry=3").stdout)["policy"] != result["policy"]


@pytest.mark.parametrize(("game", "value"), [(GAME, -0.5), ("(;SZ[5];B[aa];W[cc])", 0.25)])
def test_format_2_has_the_value_for_black(evaluate, game, value):
    done = evaluate(text_of(leela_lines(2)).encode(), "--json", game=game)
    assert json.loads(done.stdout)["winrate"] == pytest.approx((1 + math.tanh(value)) / 2, abs=1e-5)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", " \r\n").encode("utf-8-sig"),
        lambda text: text.replace(" ", "\t").rstrip().encode("utf-16"),
    ],
    ids=["gzip", "windows", "utf-16"],
)
def test_other_ways_of_saving(evaluate, save):
    assert (
        evaluate(save(text_of(leela_lines())), "--json").stdout == evaluate(None, "--json").stdout
    )


def test_bad_input_is_named(evaluate, headrace, tmp_path):
    text = text_of(leela_lines()).encode()
    assert "net:24: the line has" in evaluate(text[:-3000], status=2).stderr
    assert "net:" in evaluate(gzip.compress(text)[:-20], status=2).stderr
    assert "plays only on 5x5, not on 9x9" in evaluate(game="(;SZ[9])", status=2).stderr
    assert "game.sgf" in evaluate(game="(;SZ[5];B[", status=2).stderr
    assert "FILE.sgf is missing" in headrace("go", "eval", "net", status=2).stderr
    binary = b"g170-b6c96\n8\n22\n19\n@BIN@" + b"a\0" * 400 + b"\0\xd8" * 2
    assert "KataGo's networks cannot" in evaluate(gzip.compress(binary), status=2).stderr
    (tmp_path / "binary").write_bytes(binary)
    swapped = headrace("go", "eval", "game.sgf", "binary", cwd=tmp_path, status=2)
    assert "game.sgf:1: this is not a network" in swapped.stderr
