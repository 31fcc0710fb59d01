"""Files as Python's writers and people make them, read as a run reads them."""

import csv
import functools
import gzip
import io
import json
import random

import pytest
from support.runs import json_lines

LETTERS = [*'abc  ,;|\t""\'\\\n{}[]07', "é", "一", "😀", "\u2028"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture
def ask(tool, tmp_path):
    def run(name, content, *keys, split="train", chunk=0, first=0, count="all", status=0):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(data)
        keys = ["model=org/name", "env.name=calculator", f"data={tmp_path / name}", *keys]
        return tool("data_rows", "print", split, chunk, first, count, *keys, status=status)

    return run


@pytest.fixture
def shuffled(ask):
    """(line, row) as a run gets them."""
    return lambda *args, **options: [
        (int(got["place"].rpartition(":")[2]), got["row"])
        for got in json_lines(ask(*args, **options).stdout)[:-1]
    ]


@pytest.fixture
def read(shuffled):
    """The rows by line."""
    return lambda *args, **options: rows_of(sorted(shuffled(*args, **options), key=lambda x: x[0]))


def rows_of(pairs):
    return [row for _, row in pairs]


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def as_table(rows, **options):
    out = io.StringIO()
    writer = csv.DictWriter(out, rows[0], lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


WRITERS = [
    ("x.jsonl", as_lines),
    ("x.csv", functools.partial(as_lines, ensure_ascii=False)),
    ("x.jsonl", lambda rows: as_lines(rows).replace("\n", "\n \n\n")),
    ("x.json", functools.partial(as_lines, indent=2)),
    ("x.json", json.dumps),
    ("x", functools.partial(json.dumps, indent=1, ensure_ascii=False)),
    ("x.csv", as_table),
    ("x.CSV", functools.partial(as_table, delimiter=";")),
    ("x.csv", lambda rows: "sep=;\n" + as_table(rows, delimiter=";") + ";;\n\n"),
    ("x.tsv", functools.partial(as_table, delimiter="\t")),
    ("x.txt", functools.partial(as_table, delimiter="\t")),
    ("x.jsonl", functools.partial(as_table, quoting=csv.QUOTE_ALL)),
]


def saved(rng, text):
    text = rng.choice([text, text.removesuffix("\n"), "\n" + text])
    data = text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(rng.choice(ENCODINGS))
    if rng.random() < 0.5:
        return data
    cuts = sorted(rng.randrange(len(data)) for _ in range(rng.randrange(3)))
    members = [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    return b"".join(gzip.compress(each, 1) for each in members) + bytes(rng.choice([0, 9]))


@pytest.mark.parametrize("seed", [0, 1, 3, 5])
def test_every_form_gives_the_same_rows_in_the_same_order(shuffled, seed):
    rng = random.Random(seed)
    lengths = [0, 1, 5, 30, 700 * seed]
    rows = [
        {"id": f"{number:03}"}
        | {key: "".join(rng.choices(LETTERS, k=rng.choice(lengths))) for key in ("a", "b")}
        for number in range(2 + 15 * seed)
    ]
    expected = rows_of(shuffled("clean.jsonl", as_lines(rows)))
    assert sorted(expected, key=lambda row: row["id"]) == rows
    for name, write in WRITERS:
        # The last few of a pass lie far apart in the file.
        first = rng.choice([0, len(rows) - 2])
        got = shuffled(name, saved(rng, write(rows)), first=first, count=len(rows) - first)
        assert rows_of(got) == expected[first:], name


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.csv", "id,n\n007, 1.10\n", [{"id": "007", "n": " 1.10"}]),
        ("x.csv", 'a, b\n1, "x, y"\n', [{"a": "1", "b": "x, y"}]),
        ("x.csv", ",a\n0,x\n", [{"a": "x"}]),
        ("x.csv", "a,b,,\n1,,,,,\n2,3\n", [{"a": "1", "b": ""}, {"a": "2", "b": "3"}]),
        ("x.csv", 'a,b\n5",x\n\ufeffa,b\ny,z', [{"a": '5"', "b": "x"}, {"a": "y", "b": "z"}]),
        ("x.csv", "text\ntext\na;b\n", [{"text": "text"}, {"text": "a;b"}]),
        ("x.csv", "cost, net;b\n1;2\n", [{"cost, net": "1", "b": "2"}]),
        ("x.csv", "PAR1,b\n1,2\n", [{"PAR1": "1", "b": "2"}]),
        ("x.tsv", 'a\tb\n"Hi," I said\t"x\n', [{"a": '"Hi," I said', "b": '"x'}]),
        ("x.txt", "Yes, sir\n\n  No, sir \n", [{"text": "Yes, sir"}, {"text": "  No, sir "}]),
        ("x.txt", "[1] A note\n{x}\n", [{"text": "[1] A note"}, {"text": "{x}"}]),
        ("x.text", 'a,b\n{"a":1}\n', [{"text": "a,b"}, {"text": '{"a":1}'}]),
        ("x.txt", "一二三\n一一\n".encode("utf-16-be"), [{"text": "一二三"}, {"text": "一一"}]),
        ("x.txt", "一二三\n一一\n".encode("utf-16-le"), [{"text": "一二三"}, {"text": "一一"}]),
        ("x.txt", "Всё хорошо тут".encode("utf-16-le"), [{"text": "Всё хорошо тут"}]),
        ("x.jsonl", '{"a":NaN,"b":"\\ud83d"}', [{"a": None, "b": "\ufffd"}]),
        ("x.json", '[{"a":1},\n{"a":2},\n]', [{"a": 1}, {"a": 2}]),
        ("x.parquet", '{"a":1}', [{"a": 1}]),
        ("x.csv.gz", "a\n1\n", [{"a": "1"}]),
    ],
)
def test_odd_files(read, name, content, expected):
    assert read(name, content) == expected


NUMBERS = as_lines({"n": number} for number in range(30000)).encode()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("x.jsonl", "{}\n\n42\n", ["x.jsonl:3: ", "found '42'"]),
        ("x.jsonl", '{"a": "cut\n{}\n', ["x.jsonl:1: ", "premature end"]),
        ("x.jsonl", b'{}\r{"a":"\xe9"}', ["x.jsonl:2: ", "byte 7 (0xe9) is not UTF-8"]),
        ("x.jsonl", "{}\n\0\0\0", ["x.jsonl"]),
        ("x.jsonl", "Not found\n", ["x.jsonl:1: ", "expected JSON Lines"]),
        ("x.jsonl", " \n\n", ["has no rows"]),
        ("x.jsonl", "", ["has no rows"]),
        ("x.jsonl", '[{"role":"user"}]\n[{}]\n', ["x.jsonl:2: ", "more after"]),
        ("x.json", '[\n{"a":1},\n{\n"a":x}]', ["x.json:3: ", "at line 2"]),
        ("x.json", '[\n{"a":"1},\n{"a":2}]', ["x.json:2: ", "newline"]),
        ("x.json", '[\n{"a":1},\n', ["x.json:3: ", "cut short"]),
        ("x.json", '[\n{"a":"\\', ["x.json:2: "]),
        ("x.json", '["a", "b"]', ["x.json:1: ", "{...} object"]),
        ("x.json", '{"data": [{"a": 1}]}', ["one object", "jq"]),
        ("x.json", "[]", ["has no rows"]),
        ("x.csv", "a,b\n", ["no rows below its header"]),
        ("x.csv", 'a,b\n"1\r\n1",2\n3\n', ["x.csv:4: ", "1 cell, but the header on line 1 has 2"]),
        ("x.csv", "a,b\n1,2,3\n", ["x.csv:2: ", "3 cells"]),
        ("x.csv", "Title,\na,b\n", ["x.csv:2: ", "column 2 has a value, but no name"]),
        ("x.csv", "\na,b, a\n1,2,3\n", ["x.csv:2: ", "two columns are named 'a'"]),
        ("x.csv", 'a,b\n1,"2\n3,4\n', ["x.csv:2: ", "never closed"]),
        ("x.csv", 'a,b\n1,"2\n3,"4"\n', ["x.csv:2: ", "closing quote"]),
        ("x.tsv", 'a\tb\n"x" y\t2\n3\n', ["x.tsv:2: ", "closing quote"]),
        ("x.csv", "a,b\n1,2\ncafé,3\n".encode("cp1252"), ["x.csv:3: ", "0xe9", "CSV UTF-8"]),
        ("x.txt", "a\nb\nc".encode("utf-16")[:-1], ["x.txt:3: ", "half a character"]),
        ("x.txt", "A stray one.\0\nIt is not UTF-16.\n", ["NUL bytes"]),
        ("x.txt", "a\nb".encode("utf-32"), ["NUL bytes"]),
        ("x.gz", gzip.compress(NUMBERS)[:-1], ["x.gz:30001: ", "cut short"]),
        ("x.gz", gzip.compress(NUMBERS, 0)[:115], ["x.gz:12: ", "cut short"]),
        ("x.gz", gzip.compress(b"{}\n")[:-8] + bytes(8), ["x.gz:2: ", "damaged"]),
        ("x.gz", gzip.compress(b"{}\n") + b"more", ["x.gz:2: ", "damaged"]),
        ("it's.xlsx", "cut", ["Excel", "python3 -c", "it'\\''s.xlsx.jsonl'"]),
        ("x.parquet", "cut", ["Parquet", "does not start as one"]),
        ("x.gz", gzip.compress(b"PAR1\x15\x04"), ["Parquet", "gunzip"]),
        ("x.parquet", "version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
        ("x.zst", b"\x28\xb5\x2f\xfd", ["unzstd"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_bad_files_are_named(ask, name, content, words):
    message = ask(name, content, status=2).stderr
    assert all(each in message for each in words), message


@pytest.mark.parametrize("seed", range(4))
def test_chunks_of_text_lose_nothing_and_do_not_depend_on_the_form(shuffled, seed):
    rng, size = random.Random(seed), [40, 41, 100, 3000][seed]
    words = [f"<{n}>" + "😀é" * rng.choice([0, 1, 2, 30 * seed]) for n in range(800)]
    text = "".join(word + rng.choice([" ", " ", "", "\n", "\n\n"]) for word in words) + "end\n"
    clean = [row["text"] for _, row in shuffled("x.txt", text, chunk=size)]
    assert sorted("".join(clean)) == sorted(text)
    assert all(chunk in text and len(chunk.encode()) <= 2 * size + 2 for chunk in clean)
    assert len(clean) < 2.1 * len(text.encode()) / size
    for _ in range(4):
        again = shuffled("x.txt", saved(rng, text + "\n" * seed), chunk=size)
        assert [row["text"] for _, row in again] == clean


def test_a_chunk_is_whole_lines_and_a_bad_line_in_it_is_named(read, ask):
    chunks = ["one\ntwo\n", "\nthree\n", "four\n"]
    assert read("x.txt", "".join(chunks), chunk=6) == [{"text": chunk} for chunk in chunks]
    assert "x.txt:3: byte 2" in ask("x.txt", b"a\nb\nc\xe9\n", chunk=99, status=2).stderr


def test_columns(read, ask):
    table = "q,prompt,a,b\n1,2,3,4\n"
    mapped = read("x.csv", table, "columns={prompt: q, text: q, a: b, b: a}")
    assert mapped == [{"prompt": "1", "text": "1", "a": "4", "b": "3"}]
    optional = '{"tools": 0}\n{"t": 1}\n'
    assert read("x.jsonl", optional, "columns={tools: t}") == [{}, {"tools": 1}]
    message = ask("x.csv", table, "columns={prompt: Q}", status=2).stderr
    assert "x.csv has no column 'Q'; it has 'q', 'prompt', 'a', 'b'" in message
    assert "in quotes" in ask("x.csv", table, "columns={prompt: 1}", status=2).stderr


def test_held_out_data_may_have_the_expected_names_already(read, tmp_path):
    (tmp_path / "test.csv").write_text("prompt\nx\n")
    keys = ["columns={prompt: q}", f"eval.data={tmp_path / 'test.csv'}"]
    assert read("x.csv", "q\n1\n", *keys, split="eval") == [{"prompt": "x"}]


def test_added_rows_move_no_row_across_the_split(shuffled):
    earlier = set()
    for count in (10, 11, 17, 20, 29, 104):
        held, trained = (
            [line for line, _ in shuffled("x.txt", "row\n" * count, "eval={}", split=split)]
            for split in ("eval", "train")
        )
        assert sorted(held + trained) == list(range(1, count + 1))
        assert count // 10 <= len(held) <= -(-count // 10) and earlier <= set(held)
        earlier = set(held)


def test_a_large_file_resumes_anywhere_in_any_form(shuffled):
    """It has several rows to an index entry, several shuffle windows and gzip access points."""
    count = 270_001
    text = "".join(f"row 😀 {number}\n" for number in range(1, count + 1))
    wide = text.replace("\n", "\r\n").encode("utf-16")
    members = gzip.compress(wide[:3_000_001], 1) + gzip.compress(wide[3_000_001:], 1)
    for first in (32_000, count - 700):
        plain = shuffled("x.txt", text, first=first, count=1500)
        assert all(row["text"] == f"row 😀 {line}" for line, row in plain)
        assert shuffled("x.txt.gz", members, first=first + 300, count=1200) == plain[300:]


def test_a_run_trains_alike_on_a_spreadsheet_and_on_clean_rows(toy):
    rows = [{"prompt": f"say é, {number}\nnow"} for number in range(7)]
    run = toy({"learn.max_staleness": 0, "learn.steps": 2}, rows=rows)
    run.train()
    clean = run.weights(), run.requests()[:16]
    table = as_table([{"Frage": row["prompt"], "": ""} for row in rows], delimiter=";")
    path = run.home / "rows.csv.gz"
    path.write_bytes(gzip.compress(table.replace("\n", "\r\n").encode("utf-16")))
    run.train("--fresh", f"data={path}", "columns={prompt: Frage}")
    assert (run.weights(), run.requests()[:16]) == clean


@pytest.mark.parametrize("task", ["sft", "pretrain"])
def test_supervised_tasks_train_alike_on_any_form(toy, task):
    keys = {"task": task, "learn.steps": 2, "env.command": None}
    run = toy(keys | dict.fromkeys(["rollout.group_size", "rollout.max_tokens"]))
    chats = [
        [{"role": "user", "content": f'"é", {n}'}, {"role": "assistant", "content": "a\nb"}]
        for n in range(6)
    ]
    if task == "sft":
        clean = as_lines({"messages": chat} for chat in chats)
        other = as_table([{"n": 1, "messages": json.dumps(chat)} for chat in chats], delimiter=";")
    else:
        clean = other = "".join(f"Line {number} of the café's menu.\n" for number in range(60))
    weights = []
    for data in (clean.encode(), gzip.compress(other.replace("\n", "\r\n").encode("utf-16"))):
        (run.home / "data").write_bytes(data)
        run.train("--fresh", f"data={run.home / 'data'}")
        weights.append(run.weights())
    assert weights[0] == weights[1]
