"""What a later release stored is refused by name, and stays as it is."""

import contextlib
import json
import pickle
import re
import shutil
import sqlite3
import struct

import pytest
import support.drills  # noqa: F401  (puts bench/ on the path)
from formats.samples import ARCHIVES, Samples

# isort: split
from drill_store import xxh3

LATER, FAILED = 9, 4
REFUSAL = rf"has format (version )?{LATER}\b.*; (use a newer|use the same|make it anew|call)"
GO_GAME = "match/game-0001.sgf"


@pytest.fixture
def samples(headrace, tmp_path):
    # The brackets would be a pattern to a careless search of the folder.
    samples = Samples(headrace, tmp_path / "[samples]").unpack(ARCHIVES[-1])
    samples.end_lease()
    return samples


def in_json(path):
    """The last line only, if there are several."""
    text = path.read_text()
    *lines, last = text.splitlines() if path.suffix == ".jsonl" else [text]
    path.write_text("\n".join([*lines, json.dumps(json.loads(last) | {"format": LATER})]) + "\n")


def in_header(path):
    data = path.read_bytes()
    path.write_bytes(data[:8] + struct.pack("<Q", LATER) + data[16:])


def in_metadata(path):
    key = b'"headrace_go_format":"%d"'
    path.write_bytes(path.read_bytes().replace(key % 1, key % LATER))


def in_database(path):
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.execute(f"PRAGMA user_version = {LATER}")


def files_of(samples):
    """But for SQLite's index and turns, which any reader makes, and an empty log."""
    paths = (p for p in samples.home.rglob("*") if p.is_file() and p.name != "lock")
    files = {p: p.read_bytes() for p in paths if not p.name.endswith(("-shm", "-turns", ".log"))}
    return {path: data for path, data in files.items() if data}


def check_refusal(samples, command, name):
    said = samples.headrace(*command.split(), status=2).stderr.splitlines()[-1]
    assert name in said and re.search(REFUSAL, said), said


@pytest.mark.parametrize(
    ("pattern", "raise_format", "commands"),
    [
        ("agent/run.json", in_json, "train agent.yaml; status agent; episodes agent"),
        ("agent/run.json", in_json, "export agent --to=new; eval agent.yaml"),
        ("agent/store.db", in_database, "train agent.yaml; status agent; actor agent.yaml"),
        ("agent/checkpoints/*2/*.json", in_json, "train agent.yaml; export agent --to=new"),
        (
            "agent/checkpoints/*0/*.json",
            in_json,
            "learner agent.yaml; eval agent.yaml --checkpoint=0",
        ),
        ("agent/evals.jsonl", in_json, "train agent.yaml; status agent"),
        ("agent/timeline.jsonl", in_json, "train agent.yaml"),
        ("agent/mix.json", in_json, "train agent.yaml"),
        ("agent/data-checksum-a.json", in_json, "train agent.yaml"),
        ("agent/weights-*.bin", in_header, "train agent.yaml"),
        ("dpo/data-checksum.json", in_json, "train dpo.yaml"),
        ("go/gate.bin", in_header, "train go.yaml; train go.yaml gate=null"),
        ("go/checkpoints/*2/*.json", in_json, f"go eval go {GO_GAME}"),
        ("network/*.safetensors", in_metadata, f"go eval network {GO_GAME}; go gtp network"),
        ("match/match.json", in_json, "go match network go --visits=2 --sgf=match"),
        ("q8.tiles", in_header, "inspect q8.tiles; score q8.tiles"),
        (
            "adapter/headrace-export.json",
            in_json,
            "export agent --to=adapter; chat model --adapter=adapter",
        ),
    ],
)
def test_a_later_file(samples, pattern, raise_format, commands):
    (path,) = samples.home.glob(pattern)
    raise_format(path)
    before = files_of(samples)
    for command in commands.split("; "):
        check_refusal(samples, command, str(path.relative_to(samples.home)))
        assert files_of(samples) == before, command


@pytest.mark.parametrize(
    ("run", "field", "start"),
    [
        ("agent", 15, b""),
        ("dpo", 15, b""),
        ("go", 31, b""),
        # A later format may give a field another type: here, a text for the first number.
        ("agent", 15, b"\x0a\x01x"),
        ("go", 31, b"\x0a\x01x"),
    ],
)
def test_a_later_record(samples, run, field, start):
    tag = bytes([field << 3]) if field < 16 else bytes([field << 3 & 127 | 128, field >> 4])
    for number, record in samples.sql(run, "SELECT id, record FROM records"):
        assert record[-1 - len(tag) : -1] == tag
        record = start + record[:-1] + bytes([LATER])
        (checksum,) = struct.unpack("q", struct.pack("Q", xxh3(record, number)))
        update = "UPDATE records SET record = ?, checksum = ? WHERE id = ?"
        samples.sql(run, update, record, checksum, number)
    check_refusal(samples, f"episodes {run}", f"{run}: ")
    # Without a checkpoint, every group is waiting to train again.
    shutil.rmtree(samples.home / run / "checkpoints")
    records = samples.sql(run, "SELECT * FROM records")
    check_refusal(samples, f"train {run}.yaml", f"/{run}: ")
    assert samples.sql(run, "SELECT * FROM records")[: len(records)] == records
    assert samples.sql(run, "SELECT count(*) FROM groups WHERE stage = ?", FAILED) == [(0,)]


def test_a_later_manifest(samples):
    samples.sql("agent", f"UPDATE manifest SET text = json_set(text, '$.format', {LATER})")
    check_refusal(samples, "actor agent.yaml", "the manifest of")


def test_a_later_run_on_redis(samples):
    with samples.redis() as redis:
        redis.command("HSET", redis.run_key, "format", LATER)
        keys = redis.command("KEYS", "*")
        before = [redis.command("DUMP", key) for key in keys], files_of(samples)
        for command in ("train fleet.yaml", "actor fleet.yaml", "status fleet"):
            check_refusal(samples, command, redis.url)
        assert ([redis.command("DUMP", key) for key in keys], files_of(samples)) == before


def test_a_later_spool_entry(samples):
    path = min(samples.home.glob("spool/*/*.group"))
    in_header(path)
    before = path.read_bytes()
    with samples.redis():
        check_refusal(samples, "actor fleet.yaml learn.steps=4", path.name)
    assert path.read_bytes() == before


def test_a_later_pickle(samples):
    (samples.home / "code.pickle").write_bytes(pickle.dumps({"format": LATER, "objects": {}}))
    command = "train agent.yaml run=new env=null env.python=code.pickle:reward"
    check_refusal(samples, command, "code.pickle")
