"""What the supervised tasks make of their rows, as `episodes` shows it."""

import csv
import json
import random

import pytest
from support import row_runs, tiny_models
from support.row_runs import assistant, by_line, spell, user
from support.runs import Run

END = "<|im_end|>"
ASKED = f"<|im_start|>user\nq{END}\n<|im_start|>assistant\n"
# As Qwen3's, it drops earlier thoughts and gives the last turn one.
REWRITING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role != 'assistant' %}{{ m.content }}"
    "{% elif loop.last and '|' not in m.content %}|{{ m.content }}"
    "{% elif loop.last %}{{ m.content }}{% else %}{{ m.content.split('|')[-1] }}{% endif %}"
    "{% for call in m.tool_calls %}({{ call.function.name }}){% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    "{% if tools and not add_generation_prompt %}{{ tools | length }} tools{% endif %}"
)


def one_pass(toy, task, rows, settings=None, *args):
    keys = {"learn.steps": None, "learn.epochs": 1, "learn.batch": 1}
    run = row_runs.make(toy, task, rows, keys | (settings or {}))
    return run, run.train(*args)


def spelled(run):
    return [[spell(episode) for episode in group] for group in by_line(run.episodes())]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def test_every_shape_of_sft(toy):
    shared_gpt = [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]
    cases = [
        ({"text": "abc"}, f"a«bc{END}»"),
        ({"text": f"abc{END}", "messages": None}, f"a«bc{END}»"),
        ({"prompt": "ab", "completion": "cd"}, f"ab«cd{END}»"),
        ({"prompt": "ab", "completion": ""}, f"ab«{END}»"),
        ({"prompt": [user("q")], "completion": [assistant("a")]}, f"{ASKED}«a{END}\n»"),
        ({"prompt": "q", "completion": [assistant("a")]}, f"{ASKED}«a{END}\n»"),
        (
            {"prompt": [user("q"), assistant("x"), user("q")], "completion": "a"},
            f"{ASKED}x{END}\n{ASKED}«a{END}\n»",
        ),
        (
            {"messages": [user("q"), assistant("a", tool_calls=None), user("q"), assistant("")]},
            f"{ASKED}«a{END}»\n{ASKED}«{END}»\n",
        ),
        ({"conversations": shared_gpt}, f"{ASKED}«a{END}»\n"),
        ({"input_ids": [97, 98, 99]}, "a«bc»"),
        ({"input_ids": [97, 98, 99, 100], "labels": [-100, -100, 99, -100]}, "ab«c»d"),
        ({"input_ids": [97, 98, 99], "completion_mask": [0, 0, 1]}, "ab«c»"),
        ({"prompt": "a", "completion": "b", "label": True}, f"a«b{END}»"),
        ({"messages": [user(parts("q")), assistant(parts("a", "b"))]}, f"{ASKED}«a\nb{END}»\n"),
    ]
    run, _ = one_pass(toy, "sft", [row for row, _ in cases])
    assert spelled(run) == [[expected] for _, expected in cases]
    episodes = run.check_records(len(cases), batch=1)
    assert all(episode["reward"] is None for episode in episodes)
    assert by_line(episodes)[8][0]["messages"] == [user("q"), assistant("a")]


def test_every_shape_of_dpo(toy):
    q, a, b = [user("q")], [assistant("a")], [assistant("b")]
    chat = [f"{ASKED}«a{END}\n»", f"{ASKED}«b{END}\n»"]
    s = [{"role": "system", "content": "s"}]
    instructed = [f"<|im_start|>system\ns{END}\n{text}" for text in chat]
    cases = [
        ({"prompt": "q", "chosen": "xa", "rejected": "xb"}, [f"q«xa{END}»", f"q«xb{END}»"]),
        ({"chosen": "qxa", "rejected": "qxb"}, [f"qx«a{END}»", f"qx«b{END}»"]),
        ({"prompt": q, "chosen": a, "rejected": b}, chat),
        ({"prompt": q, "chosen": "a", "rejected": "b"}, chat),
        ({"chosen": q + a, "rejected": q + b}, chat),
        ({"prompt": "q", "chosen": q + a, "rejected": q + b}, chat),
        ({"prompt": s, "chosen": q + a, "rejected": q + b}, instructed),
        ({"prompt": s + q, "chosen": q + a, "rejected": q + b}, instructed),
        ({"prompt": s + q, "chosen": s + q + a, "rejected": s + q + b}, instructed),
    ]
    run, _ = one_pass(toy, "dpo", [row for row, _ in cases])
    assert spelled(run) == [expected for _, expected in cases]
    assert [episode["answer"] for episode in run.episodes()[:2]] == ["chosen", "rejected"]


