"""`headrace env check` against careless_env.py, which makes one mistake at a time."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import tiny_models as tiny

CALL = '<tool_call>{"name": "lookup", "arguments": {"a": 1}}</tool_call>'
SHOWS_TOOLS = "{{ tools | length if tools }}" + tiny.TEMPLATE
PROGRAM = str(Path(__file__).with_name("careless_env.py"))
ROWS = [{"q": f"question {number}"} for number in range(20)]


def write_talker(folder, favoured):
    """A model that says the `favoured` tokens at random."""
    model = tiny.write_model(folder, config={"tie_word_embeddings": False})
    return tiny.make_talker(model, favoured, CALL)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_talker(
        tmp_path_factory.mktemp("talker"), [ord("x"), tiny.CALL_TOKEN, tiny.TURN_END]
    )


@pytest.fixture
def check(headrace, model, tmp_path):
    def check(mistake, *args, template=SHOWS_TOOLS, rows=None, argument="", status=None):
        config = {
            "model": str(model),
            "run": "run",
            "chat_template": "template.jinja",
            "env": {"command": [sys.executable, "-IS", PROGRAM, mistake, argument]},
            "eval": {"temperature": 1},
            "rollout": {"max_tokens": 30, "max_length": 500},
        }
        if rows:
            config["data"] = "rows.jsonl"
            (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (tmp_path / "template.jinja").write_text(template)
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        return headrace("env", "check", tmp_path / "c.yaml", "--threads=1", *args, status=status)

    return check


def findings(done):
    """By name, with "!" after a mistake."""
    report = json.loads(done.stdout)
    found = {f["name"] + "!" * (f["severity"] == "mistake"): f for f in report["findings"]}
    assert all(finding["way_out"] for finding in found.values())
    assert done.returncode == (not report["ok"]) == any("!" in name for name in found)
    return {name: finding["message"] for name, finding in found.items()}


@pytest.mark.parametrize(
    "mistake, keys, expected",
    [
        ("none", [], ""),
        ("none", ["env.max_turns=2"], ""),
        ("none", ["rollout.concurrency=8", "seed=5"], ""),
        ("hidden state", [], ""),
        ("unseeded", [], "seed_ignored!"),
        ("one task", [], "one_task"),
        ("no split", [], "eval_not_held_out"),
        ("fails in train", [], "episodes_fail!"),
        ("fails in eval", [], "episodes_fail!"),
        ("none", ["eval.data=missing.jsonl"], "eval_fails!"),
        ("flat", [], "no_signal"),
        ("flat", ["learn.algorithm=ppo"], ""),
        ("noisy", [], "reward_varies!"),
        ("live tool", [], "replies_vary"),
        ("no success", [], "no_success"),
        ("backwards", [], "failure_pays"),
        ("endless", [], "never_done! no_signal no_success"),
        ("endless but paid", [], "no_success never_done"),
        ("none", ["rollout.max_tokens=1"], "turns_cut"),
        ("long", ["rollout.max_length=290"], "long_prompt"),
        ("echoes", [], "assistant_in_reply!"),
        ("gives answer", [], "prompt_ends_with_assistant"),
        ("silent", [], "empty_reply"),
        ("no text", [], "no_text!"),
        ("odd role", [], "unknown_role"),
        ("twins", [], "bad_tool_schema!"),
        ("tool errors", [], "tools_fail"),
        ("verbose", ["env.max_output=64"], "results_cut"),
    ],
)
def test_findings(check, mistake, keys, expected):
    assert list(findings(check(mistake, "--json", *keys))) == expected.split()


@pytest.mark.parametrize(
    "function, fault",
    [
        ({"parameters": {}}, "has no name"),
        ({"name": "f", "parameters": {"a": "int"}}, "no JSON schema of an object"),
        ({"name": "f", "parameters": {"properties": {"a": "int"}}}, "a property that is no"),
        ({"name": "f", "parameters": {"type": "object", "required": ["a"]}}, "not among"),
        ({"name": "f", "inputSchema": {}}, "elsewhere"),
    ],
)
def test_malformed_schemas(check, function, fault):
    done = check("schema", "--json", "--episodes=2", argument=json.dumps(function))
    assert fault in findings(done)["bad_tool_schema!"]


def test_a_cut_turn_is_blamed_on_the_limit_that_cut_it(check):
    assert "that the environment asked" in findings(check("curt", "--json"))["turns_cut"]
    cut_by_us = findings(check("none", "--json", "rollout.max_tokens=1"))["turns_cut"]
    assert "rollout.max_tokens is 1" in cut_by_us


def test_what_the_template_drops(check):
    assert "lookup" in findings(check("none", "--json", template=tiny.TEMPLATE))["tools_dropped!"]
    assert not findings(check("names tool", "--json", template=tiny.TEMPLATE))
    deaf = "{% set messages = messages | rejectattr('role', 'eq', 'tool') | list %}" + SHOWS_TOOLS
    assert '"tool" message' in findings(check("none", "--json", template=deaf))["message_dropped!"]


def test_a_second_round_shows_what_a_group_of_one_cannot(check):
    assert "seed_ignored!" in findings(check("unseeded", "--json", "--episodes=1"))


def test_a_model_that_never_calls(check, tmp_path):
    model = write_talker(tmp_path / "quiet", [ord("x"), tiny.TURN_END])
    assert list(findings(check("none", "--json", f"model={model}"))) == ["tools_unused"]


def test_rows(check, tmp_path):
    assert not findings(check("none", "--json", rows=ROWS))
    assert "one_task!" in findings(check("ignores rows", "--json", rows=ROWS))
    same_file = findings(check("none", "--json", f"eval.data={tmp_path}/rows.jsonl", rows=ROWS))
    assert same_file == {"eval_not_held_out!": "20 of 20 held-out rows are also training rows."}
    twins = [{"q": str(number % 2), "id": number} for number in range(20)]
    assert list(findings(check("bare rows", "--json", rows=twins))) == ["eval_not_held_out"]


def test_each_environment_of_a_mix_is_judged_by_itself(check):
    def entry(mistake, weight):
        return {"command": [sys.executable, "-IS", PROGRAM, mistake], "weight": weight}

    mix = {"a": entry("flat", 99), "b": entry("noisy", 1), "c": entry("fails in eval", 0)}
    done = check("", "--json", "--episodes=8", "env.command=null", f"env.mix={json.dumps(mix)}")
    report = json.loads(done.stdout)
    found = [(finding["env"], finding["name"]) for finding in report["findings"]]
    assert found == [("b", "reward_varies"), ("c", "episodes_fail"), ("a", "no_signal")]
    assert "".join(e["env"] for e in report["episodes"]) == "a" * 12 + "b" * 12 + "c" * 4


def test_a_failure_names_its_row(check):
    rows = [*ROWS[:2], {"broken": True}, ROWS[3]]
    message = findings(check("none", "--json", "eval=null", rows=rows))["episodes_fail!"]
    assert re.fullmatch(
        r"\d+ of \d+ episodes failed.\nIn group . \(.*rows.jsonl:3\): .*task", message
    )


def test_the_conversation_is_shown_and_nothing_is_written(check, tmp_path):
    text = check("escapes", "--episodes=6", status=0).stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    assert text.count("\n-- Episode") == 6 + 3
    assert len(re.findall(r"^== (Group|Held-out group) \d, seed", text, re.M)) == 3 + 3
    assert text.count("  user       \\x1b[2J") == 6 and "\n== train" not in text
    assert '-> lookup {"a":1}\n  tool       ok\n' in text
    assert re.search(r"\(reward\) +0\.\d+ \(style 0.25\), success\n", text)
    assert text.endswith("Nothing is amiss.\n")
    assert not (tmp_path / "run").exists()
    text = check("fails in train", status=1).stdout
    assert "\x1b" not in text and "  mistake    16 of 16 episodes failed." in text


def test_branches_are_shown(check):
    text = check("rewrites", status=0).stdout
    assert text.count("rewritten as follows\n  user       Begin again\n  assistant") == 16 + 4
    assert text.endswith("Nothing is amiss.\n")


def test_the_report_has_the_episodes(check):
    episodes = json.loads(check("none", "--json", "--episodes=8").stdout)["episodes"]
    assert [e["split"] for e in episodes] == ["train"] * 8 + ["eval"] * 4
    for episode in episodes:
        assert episode["messages"][0]["content"] == f"{episode['split']} {episode['seed']}"
        assert (episode["turns"], episode["rewards"]) == ([1, 3], {"style": 0.25})


def test_usage(headrace, check):
    for words in ("env",), ("env", "check"):
        assert "Example:\n  headrace env check " in headrace(*words, "--help").stdout
    assert "`headrace env check CONFIG`" in headrace("env", "c.yaml", status=2).stderr
    assert "--episodes is '0'" in check("none", "--episodes=0", status=2).stderr
    sft = Path(__file__).resolve().parents[2] / "examples" / "sft.yaml"
    assert "has no environment" in headrace("env", "check", sft, status=2).stderr
