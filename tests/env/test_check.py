"""The `check` environment: prompts from rows, and which replies count as right."""

import json
import random
import re
from decimal import Decimal
from pathlib import Path

import pytest
from support.runs import json_lines
from support.scripted_model import write_scripted_model

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def drive(tool):
    """Gives the log, the outcome of opening, and what each poll gave."""

    def drive(options, calls):
        section = json.dumps({"name": "check", "options": options})
        lines = [line for call in calls for line in (call, {"call": "poll", "wait": 30})]
        done = tool(
            "env_driver", ".", 30, "--env", section, stdin="\n".join(map(json.dumps, lines))
        )
        opened, *results = json_lines(done.stdout)
        return done.stderr, opened, results[1::2]

    return drive


def reset(id, row):
    return {"call": "reset", "id": id, "seed": 0, "task": row}


def episode(id, answer, reply, cut=False, **members):
    message = {"role": "assistant", "content": reply, **members}
    step = {"call": "step", "id": id, "message": message, "last": cut}
    return [reset(id, {"prompt": "?", "answer": answer}), step]


def verdicts(drive, options, pairs):
    calls = [call for id, pair in enumerate(pairs) for call in episode(id, *pair)]
    ends = drive(options, calls)[2][1::2]
    assert all(end["done"] and end["reward"] == end["success"] for end in ends)
    return [end["success"] for end in ends]


# Options, the row's answer, right replies, wrong ones.
CASES = [
    ({}, 72, ["72", "72.", "**72**", "8 * 9 = 72.0!", "$72", "\\boxed{72}, in 2 steps", "70-72"],
     ["", "-72", "172", "7.2", "72 or 73", "72/2", ".72", "72,000", "\\boxed{7} 72", "72e3"]),
    ({}, "1,234.50", ["1234.5", "$1,234.50.", "1{,}234.5", "1.2345e3"],
     ["234.5", "1,234", "1234,5"]),
    ({}, "$18", ["18 dollars", "17,18", "It ends.18", "- 18", "--18", "(20)-18"], ["-$18", "$-18"]),
    ({}, -3, ["-3", "x = \u22123", "(-3)", "-$3", "-6/2", "\\frac{-6}{2}"], ["3", "10-3"]),
    ({}, "3/4", ["0.75", ".75", "6/8", "\\dfrac{3}{4}"], ["4", "3/0", "0.7500001"]),
    ({}, 0, ["0", "-0", "0.00"], ["none", "1e-30"]),
    ({}, "12345678901234567890", ["12,345,678,901,234,567,890"],
     ["12345678901234567891", "9" * 999]),
    ({"tolerance": 0.01}, "1/3", ["0.33", "0.34"], ["0.3"]),
    ({"relative_tolerance": 0.05}, 200, ["190", "210"], ["189", "211"]),
    ({}, 5, ["<think>4</think>5", "4</think>\n5", "5<think>4"], ["<think>5</think>", "<think>5"]),
    ({}, "New York", [" new  york.\n", '"New York"', "**NEW YORK**.", "\\boxed{\\text{New York}}"],
     ["NewYork", "Not New York", "New York City", "."]),
    ({}, "Straße café", ["STRASSE CAFE\u0301"], ["strasse cafe"]),
    ({}, "007", ["007"], ["7"]),
    ({}, True, ["True", "yes."], ["false", "no", "1"]),
    ({}, ["Mumbai", "Bombay", 7], ["bombay", "Mumbai", "7.0"], ["Delhi", "Mumbai Bombay"]),
    ({"match": "exact"}, "Ab c", ["Ab c", " Ab c\n"], ["ab c", "Ab  c", "Ab c.", "Ab c\0"]),
    ({"match": "exact"}, 5, ["5"], ["5.0", "It is 5"]),
    ({"match": "text"}, "5", ["5."], ["5.0"]),
    ({"match": "number"}, "2 + 2 is 4 apples", ["4"], ["2"]),
    ({"match": "regex"}, "(?i)^colou?r$", ["Color", "well:\ncolour"], ["colors", ""]),
    ({"answer_pattern": r"####\s*(.+)"}, "1 + 1 = 2\n#### 1,000", ["1000"], ["2"]),
    ({"reply_pattern": r"Answer: (\w+)|Final (\w+)"}, "B",
     ["Answer: A\nAnswer: b", "Final B"], ["B", "Answer: B, no, Answer: C"]),
    ({"reply_pattern": r"[A-D]?"}, "B", ["so B it is"], ["none"]),
    ({}, {"a": 1, "b": [True, None, "x"]},
     ['{"b": [true, null, "x"], "a": 1.0}',
      'So {a}:\n```json\n{"a":1,"b":[true,null,"x"]}\n``` [1]'],
     ['{"a": 1}', '{"a": "1", "b": [true, null, "x"]}', '{"a": 1, "b": [1, null, "x"]}',
      '{"a": 1, "b": [true, null, "x"], "c": 0}', '{"z": {"a": 1, "b": [true, null, "x"]}',
      '{"a": 1, "b": [true, null, "x"]} or {}', "[" * 100_000, '{"' * 100_000]),
    ({}, '{"a": 9007199254740993}', ['{"a":9007199254740993}'], ['{"a":9007199254740992}']),
    ({"match": "json"}, [1, 2], ["It is [1, 2.0]."], ["1", "[2, 1]", "[1, 2, 3]", "[[1, 2]]"]),
    ({"match": "json"}, False, ["false", "```\nfalse\n```"], ["0", "null", "no"]),
]  # fmt: skip