def test_a_template_that_rewrites_history(toy, tmp_path):
    (tmp_path / "t.jinja").write_text(REWRITING)
    call = assistant(None, tool_calls=[{"function": {"name": "f"}}])
    rows = [
        {"messages": [user("q"), assistant("t|a"), user("q"), assistant("u|b")]},
        {"messages": [user("q"), call, user("q"), assistant("b")], "tools": '[{"name": "f"}]'},
    ]
    run, _ = one_pass(toy, "sft", rows, {"chat_template": str(tmp_path / "t.jinja")})
    assert spelled(run) == [
        [f"{ASKED}«a{END}»\n{ASKED}«u|b{END}»\n"],
        [f"{ASKED}«(f){END}»\n{ASKED}«|b{END}»\n1 tools"],
    ]


def test_any_conversation_trains_exactly_its_answers(toy):
    """Even if its text spells special tokens, or repeats the template's own words."""
    draw = random.Random(1)
    pieces = ["a", "é", "\n", " ", END, "<|im_start|>assistant\n", "assistant", "<"]

    def message(role):
        return {"role": role, "content": "".join(draw.choices(pieces, k=draw.randint(0, 3)))}

    roles = [draw.choices(["user", "assistant", "tool"], k=draw.randint(0, 4)) for _ in range(40)]
    rows = [{"messages": [message(role) for role in [*some, "assistant"]]} for some in roles]
    run, _ = one_pass(
        toy, "sft", rows, {"learn.batch": 40, "rollout.max_length": 600, "learn.bucket": None}
    )
    for row, (episode,) in zip(rows, by_line(run.episodes()), strict=True):
        answers = [m["content"].encode() for m in row["messages"] if m["role"] == "assistant"]
        trained = [t for t, on in zip(episode["tokens"], episode["mask"], strict=True) if on]
        assert trained == [t for answer in answers for t in (*answer, tiny_models.TURN_END)]


def test_pretrain_predicts_every_token_of_a_document_once(toy):
    draw = random.Random(2)
    texts = [row_runs.words(draw, size, size) for size in (1, 6, 7, 8, 14, 15, 100)]
    run, log = one_pass(toy, "pretrain", [{"text": t} for t in texts], {"rollout.max_length": 8})
    assert "cut" not in log
    for text, pieces in zip(texts, by_line(run.episodes()), strict=True):
        assert all(2 <= len(piece["tokens"]) <= 8 and not piece["cut"] for piece in pieces)
        assert all(piece["mask"] == [0] + [1] * (len(piece["tokens"]) - 1) for piece in pieces)
        predicted = [token for piece in pieces for token in piece["tokens"][1:]]
        assert predicted == tiny_models.encode_text(text + END)[1:]
    assert sum(line["trained_tokens"] for line in run.metrics()) == sum(map(len, texts))
    run.check_records(len(texts), batch=1)


def test_pretrain_takes_plain_text_in_stretches(toy):
    text = "".join(f"line {number}\n" for number in range(60))
    run = row_runs.make(toy, "pretrain", None, {"data": "book.txt", "learn.steps": None})
    (run.home / "book.txt").write_text(text)
    run.train("learn.epochs=1", "learn.batch=1")
    groups = by_line(run.episodes())
    assert 1 < len(groups) < 10
    tokens = [
        token for group in groups for i, e in enumerate(group) for token in e["tokens"][i > 0 :]
    ]
    assert tokens == list(text.encode())


