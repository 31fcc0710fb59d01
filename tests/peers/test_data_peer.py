"""Files that pandas and pyarrow write are read, or converted by the line that refuses them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.runs import json_lines

pandas = pytest.importorskip("pandas")
pyarrow = pytest.importorskip("pyarrow")

FLAT = [{"id": "007", "text": 'é, "😀"\nNA'}, {"id": "1.10", "text": "NA"}]
NESTED = [
    {"id": "a", "messages": [{"role": "user", "content": "é"}], "n": 2**53 + 1, "x": 0.1 + 0.2},
    {"id": "b", "messages": [], "n": None, "x": 1e-20},
]


@pytest.fixture
def ask(tool):
    keys = ["print", "train", 0, 0, "all", "model=org/name", "env.name=calculator"]
    return lambda path, **options: tool("data_rows", *keys, f"data={path}", **options)


def rows_in(done):
    return sorted((got["row"] for got in json_lines(done.stdout)[:-1]), key=lambda row: row["id"])


def write_stream(frame, path):
    with pyarrow.ipc.new_stream(path, frame.schema) as writer:
        writer.write(frame)


@pytest.mark.parametrize("kind", ["parquet", "feather", "stream"])
def test_the_package_converts_the_file(ask, tmp_path, kind):
    path, table = tmp_path / "data", pyarrow.Table.from_pylist(NESTED)
    if kind == "stream":
        write_stream(table, str(path))
    else:
        module = pytest.importorskip(f"pyarrow.{kind}")
        (module.write_table if kind == "parquet" else module.write_feather)(table, str(path))
    assert rows_in(ask(path, env={"XDG_CACHE_HOME": tmp_path})) == NESTED


def test_the_line_converts_a_workbook(ask, tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / 'it\'s "$(my)" data'
    pandas.DataFrame(FLAT).to_excel(tmp_path / "x.xlsx", index=False)
    (tmp_path / "x.xlsx").rename(path)
    line = ask(path, status=2).stderr.splitlines()[-1]
    folders = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": folders})
    assert rows_in(ask(f"{path}.jsonl")) == FLAT


def test_what_pandas_writes(ask, tmp_path):
    frame = pandas.DataFrame(FLAT)
    frame.to_csv(tmp_path / "a.csv.gz")
    frame.to_csv(tmp_path / "b.tsv", sep="\t", encoding="utf-16", index=False)
    frame.to_json(tmp_path / "c.json", orient="records", indent=2)
    frame.to_json(tmp_path / "d.json.gz", orient="records", lines=True)
    for path in tmp_path.iterdir():
        assert rows_in(ask(path)) == FLAT
    frame.to_json(tmp_path / "columns.json")
    assert 'orient="records"' in ask(tmp_path / "columns.json", status=2).stderr