@pytest.mark.parametrize("options, answer, right, wrong", CASES, ids=range(len(CASES)))
def test_right_and_wrong(drive, options, answer, right, wrong):
    replies = right + wrong
    found = verdicts(drive, options, [(answer, reply) for reply in replies])
    assert [reply for reply, good in zip(replies, found, strict=True) if good] == right


def test_any_spelling_of_a_number_is_right_and_its_neighbour_wrong(drive):
    rng, pairs = random.Random(1), []
    for _ in range(300):
        value = Decimal(rng.randint(-(10 ** rng.randint(1, 10)), 10**6)).scaleb(-rng.randint(0, 3))
        frame = rng.choice(["{}", "Of 12, {}.", "3 + 4\n#### {}", "(${})", "é **{}** km"])
        for said in value, value + Decimal("0.001"):
            pairs.append((str(value), frame.format(format(said, rng.choice(["f", ",f", ",.4f"])))))
    assert verdicts(drive, {}, pairs) == [True, False] * 300


def test_noise_never_fails_an_episode(drive):
    rng = random.Random(2)
    pieces = [*'{}[]",.-$/e01 \n\0é*`', "\\boxed{", "\\frac{", "<think>", "</think>", "```"]
    answers = [987, "zebra", {"z": 987}]
    noise = ["".join(rng.choices(pieces, k=rng.randint(0, 30))) for _ in range(600)]
    assert not any(verdicts(drive, {}, [(rng.choice(answers), text) for text in noise]))


def test_a_cut_reply_or_a_call_is_no_answer(drive):
    call = {"function": {"name": "f", "arguments": {}}}
    calls = episode(0, 7, "7", cut=True) + episode(1, 7, "7", tool_calls=[call])
    assert [end["success"] for end in drive({}, calls)[2][1::2]] == [False, False]
    assert [end["success"] for end in drive({"score_cut": True}, calls)[2][1::2]] == [True, False]


@pytest.mark.parametrize("pattern", [r"(a+)+\d", r"a[ab]*+\d"])
def test_a_catastrophic_pattern_is_bounded(drive, pattern):
    calls = [call for id in (0, 1) for call in episode(id, 1, "a" * 200_000)]
    log, _, replies = drive({"reply_pattern": pattern}, calls)
    assert [end["success"] for end in replies[1::2]] == [False, False]
    assert log.count("took too long") == 1


def says(role, content, **members):
    return {"role": role, "content": content, **members}


SHOWN = says("assistant", None, tool_calls=[{"function": {"name": "{{ q }}"}}])


@pytest.mark.parametrize(
    "options, row, messages",
    [
        ({}, {"question": "{{ answer }}", "prompt": None}, [says("user", "{{ answer }}")]),
        ({"prompt": "Q: {{ q }}"}, {"q": "{{ answer }}{%"}, [says("user", "Q: {{ answer }}{%")]),
        ({"prompt": "q"}, {"q": "x"}, [says("user", "x")]),
        ({"prompt": "{{ row['a b'] }}{{ c | default(1) }}{{ 2 if d is defined }}{{ e or 3 }}"},
         {"a b": 0, "e": None}, [says("user", "013")]),
        ({}, {"messages": [says("user", "x"), says("assistant", "1")]}, [says("user", "x")]),
        ({}, {"prompt": json.dumps([says("user", "x")])}, [says("user", "x")]),
        ({}, {"prompt": "[1, 2]"}, [says("user", "[1, 2]")]),
        ({"system": "{{ n }}"}, {"n": 2, "prompt": [says("system", "old"), says("user", "x")]},
         [says("system", "2"), says("user", "x")]),
        ({"prompt": [SHOWN, says("user", "{{ q }}", name="n")]}, {"q": "x"},
         [SHOWN, says("user", "x", name="n")]),
        ({"answer": "gold.text"}, {"prompt": "x", "gold": {"text": ["a"]}}, [says("user", "x")]),
    ],
)  # fmt: skip
def test_prompts(drive, options, row, messages):
    assert drive(options, [reset(0, {"answer": 1} | row)])[2][0]["messages"] == messages


