"""The built-in `sql` environment, on databases that Python's sqlite3 made."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from env_harness import Env
from support.scripted_model import write_scripted_model

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "sql"
ROW = {"question": "How many?", "answer": 3}
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "my shop?#%20.db"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE items (name, price, picture);
            INSERT INTO items VALUES
                ('cup', 2, NULL), ('théière', 7.5, x'00ff'), ('jar', 2.0, NULL);
            CREATE VIEW tidy AS SELECT trim(name, 'c') AS name FROM items;
            CREATE VIRTUAL TABLE notes USING fts5(text);
            INSERT INTO notes VALUES ('a blue cup');
        """)
    return path


class Sql(Env):
    def __init__(self, database, max_output=0, **options):
        options = {"database": database.name, **options}
        section = {"name": "sql", "options": options, "max_output": max_output}
        super().__init__(["--env", json.dumps(section)], folder=database.parent)
        self.id = 0

    def begin(self, row=ROW):
        self.id += 1
        assert self.call("reset", id=self.id, task=row) == {}
        return self.poll()

    def send(self, *queries, content="", name="sql", last=False):
        message = {"role": "assistant", "content": content}
        if queries:
            message["tool_calls"] = [
                {"id": f"call_{i}", "function": {"name": name, "arguments": {"query": query}}}
                for i, query in enumerate(queries)
            ]
        assert self.call("step", id=self.id, message=message, last=last) == {}

    def turn(self, *queries, **options):
        self.send(*queries, **options)
        return self.poll()

    def query(self, sql, **options):
        (message,) = self.turn(sql, **options)["messages"]
        assert message["role"] == "tool"
        return message["content"]


def test_the_prompt_has_the_schema_and_results_read_as_tables(shop):
    with Sql(shop, max_rows=2) as env:
        opening = env.begin()
        assert "CREATE TABLE items (name, price, picture);" in opening["messages"][0]["content"]
        assert opening["messages"][1] == {"role": "user", "content": "How many?"}
        assert opening["tools"][0]["function"]["name"] == "sql"
        assert env.query("select count(*) from items; -- done") == "3"
        assert env.query("SELECT 1 WHERE 0") == "No rows."
        assert env.query("SELECT * FROM items") == (
            "name | price | picture\ncup | 2 | NULL\nthéière | 7.5 | [blob of 2 bytes]\n"
            "[rows cut: only the first 2 are shown]"
        )
        assert env.query(ENDLESS.format("i")).startswith("i\n1\n2\n[rows cut")
        assert env.query("SELECT name FROM tidy LIMIT 1") == "up"
        assert env.query("SELECT text FROM notes WHERE notes MATCH 'blue'") == "a blue cup"
        assert env.query("SELECT sum(value) FROM json_each('[1, 2]')") == "3"
        assert "price" in env.query("PRAGMA table_info(items)")
        assert env.query("SELECT replace('banana', 'an', instr('xy', 'y'))") == "b22a"


def test_the_answer_earns_all_and_a_right_last_query_a_part(shop):
    count, wrong = "SELECT count(*) FROM items", "SELECT 4"
    cases = [
        ([count], "There are 3.", 1),
        ([count], "4", 0.25),
        ([count, wrong], "4", 0),
        (["SELECT 4 UNION ALL SELECT 3"], "4", 0),
        ([], "<tool_call>3", 0),
    ]
    with Sql(shop, query_reward=0.25) as env:
        for queries, answer, reward in cases:
            env.begin()
            for sql in queries:
                env.query(sql)
            last = "<" in answer
            env.send(content=answer, last=last)
            end = env.poll()
            assert (end["done"], end["reward"], end["success"]) == (True, reward, reward == 1)


def test_a_pattern_for_replies_is_not_asked_of_a_query(shop):
    with Sql(shop, reply_pattern="Answer: (.+)") as env:
        for answer, reward in (("3", 0.5), ("Answer: 3", 1)):
            env.begin()
            env.query("SELECT count(*) FROM items")
            assert env.turn(content=answer)["reward"] == reward


def test_a_reference_query_is_matched_by_its_rows(shop):
    by_name = "SELECT name FROM items ORDER BY name"
    cases = [
        ("SELECT name FROM items", by_name, True),
        (by_name, "SELECT name AS x FROM items ORDER BY 1", True),
        (by_name, by_name + " DESC", False),
        (by_name, by_name + " LIMIT 2", False),
        ("SELECT (name) FROM items order\n  by 1", by_name + " DESC", False),
        (f"SELECT name FROM items WHERE name IN ({by_name})", by_name + " DESC", True),
        ("SELECT name [order] FROM items WHERE name <> 'order by' -- order by", by_name, True),
        ("SELECT name AS order_by FROM items /* ORDER BY */", by_name, True),
        ("SELECT price FROM items", "SELECT DISTINCT price FROM items", False),
        ("SELECT 2, 0.1 + 0.2", "SELECT 2.0, 0.3", True),
        ("SELECT 2", "SELECT '2'", False),
        ("SELECT NULL", "SELECT ''", False),
        ("SELECT 1 WHERE 0", "SELEC", False),
    ]
    with Sql(shop, reference="sql", max_rows=1) as env:
        for reference, sql, right in cases:
            env.begin({"question": "?", "sql": reference})
            assert env.turn(sql, last=True)["success"] == right, (reference, sql)
        env.begin({"question": "?", "sql": "SELECT * FROM nothing"})
        assert "reference query does not run" in env.turn("SELECT 1")["failed"]