def test_a_table_holds_conversations_as_json(toy):
    run = row_runs.make(toy, "sft", None, {"data": "rows.csv", "columns": {"messages": "chat"}})
    with open(run.home / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([["chat", "n"], [json.dumps([user("q"), assistant("a")]), 1]])
    run.train()
    assert spelled(run) == [[f"{ASKED}«a{END}»\n"]]


def test_rows_that_are_too_long_are_counted(toy):
    fits, cut = {"prompt": "p", "completion": "c"}, {"prompt": "p", "completion": "c" * 20}
    rows = [fits] * 3 + [cut] * 2 + [{"prompt": "p" * 10, "completion": "c"}, {"text": ""}]
    run, log = one_pass(toy, "sft", rows, {"rollout.max_length": 10, "learn.epochs": 2})
    assert "of 7 rows, 2 cut to 10 tokens, and 1 skipped" in log
    assert "raise rollout.max_length" in log and "the longest has 22" in log
    assert "1 skipped with no token" in log
    episodes, metrics = run.check_records(10, batch=1), run.metrics()
    last = max(episode["group"] for episode in episodes if episode["step"])
    failed = [e for e in episodes if e["fate"] == "failed" and e["group"] < last]
    assert sum(line["cut_rows"] for line in metrics) == 4
    assert sum(line["skipped_rows"] for line in metrics) == len(failed) >= 2
    assert by_line(episodes)[5][0]["error"] == "the prompt alone fills rollout.max_length"
    result = run.evaluate()
    assert (result["episodes"], result["cut_rows"], result["skipped_rows"]) == (5, 2, 2)


GOOD = {"prompt": "q", "completion": "a", "chosen": "a", "rejected": "b"}


@pytest.mark.parametrize(
    ("task", "row", "message"),
    [
        ("sft", {"question": "q", "text": None}, 'but has "question"; map other names'),
        ("sft", {"text": 5}, '"text" must be text'),
        ("sft", {"messages": {}}, '"messages" must be a list of messages'),
        ("sft", {"messages": [user("q"), "a"]}, 'message 2 of "messages" must have a role'),
        ("sft", {"messages": [user("q"), assistant(None)]}, "must have a role and content"),
        ("sft", {"messages": [user("q")]}, 'no message has the role "assistant"'),
        ("sft", {"messages": [assistant("a")], "tools": [1]}, '"tools" must be an array'),
        ("sft", {"prompt": "q", "completion": 4}, '"completion" must be text or a list'),
        ("sft", {"prompt": "q", "completion": "a", "label": False}, "a completion to avoid"),
        ("sft", {"messages": [user("q"), assistant("a") | {"weight": 0}]}, 'has a "weight"'),
        ("sft", {"input_ids": [1, -2]}, "must be a list of token ids"),
        ("sft", {"input_ids": [1, 261]}, "the token 261, but vocab_size is 261"),
        ("sft", {"input_ids": [1, 2], "labels": [2]}, 'as long as "input_ids"'),
        ("sft", {"input_ids": [1, 2], "labels": [2, -100]}, 'item 1 of "labels" must be -100 or 1'),
        ("dpo", {"prompt": "q", "chosen": "a"}, 'needs "chosen" and "rejected"'),
        ("dpo", {"chosen": [], "rejected": []}, 'no message has the role "assistant"'),
    ],
)
def test_a_bad_row_is_named_before_training(module_run, task, row, message):
    module_run.write_rows("rows.jsonl", [GOOD] * 30 + [row] + [GOOD] * 30)
    log = module_run.train(f"task={task}", status=2)
    assert "rows.jsonl:31: " in log and message in log
    assert not module_run.folder.exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["rollout.max_length=2"], "all 3 rows are skipped"),
        (["data=null"], "needs `data: FILE`"),
        (["learn.epochs=1"], "learn.steps or learn.epochs, not both"),
        (["eval.data=held.jsonl"], "held.jsonl:1: "),
        (["task=distill"], "teacher is missing"),
        (["learn.beta=0.2"], "unknown key 'learn.beta'"),
    ],
)
def test_a_run_that_cannot_train_is_refused(module_run, args, message):
    module_run.write_rows("rows.jsonl", [{"prompt": "long", "completion": "a"}] * 3)
    module_run.write_rows("held.jsonl", [{"question": "q"}])
    assert message in module_run.train(*args, status=2, cwd=module_run.home)


@pytest.fixture(scope="module")
def module_run(headrace, tmp_path_factory):
    def toy(*args, **options):
        return Run(headrace, tmp_path_factory.mktemp("rows"), *args, **options)

    return row_runs.make(toy, "sft", [GOOD])
