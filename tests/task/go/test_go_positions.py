"""`headrace go positions`."""

import json
import math
import random

import pytest
from support.go_records import decode, encode, examples_of, quiet_game, sgf_of

MOVES = [*quiet_game(5, 1, 9), 25, 25]
EXAMPLES = list(examples_of(5, MOVES, "W"))
RECORDS = [encode(*example) for example in EXAMPLES]


@pytest.fixture
def export(headrace, tmp_path):
    def run(source, *args):
        out = tmp_path / "out" / "positions.pb"
        done = headrace("go", "positions", source, "-o", out, "--json", *args)
        return out.read_bytes(), json.loads(done.stdout), done.stderr

    return run


def test_a_folder_of_games(export, tmp_path):
    games = tmp_path / "my games"
    (games / "b").mkdir(parents=True)
    (games / "a.SGF").write_text(sgf_of(5, MOVES, "W+R"), encoding="utf-16")
    (games / "b" / "many.sgf").write_text(
        sgf_of(5, [0, 0], "B+R") + sgf_of(5, [3, 4], "0") + sgf_of(5, [1], "?")
    )
    (games / "c.sgf").write_text(sgf_of(19, [360], "B+1"))
    (games / "empty.sgf").touch()
    (games / "._a.sgf").write_bytes(b"\0\5")
    (games / "notes.txt").write_text("(;")
    (games / "b" / "loop").symlink_to(games)
    expected = b"".join(RECORDS + [encode(*example) for example in examples_of(5, [3, 4], "0")])
    written, counts, log = export(games, "--size", 5)
    assert written == expected
    assert counts == dict(positions=13, games=2, broken=2, damaged=0, other_size=1, unfinished=1)
    assert "many.sgf: line 1, column 34: W[ae] is illegal" in log and "empty.sgf: line 1" in log
    assert export(games)[0] == expected + encode(*next(examples_of(19, [360], "B")))


def changed(part, index, value):
    example = [list(EXAMPLES[4][0]), list(EXAMPLES[4][1]), EXAMPLES[4][2]]
    example[part][index] = value
    return encode(*example)


DAMAGE = {
    "value other than 0 and 1": changed(0, 7, 0.5),
    "both colours": changed(0, 25 + MOVES[0], 1),
    "the last plane": changed(0, -1, 0),
    "mcts_policy[3] is nan": changed(1, 3, math.nan),
    "mcts_policy[3] is -1": changed(1, 3, -1),
    "is all 0": changed(1, MOVES[4], 0),
    "game_result is 2": encode(*EXAMPLES[4][:2], 2),
    "450 board_planes": encode([0] * 18 * 25, *EXAMPLES[4][1:]),
    "without liberties": encode([1] * 25 + [0] * 16 * 25, *EXAMPLES[4][1:]),
    "past the end": b"\xff\xff\xff" + RECORDS[4][3:],
    "not a TrainingExample": RECORDS[4][:2] + b"\x0f" + RECORDS[4][3:],
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_record_is_counted_and_skipped(export, tmp_path, reason):
    path = tmp_path / "records"
    path.write_bytes(b"".join([*RECORDS[:4], DAMAGE[reason], *RECORDS[5:]]))
    written, counts, log = export(path)
    assert written == b"".join(RECORDS[:4] + RECORDS[5:])
    assert (counts["positions"], counts["damaged"]) == (10, 1)
    assert f"records: the record at byte {4 * len(RECORDS[0])}: " in log and reason in log


def test_a_wiped_start_and_a_cut_end(export, tmp_path):
    path, wiped = tmp_path / "a.pb", 3 * len(RECORDS[0]) - 100
    path.write_bytes(bytes(wiped) + b"".join(RECORDS)[wiped:-9])
    written, counts, _ = export(path)
    assert (written, counts["damaged"]) == (b"".join(RECORDS[3:-1]), 4)


def test_random_damage_costs_only_the_records_that_it_hits(export, tmp_path):
    rng, path = random.Random(1), tmp_path / "a.pb"
    records = [bytearray(record) for record in RECORDS * 30]
    for record in records[1::3]:
        at = rng.choice([0, 1, 2, 3, rng.randrange(len(record) - 200)])
        record[at : at + rng.randrange(4, 8)] = rng.randbytes(rng.randrange(8, 16))
    path.write_bytes(b"".join(records))
    del records[1::3]
    written, counts, log = export(path)
    assert (written, counts["damaged"]) == (b"".join(records), 110)
    assert len(log.splitlines()) < 15


def test_refusals_leave_the_old_file(headrace, tmp_path):
    out, source = tmp_path / "old.pb", tmp_path / "games"
    out.write_text("old")

    def refusal(*args):
        return headrace("go", "positions", source, "-o", out, *args, status=2).stderr

    assert refusal().startswith("error: cannot read")
    source.mkdir()
    assert "has no moves" in refusal()
    (source / "a.pb").write_text("text")
    assert "no sound SGF game or TrainingExample" in refusal()
    (source / "a.sgf").write_text(sgf_of(5, [1], "?"))
    assert "needs a result" in refusal()
    assert "such as 5" in refusal("--size", 9)
    assert "must name a file for records" in refusal("-o", source / "a.sgf")
    assert out.read_text() == "old"


def test_an_output_within_the_folder_is_not_read_into_itself(headrace, tmp_path):
    (tmp_path / "a.sgf").write_text(sgf_of(5, MOVES, "W+R"))
    out = tmp_path / "all.pb"
    headrace("go", "positions", tmp_path, "-o", out)
    assert "into itself" in headrace("go", "positions", tmp_path, "-o", out, status=2).stderr
    headrace("go", "positions", out, "-o", out)  # which drops a file's damaged records
    assert out.read_bytes() == b"".join(RECORDS)


def test_a_run(export, headrace, tmp_path):
    config, games = tmp_path / "go.yaml", tmp_path / "games.sgf"
    config.write_text(
        "{task: go, run: run, go: {size: 5}, network: {blocks: 1, channels: 16},"
        " rollout: {visits: 4, concurrency: 2}, learn: {steps: 1, updates: 1, window_fill: 40}}"
    )
    headrace("train", config, "--threads", 1)
    lines = [
        json.loads(line) for line in headrace("episodes", tmp_path / "run").stdout.splitlines()
    ]
    searched, counts, _ = export(tmp_path / "run")
    assert counts["positions"] == sum(line["positions"] for line in lines if line["result"]) > 0
    games.write_text("".join(line["sgf"] for line in lines))
    played = {(planes, result) for planes, _, result in decode(export(games)[0])}
    for planes, policy, result in decode(searched):
        assert (planes, result) in played and sum(policy) == pytest.approx(1)
        assert not any(policy[point] for point in range(25) if planes[point] or planes[25 + point])
    assert any(max(policy) < 0.99 for _, policy, _ in decode(searched))