@pytest.mark.parametrize(
    "options, row, reason",
    [
        ({"prompt": "{{ qq }}"}, {}, "'qq' is undefined; the row's columns are: prompt, answer"),
        ({"prompt": "{% if qq %}x{% endif %}y"}, {}, "'qq' is undefined"),
        ({"prompt": "a {{ q.z }}"}, {"q": {}}, "'z' is undefined"),
        ({"prompt": "a {{ q }}"}, {"q": None}, "is null.*q \\(null\\)"),
        ({"prompt": "Say {prompt}"}, {}, "two braces: {{ prompt }}"),
        ({"prompt": "qq"}, {}, "`qq`, which is no column"),
        ({"prompt": "{{ q }}"}, {"q": " "}, "gives no text"),
        ({}, {"prompt": ""}, "`prompt` .* is empty"),
        ({}, {"prompt": None}, "no column `prompt` or `question`"),
        ({"answer": "gold"}, {}, "no column `gold`.*columns are: prompt, answer"),
        ({}, {"answer": None}, "is null"),
        ({}, {"answer": " "}, "is empty"),
        ({}, {"answer": []}, "is empty"),
        ({"match": "number"}, {"answer": "many"}, "'many' has no number"),
        ({}, {"prompt": str([says("user", "x")])}, "write the column with json.dumps"),
        ({"match": "json"}, {"answer": "{a"}, "is not JSON"),
        ({"match": "regex"}, {"answer": "("}, "no regular expression"),
        ({"answer_pattern": "#(.+)"}, {"answer": "1"}, "does not match env.options.answer_pattern"),
    ],
)
def test_a_row_that_cannot_be_used(drive, options, row, reason):
    calls = [reset(id, {"prompt": "x", "answer": 1} | row) for id in range(8)]
    *failures, last = drive(options, calls)[2]
    assert all(re.search(reason, reply["failed"]) for reply in failures)
    assert last["status"] == 2 and re.search(f"none of the first 8 rows.*{reason}", last["error"])


def test_a_part_of_an_answer_does_not_pass_for_its_number(drive):
    parts = ["3,5", "1.234,5", "1 234", "1\xa0234", "1'234", "1,00,000", "1 1/2", "10:30", "2^8"]
    parts += ["2024-01-02", "(3, 4)", "1.2.3", "2\\sqrt{3}", "\\frac{\\pi}{2}", "pi/2", "10^{-3}"]
    whole = ["x = -5", "1,234.5 m", "Of 12 there are 3.", "\\frac{1}{2}", "\\text{5}", "9 / 3 = 3"]
    calls = [reset(id, {"prompt": "?", "answer": text}) for id, text in enumerate(whole + parts)]
    replies = drive({"match": "number"}, calls)[2]
    refused = ["more than one number" in reply.get("failed", "") for reply in replies]
    assert refused == [False] * len(whole) + [True] * len(parts)


def test_bad_rows_after_a_good_one_fail_alone(drive):
    rows = [{}, {"prompt": "x", "answer": 1}, *[{}] * 10]
    replies = drive({}, [reset(id, row) for id, row in enumerate(rows)])[2]
    assert ["failed" in reply for reply in replies] == [not row for row in rows]


def test_it_needs_data(drive):
    assert "set `data: FILE`" in drive({}, [reset(0, None)])[2][0]["error"]


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"match": "fuzzy"}, "auto, exact, text, number, regex or json"),
        ({"reply_pattern": "(a"}, "env.options.reply_pattern: '(a' is no regular expression"),
        ({"prompt": "{{ a"}, "env.options.prompt, line 1"),
        ({"prompt": {"a": 1}}, "must be text in quotes"),
    ],
)
def test_bad_options(drive, options, reason):
    opened = drive(options, [])[1]
    assert opened["status"] == 2 and reason in opened["error"]


@pytest.fixture
def example(headrace, tmp_path):
    """Runs a command on an example, with a model that always says 93."""
    model = write_scripted_model(
        tmp_path / "model", {"=": ["It is ", "93", ". "], ".": ["It is ", "93", ". "]}
    )
    keys = [f"model={model}", f"run={tmp_path / 'run'}", "--threads=1"]
    return lambda command, name, *more, **options: headrace(
        *command.split(), EXAMPLES / name, *keys, *more, **options
    )


def test_the_gsm8k_config(example, tmp_path):
    endings = {"train": ["93", "5"], "test": ["93", "1,093", "-93", "7"]}
    for name, finals in endings.items():
        rows = [
            {"question": f"{name} {n}?", "answer": f"It takes 3*31=<<3*31=93>>93 cups.\n#### {n}"}
            for n in finals
        ]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys = [f"data={tmp_path}/train.jsonl", f"eval.data={tmp_path}/test.jsonl", "eval.episodes=4"]
    result = json.loads(example("eval", "gsm8k.yaml", *keys, "--base", "--json").stdout)
    assert (result["success_rate"], result["failed"]) == (0.25, 0)


def test_the_sums_example(example):
    done = example("env check", "check/sums.yaml", "--json", "--episodes=8", "rollout.group_size=2")
    episodes = json.loads(done.stdout)["episodes"]
    sums = [sum(map(int, re.findall(r"\d+", e["messages"][0]["content"]))) for e in episodes]
    assert 93 in sums and [e["success"] for e in episodes] == [total == 93 for total in sums]


def test_a_missing_column_ends_training(example):
    log = example("train", "check/sums.yaml", "env.options.answer=total", status=2).stderr
    assert re.search("error: .*no column `total`.*columns are: a, b, sum", log)
