"""`go bench`, on a Leela Zero file of one narrow block."""

import json

import pytest

CHANNELS, POINTS = 16, 361


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    def convolution(inputs, outputs):
        return [inputs * outputs, outputs, outputs, outputs]

    tower = convolution(18 * 9, CHANNELS) + 2 * convolution(CHANNELS * 9, CHANNELS)
    policy = [*convolution(CHANNELS, 2), 2 * POINTS * (POINTS + 1), POINTS + 1]
    value = [*convolution(CHANNELS, 1), POINTS * 256, 256, 256, 1]
    path = tmp_path_factory.mktemp("go") / "weights.txt"
    path.write_text("1\n" + "".join(" ".join("0" * n) + "\n" for n in tower + policy + value))
    return path


def test_reports_both_rates(headrace, net):
    quick = ("go", "bench", net, "--seconds", "0.02")
    report = json.loads(headrace(*quick, "--threads", "2", "--json").stdout)
    assert report["evals_per_s"] > 0
    assert report["visits_per_s"] >= report["search_evals_per_s"] > 0
    assert (report["size"], report["channels"], report["threads"]) == (19, CHANNELS, 2)
    assert "visits/s" in headrace(*quick).stdout


@pytest.mark.parametrize(
    ("flag", "words"), [("--size=9", "19"), ("--size=20", "--size"), ("--seconds=0", "--seconds")]
)
def test_refuses_bad_flags(headrace, net, flag, words):
    assert words in headrace("go", "bench", net, flag, status=2).stderr


def test_names_a_missing_network(headrace, tmp_path):
    assert "nowhere" in headrace("go", "bench", tmp_path / "nowhere", status=2).stderr
