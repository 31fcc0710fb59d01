"""Parquet and Arrow as `data`, through the binary. tests/peers/test_datasets.py has the hub."""

import datetime
import decimal
import json
import random
import sys
import uuid

import pyarrow
import pyarrow.parquet
import pytest
from headrace import InputError
from headrace.convert import cache
from headrace.convert.hub import Dataset
from headrace.convert.shards import Shards
from support import row_runs
from support.runs import json_lines


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/headrace/data"


@pytest.fixture
def ask(tool):
    keys = ["print", "train", 0, 0, "all", "model=org/name", "env.name=calculator"]
    return lambda data, **options: tool("data_rows", *keys, f"data={data}", **options)


def write(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pyarrow.Table.from_pylist(rows) if isinstance(rows, list) else rows
    pyarrow.parquet.write_table(table, path, **options)
    return path


def read(path):
    return json_lines(cache.converted(Shards(str(path))).read_text())


def test_a_file_is_converted_once_and_again_when_it_changes(ask, tmp_path):
    path = write(tmp_path / 'it\'s "$(my)" [data]', [{"a": 1}])
    (tmp_path / "pyarrow.py").write_text("raise SystemExit('the current folder is searched')")
    first, second = ask(path, cwd=tmp_path), ask(path)
    assert json_lines(first.stdout)[0] == {"place": f"{path}:1", "row": {"a": 1}}
    assert second.stdout == first.stdout
    assert "converting" in first.stderr and "converting" not in second.stderr
    write(path, [{"a": 2}])
    assert json_lines(ask(path).stdout)[0]["row"] == {"a": 2}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["agent", "dpo"])
def test_shards_train_as_json_lines_do(toy, task):
    settings = {"learn.steps": 1, "learn.max_staleness": 0, "eval.every": 1}
    rows = row_runs.rows_for(task)
    run = row_runs.make(toy, task, rows, settings) if task == "dpo" else toy(settings, rows=rows)
    run.train(f"eval.data={run.home}/rows.jsonl")
    expected = run.weights(), run.evaluate(f"eval.data={run.home}/rows.jsonl")
    write(run.home / "shards/part-10.parquet", rows[3:])
    write(run.home / "shards/part-9.parquet", rows[:3])
    held_out = f"eval.data={run.home}/shards/*.parquet"
    log = run.train("--fresh", f"data={run.home}/shards", held_out)
    assert log.count("converting") == 2
    assert (run.weights(), run.evaluate(held_out)) == expected


def test_values_get_a_json_form(tmp_path):
    moment = pyarrow.timestamp("ns", "UTC")
    cases = {
        "date": (datetime.date(2024, 2, 29), None, "2024-02-29"),
        "nanoseconds": (
            [1_000_001_001],
            pyarrow.list_(moment),
            ["1970-01-01T00:00:01.000001+00:00"],
        ),
        "time": (datetime.time(1, 2), None, "01:02:00"),
        "duration": (datetime.timedelta(milliseconds=1500), None, 1.5),
        "decimal": (decimal.Decimal("0.00000010"), None, "0.00000010"),
        "text": ("é\0".encode(), None, "é\0"),
        "bytes": (b"\xff", None, {"base64": "/w=="}),
        "numbers": ([float("nan"), float("-inf"), 0.1], None, [None, None, 0.1]),
        "map": ([(1, "a")], pyarrow.map_(pyarrow.int8(), pyarrow.string()), {"1": "a"}),
        "nested": ([{"n": 2**53 + 1, "m": None}], None, [{"n": 2**53 + 1, "m": None}]),
        "uuid": (bytes(16), pyarrow.uuid(), str(uuid.UUID(int=0))),
    }
    columns = {name: pyarrow.array([value], kind) for name, (value, kind, _) in cases.items()}
    path = write(tmp_path / "a.parquet", pyarrow.table(columns | {"__index_level_0__": [7]}))
    assert read(path) == [{name: case[2] for name, case in cases.items()}]