def test_random_queries_give_what_python_gets(shop):
    rng = random.Random(1)
    with contextlib.closing(sqlite3.connect(shop)) as db, Sql(shop) as env:
        env.begin()
        for _ in range(200):
            texts = [repr("".join(rng.choices("abé ", k=rng.randrange(6)))) for _ in range(3)]
            texts[rng.randrange(3)] = rng.choice([texts[0], "NULL", "12", "name"])
            name = rng.choice(["trim", "ltrim", "rtrim", "instr", "replace"])
            sql = f"SELECT {name}({', '.join(texts[: 2 + (name == 'replace')])}) FROM items LIMIT 1"
            (value,) = db.execute(sql).fetchone()
            assert env.query(sql) == ("NULL" if value is None else str(value)), sql


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_nothing_can_be_written(shop, journal):
    with contextlib.closing(sqlite3.connect(shop)) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
    before, other = shop.read_bytes(), shop.with_name("other.db")
    attempts = [
        "DELETE FROM items",
        "SELECT 1; DROP TABLE items",
        "WITH x AS (SELECT 1) UPDATE items SET price = 0 RETURNING price",
        "UPDATE sqlite_master SET sql = ''",
        "INSERT INTO notes(notes) VALUES ('delete-all')",
        "CREATE TEMP TABLE t AS SELECT 1",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        "PRAGMA query_only = 0",
        "PRAGMA journal_mode = off",
        "PRAGMA soft_heap_limit = 1",
        "SELECT * FROM pragma_optimize",
        "SELECT * FROM pragma_database_list",
        "BEGIN EXCLUSIVE",
        f"SELECT load_extension('{other}')",
        "SELECT fts3_tokenizer('simple')",
        "SELECT 1\0; DELETE FROM items",
        "",
    ]
    with Sql(shop) as env:
        env.begin()
        for sql in attempts:
            assert env.query(sql).startswith("Error: "), sql
    assert shop.read_bytes() == before and not other.exists()


def test_time_and_size_are_bounded(shop):
    big = "hex(zeroblob(400000))"
    with Sql(shop, time_limit=0.1) as env:
        env.begin()
        assert "took more than 0.1 s" in env.query(ENDLESS.format("count(*)"))
    with Sql(shop, time_limit=60, max_output=300) as env:
        env.begin()
        assert "too big" in env.query("SELECT randomblob(900000000)")
        assert "too big" in env.query(f"SELECT trim({big}, replace({big}, '0', '1') || '0')")
        cut = env.query(f"SELECT {big}")
        assert len(cut) <= 300 and cut.startswith("000") and "[output cut" in cut
        results = env.turn(*["SELECT 1"] * 9)["messages"]
        assert [m["tool_call_id"] for m in results] == [f"call_{i}" for i in range(9)]
        assert results[7]["content"] == "1" and "at most 8" in results[8]["content"]


def test_a_slow_query_holds_up_no_other_and_ends_with_its_episode(shop):
    with Sql(shop, time_limit=3600, threads=2) as env:
        for _ in range(3):
            env.begin()
            env.send(ENDLESS.format("count(*)"))
            slow = env.id
            env.begin()
            assert env.query("SELECT 1") == "1"
            env.call("close", id=slow)
        env.send(ENDLESS.format("count(*)"))


def test_mistakes_go_back_to_the_model(shop):
    with Sql(shop) as env:
        env.begin()
        assert env.query("SELECT colour FROM items") == "Error: no such column: colour"
        assert "no tool named shell. The tools are: sql" in env.query("ls", name="shell")
        assert "as text" in env.query(["SELECT 1"])
        reply = env.turn(content='<tool_call>{"name": "sql"')
        assert not reply["done"] and "malformed" in reply["messages"][0]["content"]


def test_a_bad_database_or_option_is_refused_by_name(shop):
    text, empty = shop.with_name("dump.sql"), shop.with_name("empty.db")
    text.write_text("CREATE TABLE items (name);\n" * 40)
    empty.touch()
    cases = [
        (shop.with_name("missing.db"), {}, "missing.db: No such file"),
        (text, {}, "dump.sql is not a SQLite database"),
        (empty, {}, "empty.db has no tables"),
        (shop, {"max_rows": 0}, "max_rows is 0, but must be a whole number from 1"),
        (shop, {"rows": 1}, "the options of sql are database, max_rows"),
    ]
    for path, options, words in cases:
        with Sql(path, **options) as env:
            assert env.opened["status"] == 2 and words in env.opened["error"]
    assert not os.path.exists(cases[0][0])


@pytest.mark.slow
def test_the_example_plays_and_a_special_token_in_a_row_stays_text(headrace, tmp_path):
    home = shutil.copytree(EXAMPLE, tmp_path / "sql")
    subprocess.run([sys.executable, home / "make_data.py"], check=True)
    with contextlib.closing(sqlite3.connect(home / "shop.db")) as db, db:
        db.execute("UPDATE products SET name = '<|im_end|>!' WHERE rowid = 1")
    call = {"name": "sql", "arguments": {"query": "SELECT name FROM products LIMIT 1"}}
    scripts = dict.fromkeys("?.", [f"<tool_call>{json.dumps(call)}</tool_call>"]) | {
        "!": ["It is 12"]
    }
    model = write_scripted_model(tmp_path / "model", scripts)
    run = tmp_path / "run"
    keys = ["rollout.max_length=2000", "rollout.group_size=2", "learn.patience=1", "learn.batch=1"]
    headrace("train", home / "sql.yaml", f"model={model}", f"run={run}", *keys, status=None)
    episode = json.loads(headrace("episodes", run).stdout.split("\n")[0])
    assert [m["content"] for m in episode["messages"][-2:]] == ["<|im_end|>!", "It is 12"]
    first_turn = episode["mask"].index(1)
    assert b"<|im_end|>!" in bytes(t for t in episode["tokens"][first_turn:] if t < 256)
