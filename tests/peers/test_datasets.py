"""The real `datasets` library as a source of rows: objects, folders, and a mock hub on loopback."""

import datetime
import hashlib
import http.server
import io
import json
import threading
import urllib.parse

import pytest
from headrace import InputError
from headrace._inputs import keep_rows
from support import row_runs
from support.runs import json_lines

datasets = pytest.importorskip("datasets")
numpy = pytest.importorskip("numpy")
pandas = pytest.importorskip("pandas")
pyarrow = pytest.importorskip("pyarrow")

ROWS = [{"text": f"é{n}", "messages": [{"role": "user", "n": n}]} for n in range(600)]
CARD = """---
configs:
- config_name: main
  data_files:
  - {split: train, path: main/train-*}
  - {split: test, path: main/test-*}
- config_name: other
  data_files:
  - {split: train, path: other/train-*}
---
"""


def parquet(rows):
    datasets.Dataset.from_list(rows).to_parquet(out := io.BytesIO())
    return out.getvalue()


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        files, path = self.server.files, urllib.parse.unquote(self.path.partition("?")[0])
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        entries = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ] + [{"type": "directory", "path": name, "oid": "0"} for name in ("main", "other")]
        route = path.partition("/org/rows")[2].split("/")[1:]
        if self.server.down:
            self.answer(503, b"")
        elif "/org/rows" not in path:
            self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif route[:1] in ([], ["revision"]):
            siblings = [{"rfilename": name} for name in files]
            self.answer(200, {"id": "org/rows", "sha": commit, "siblings": siblings})
        elif route[0] == "tree":
            under, deep = "/".join(route[2:]), "recursive=true" in self.path.lower()
            parents = [(each["path"].rpartition("/")[0], each) for each in entries]
            found = [each for parent, each in parents if parent == under or (deep and not under)]
            self.answer(200 if found else 404, found, {"X-Error-Code": "EntryNotFound"})
        elif route[0] == "paths-info":
            asked = urllib.parse.parse_qs(body).get("paths", [])
            self.answer(200, [each for each in entries if each["path"] in asked])
        elif (data := files.get("/".join(route[2:]))) is None:
            self.answer(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": commit}
            first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
            part = data[int(first) : int(last or len(data)) + 1]
            self.answer(206 if "Range" in self.headers else 200, part, headers)

    do_HEAD = do_POST = do_GET

    def answer(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))


@pytest.fixture
def hub(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.down = False
        server.files = {
            "README.md": CARD.encode(),
            "main/train-0.parquet": parquet(ROWS[:300]),
            "main/train-1.parquet": parquet(ROWS[300:]),
            "main/test-0.parquet": parquet([{"text": "held out"}]),
            "other/train-0.parquet": parquet([{"text": "other"}]),
        }
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", address)
        # Whatever the library would send to another host comes here too, and is refused.
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(tool):
    keys = ["print", "train", 0, 0, "all", "model=org/name", "env.name=calculator"]
    return lambda data, **options: tool("data_rows", *keys, f"data={data}", **options)


def rows_in(done):
    lines = json_lines(done.stdout)[:-1]
    return [x["row"] for x in sorted(lines, key=lambda x: int(x["place"].rpartition(":")[2]))]


def test_a_hub_dataset_is_fetched_once_a_commit_and_kept_for_offline_use(hub, ask):
    name = "hf:org/rows/main"
    assert rows_in(ask(name)) == ROWS
    assert "converting" not in ask(name).stderr
    hub.files["main/train-1.parquet"] = parquet(ROWS[:1])
    changed = ROWS[:300] + ROWS[:1]
    assert rows_in(ask(name)) == changed
    hub.down = True
    offline = ask(name)
    assert rows_in(offline) == changed and "fetched before" in offline.stderr
    assert rows_in(ask(name, env={"HF_HUB_OFFLINE": 1})) == changed
    assert "cannot reach the hub" in ask("hf:org/rows/other", status=1).stderr


def test_a_run_takes_the_train_and_test_splits(hub, toy):
    settings = {"data": "hf:org/rows/main:train[:3]", "eval.data": "hf:org/rows/main"}
    hub.files["main/train-0.parquet"] = parquet([{"text": f"row {n}"} for n in range(9)])
    del hub.files["main/train-1.parquet"]
    run = row_runs.make(toy, "sft", None, settings | {"eval.every": 2})
    assert "converting hf:org/rows/main:test" in run.train()
    assert {episode["row"][-2:] for episode in run.episodes()} == {":1", ":2", ":3"}


def test_entries_of_a_mix_read_parquet(toy):
    entries = {"a": {"data": "a.parquet"}, "b": {"data": "b.parquet", "python": "task.py:reward"}}
    run = toy({"env.command": None, "env.mix": entries, "learn.steps": 2, "eval.episodes": 1})
    for name in entries:
        (run.home / f"{name}.parquet").write_bytes(parquet([{"prompt": name, "answer": 1}] * 2))
    (run.home / "task.py").write_text("reward = lambda completions, answer: range(len(answer))")
    run.train()
    assert {(e["env"], e["messages"][0]["content"]) for e in run.episodes()} == {
        ("a", "a"),
        ("b", "b"),
    }
    assert run.evaluate()["failed"] == 0


def test_rows_are_held_out_of_the_split_that_trains(hub, toy):
    hub.files["main/train-0.parquet"] = parquet([{"text": f"row {n}"} for n in range(20)])
    del hub.files["main/train-1.parquet"]
    run = row_runs.make(toy, "sft", None, {"data": "hf:org/rows/main", "eval.every": 2})
    assert "main:test" not in run.train()
    assert run.evaluate()["episodes"] == 2


def test_mistakes_name_what_there_is(hub, ask):
    assert "'main', 'other'" in ask("hf:org/rows", status=2).stderr
    assert "only train, test" in ask("hf:org/rows/main:dev", status=2).stderr
    assert "HF_TOKEN" in ask("hf:org/none", status=2).stderr


def test_a_saved_dataset(ask, tmp_path):
    dataset = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=dataset, test=dataset).save_to_disk(
        tmp_path / "saved", num_shards={"train": 3, "test": 1}
    )
    datasets.load_from_disk(str(tmp_path / "saved/train")).map(lambda row: {"text": "mapped"})
    assert rows_in(ask(tmp_path / "saved/train")) == ROWS
    assert "several splits" in ask(tmp_path / "saved", status=2).stderr


def test_objects_give_their_rows(tmp_path):
    def kept(data):
        with open(keep_rows(tmp_path, data, "data")) as file:
            return json_lines(file.read())

    dataset = datasets.Dataset.from_list(ROWS)
    frame, table = pandas.DataFrame(ROWS), pyarrow.Table.from_pylist(ROWS)
    for data in (
        dataset,
        dataset.to_iterable_dataset(),
        dataset.with_format("numpy"),
        frame,
        table,
    ):
        assert kept(data) == ROWS
    assert kept(dataset.select([5, 2])) == [ROWS[5], ROWS[2]]
    with pytest.raises(InputError, match=r'dataset\["train"\]'):
        kept(datasets.DatasetDict(train=dataset))
    odd = {
        "when": [datetime.datetime(2024, 1, 2), pandas.NaT],
        "n": pandas.array([1, None], dtype="Int64"),
        "list": [numpy.array([0.5, numpy.nan]), numpy.array([1000], "datetime64[ns]")],
    }
    assert kept(pandas.DataFrame(odd)) == [
        {"when": "2024-01-02T00:00:00", "n": 1, "list": [0.5, None]},
        {"when": None, "n": None, "list": ["1970-01-01T00:00:00.000001"]},
    ]