@pytest.mark.parametrize("seed", range(6))
def test_rows_keep_their_order_however_they_are_sharded(tmp_path, seed):
    draw = random.Random(seed)
    letters = ["a", "\n", "\u2028", "😀", '"', "\\"]
    rows = [{"n": n, "text": "".join(draw.choices(letters, k=4))} for n in range(700)]
    cuts = [0, *sorted(draw.choices(range(700), k=11)), 700]
    table, folder = pyarrow.Table.from_pylist(rows), tmp_path / "my [shards]"
    folder.mkdir()
    for index in range(12):
        part, path = table[cuts[index] : cuts[index + 1]], folder / f"{index}.arrow"
        if (kind := draw.randrange(3)) == 0:
            write(path.with_suffix(".parquet"), part, row_group_size=draw.randint(1, 300))
        elif kind == 1:
            with pyarrow.ipc.new_file(path, part.schema) as writer:
                writer.write(part)
        else:
            with pyarrow.ipc.new_stream(path, part.schema) as writer:
                writer.write(part)
    assert read(folder / "*") == rows
    for name in ("._0.parquet", "_SUCCESS", "README.md", "cache-1.arrow"):
        (folder / name).write_text("no shard")
    assert read(folder) == rows


def test_folders_of_partitions_and_of_splits(tmp_path):
    write(tmp_path / "table/lang=a%20b/0.parquet", [{"n": 1}])
    assert read(tmp_path / "table") == [{"lang": "a b", "n": 1}]
    write(tmp_path / "repo/data/train-0.parquet", [{"n": 1}])
    write(tmp_path / "repo/data/test-0.parquet", [{"n": 2}])
    with pytest.raises(InputError, match=r"several splits \(test, train\)"):
        read(tmp_path / "repo")
    assert read(tmp_path / "repo/**/train*.parquet") == [{"n": 1}]


def test_a_failed_conversion_leaves_no_rows_behind(tmp_path, caches):
    write(tmp_path / "d/0.parquet", [{"n": 1}])
    second = write(tmp_path / "d/1.parquet", [{"n": 2}])
    second.write_bytes(second.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot read .*1.parquet"):
        read(tmp_path / "d")
    assert [path.suffix for path in caches.iterdir()] == [".lock"]
    second.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="git lfs pull"):
        read(tmp_path / "d")
    write(second, pyarrow.table({"when": pyarrow.array([2**31 - 1], pyarrow.date32())}))
    with pytest.raises(InputError, match="column 'when'"):
        read(tmp_path / "d")


def test_errors_say_what_to_install_or_write(ask, tmp_path):
    path = write(tmp_path / "a.parquet", [{"a": 1}])
    (tmp_path / "pyarrow.py").write_text("raise ModuleNotFoundError('none', name='pyarrow')")
    lacking = ask(path, env={"PYTHONPATH": tmp_path}, status=2).stderr
    assert f"{sys.executable} -m pip install pyarrow" in lacking
    assert "pip install" in ask(path, env={"HEADRACE_PYTHON": "false"}, status=2).stderr
    assert "needs Python" in ask(path, env={"HEADRACE_PYTHON": "/none"}, status=2).stderr
    assert "no Parquet or Arrow file" in ask(tmp_path / "*.pq", status=2).stderr
    assert "hf:OWNER/NAME" in ask("hf://datasets/a/b", status=2).stderr
    assert "HF_HUB_OFFLINE is set" in ask("hf:a/b", env={"HF_HUB_OFFLINE": 1}, status=1).stderr
    assert "write hf:a/b" in ask("a/b", cwd=tmp_path, status=2).stderr
    assert "No such file" in ask(tmp_path / "a.jsonl", status=2).stderr


def test_the_spelling_of_a_hub_dataset(headrace, tmp_path):
    spelling = "hf:a/b.c/main@refs/pr/1:test_x[:50]"
    parts = Dataset(spelling, "train")
    assert (parts.repo, parts.config, parts.revision) == ("a/b.c", "main", "refs/pr/1")
    assert (parts.split, parts.limit) == ("test_x", 50)
    assert Dataset("hf:a/b", "test").name == "hf:a/b:test"
    (tmp_path / "a.yaml").write_text(f"model: a/b\ndata: {spelling}\neval: {{data: hf:a/b:dev}}")
    keys = json.loads(headrace("config", tmp_path / "a.yaml", "--json").stdout)
    assert (keys["data"], keys["eval.data"]) == (spelling, "hf:a/b:dev")
    assert f'data: "{spelling}"\n' in headrace("config", tmp_path / "a.yaml").stdout
