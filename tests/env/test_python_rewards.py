"""`env.python` with reward functions: what they get, what they may return, and their faults."""

import json
import random
import shutil
import sys

import cloudpickle
import pytest
from env_harness import DRIVER
from python_harness import ROW, PythonEnv, calling

RECORD = """
    import json
    def record(**given):
        plain = {key: value for key, value in given.items() if isinstance(value, list)}
        pathlib.Path("given.json").write_text(json.dumps([sorted(given), plain]))
        return [1.0] * len(given["completions"])
"""
EVALUATE = """
    def evaluate(completions, **_):
        return eval(completions[0][0]["content"])
"""


def given(folder):
    return json.loads((folder / "given.json").read_text())


def test_a_reward_gets_the_whole_group_as_trl_passes_it(tmp_path):
    with PythonEnv(tmp_path, RECORD, "record", options={"system": "Be brief."}) as env:
        row = {"prompt": "2+2?", "answer": 4, "completion": "kept back"}
        first, second = env.begin(2, row)
        assert [m["content"] for m in env.prompts[0]["messages"]] == ["Be brief.", "2+2?"]
        env.say(second, "five")
        env.idle()
        env.say(first, calling("add", a=2))
        for reply in env.gather([first, second]):
            assert (reply["reward"], reply["done"], reply["success"]) == (1, True, True)
        names, lists = given(tmp_path)
        assert set(names) - set(lists) == {"trainer_state", "log_metric", "log_extra"}
        call = '<tool_call>\n{"name": "add", "arguments": {"a": 2}}\n</tool_call>'
        assert lists == {
            "prompts": ["2+2?"] * 2,
            "completions": [call, "five"],
            "completion_ids": [[], []],
            "answer": [4, 4],
        }
        env.score("hi")
        assert given(tmp_path)[1]["completions"] == [[{"role": "assistant", "content": "hi"}]]


def test_a_template_makes_the_prompt(tmp_path):
    with PythonEnv(tmp_path, RECORD, "record", options={"prompt": "Q: {{ text }}"}) as env:
        env.score("x", row={"text": "why?"})
        assert given(tmp_path)[1]["prompts"] == ["Q: why?"]
        env.begin(row={"other": 1})
        assert "text" in env.prompts[0]["failed"]


def test_a_column_of_messages_stays_whole_however_it_is_written(tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    answered = [*chat, {"role": "assistant", "content": "The answer."}]
    with PythonEnv(tmp_path, RECORD, "record", options={"prompt": "chat"}) as env:
        for cell, prompt in ((answered, chat), (json.dumps(chat), chat), ("[1] Why?", "[1] Why?")):
            env.score("x", row={"chat": cell})
            assert given(tmp_path)[1]["prompts"] == [prompt]
    with PythonEnv(tmp_path, RECORD, "record", options={"system": "In {{ tongue }}."}) as env:
        env.begin(row={"prompt": json.dumps(chat[1:]), "tongue": "{{ Welsh }}"})
        assert [m["content"] for m in env.prompts[0]["messages"]] == ["In {{ Welsh }}.", "Why?"]
        env.begin(row={"prompt": str(chat), "tongue": "Welsh"})
        assert "write the column with json.dumps" in env.prompts[0]["failed"]


def test_weights_names_and_every_form_of_callable(tmp_path):
    code = """
        import functools
        def length(completions, scale=1):
            return [scale * len(text) for text in completions]
        class Judge:
            async def __call__(self, completions, log_metric, trainer_state, **_):
                log_metric("step", trainer_state.epoch + 7)
                return [None if text == "ab" else True for text in completions]
        both = [functools.partial(length, scale=10), Judge()]
    """
    rewards = [{"function": "length", "weight": 0.5, "name": "size"}, "both", "length"]
    with PythonEnv(tmp_path, code, {"rewards": rewards, "success": "Judge"}) as env:
        one, two = env.score("a", "ab", row={"question": "?"})
    assert one["rewards"] == {"size": 1, "length": 10, "Judge": 1, "length_2": 1, "step": 7}
    assert (one["reward"], one["success"]) == (12.5, True)
    assert (two["reward"], two["success"]) == (23, None) and "Judge" not in two["rewards"]
    assert "trainer_state.epoch, which stays at 0" in env.log


@pytest.mark.parametrize(
    ("success", "expected"), [(None, [True, False]), (3, [False, True]), (False, [None, None])]
)
def test_success(tmp_path, success, expected):
    code = "rewards = [lambda completions: [1, 0.5], lambda completions: [0, 1.25]]"
    section = {"rewards": "rewards", "weights": [1, 2], "success": success}
    with PythonEnv(tmp_path, code, section) as env:
        assert [reply["success"] for reply in env.score("a", "b")] == expected


def test_bad_values_fail_only_their_episodes(tmp_path):
    with PythonEnv(tmp_path, EVALUATE, "evaluate") as env:
        good, nan, skipped = env.score("iter([2, float('nan'), None])", "", "")
        assert good["reward"] == 2
        assert "evaluate returned nan" in nan["failed"]
        assert "every reward returned None" in skipped["failed"]
        for answer, words in {
            "[1, 2]": "2 rewards for 1 completions",
            "1.0": "a float, not a list",
            "['1']": "'1' where a number",
            "sys.exit(3)": "raised SystemExit",
            "os._exit(3)": "exited with status 3",
        }.items():
            assert words in env.score(answer)[0]["failed"]
        assert env.score("[signal.alarm(0) + asyncio.run(asyncio.sleep(0, 5))]")[0]["reward"] == 5


def test_a_traceback_is_shown_once_whole_and_trimmed(tmp_path):
    code = """
        def reward(completions, **_):
            for _ in range(100):
                print("noise")
            if completions[0] == "other":
                raise KeyError("elsewhere")
            raise ValueError("long " * 150 + "end " + completions[0])
    """
    with PythonEnv(tmp_path, code, "reward") as env:
        for answer in ("a", "b", "other"):
            assert all("failed" in each for each in env.score(answer, "", row={"prompt": "?"}))
    assert env.log.count("Traceback") == 2 and "long " * 150 + "end a" in env.log
    assert "end b" not in env.log and "headrace/host" not in env.log
    assert env.log.count("raised ValueError at task.py:8") == 1


def test_prints_cannot_reach_the_protocol(tmp_path):
    code = """
        LINE = '{"id":0,"reward":9,"done":true}'
        print(LINE)
        def reward(completions):
            os.write(1, LINE.encode() + b"\\nunfinished")
            return [len(sys.stdin.read())]
    """
    with PythonEnv(tmp_path, code, "reward") as env:
        assert env.score("a")[0]["reward"] == 0
    assert 'env stderr: {"id":0' in env.log


def test_groups_are_scored_whatever_order_their_members_end_or_leave_in(tmp_path):
    code = "reward = lambda completions: [int(c) + 1000 * len(completions) for c in completions]"
    rng = random.Random(1)
    with PythonEnv(tmp_path, code, "reward") as env:
        groups = [env.begin(rng.randint(1, 5), {"prompt": "?"}) for _ in range(30)]
        ids = [id for group in groups for id in group]
        closed = set(rng.sample(ids, len(ids) // 3))
        for id in rng.sample(ids, len(ids)):
            env.call("close", id=id) if id in closed else env.say(id, str(id))
        kept = [[id for id in group if id not in closed] for group in groups]
        replies = env.gather([id for group in kept for id in group])
    assert [r["reward"] for r in replies] == [id + 1000 * len(g) for g in kept for id in g]


def test_modules_and_pickles_are_references_too(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack" / "scores.py").write_text("def one(completions): return [1]")
    # Its name must hide no module from the host, nor be hidden by one.
    (tmp_path / "random.py").write_bytes(b"\xef\xbb\xbfdef two(completions):\r\n  return [2]\r\n")
    objects = {"four": lambda completions: [4]}
    (tmp_path / "a b.pickle").write_bytes(cloudpickle.dumps({"format": 1, "objects": objects}))
    rewards = ["pack.scores:one", "random.py:two", "a b.pickle:four"]
    with PythonEnv(tmp_path, "", {"rewards": rewards}) as env:
        assert env.score("")[0]["reward"] == 7


@pytest.mark.parametrize(
    ("code", "python", "words"),
    [
        ("", "gone.py:f", "there is no file"),
        ("def rewad(): pass", "reward", "task.py has no `reward`; it has rewad"),
        ("import no_such_module", "f", "HEADRACE_PYTHON names another"),
        ("os._exit(4)", "f", "exited with status 4"),
        ("def f(completion, answer): pass", "f", "the reward f takes (completion, answer)"),
        ("def f(**_): pass", {"rewards": "f", "weights": [1, 2]}, "2 `weights` for 1"),
        ("def f(x): pass", {"tools": "f"}, "`x` needs a type hint"),
        ("class C:\n def reset(self): pass", "C", "nothing gives a reward"),
        ("class C:\n def __init__(self): 1 / 0", "C", "ZeroDivisionError"),
        ("", {"reward": "f"}, "no key `reward`"),
    ],
)
def test_mistakes_are_refused_at_start_up(tmp_path, code, python, words):
    with PythonEnv(tmp_path, code, python) as env:
        assert env.opened["status"] == 2 and words in env.opened["error"]
    if "Error" in env.opened["error"]:
        assert 'task.py", line' in env.log and "importlib" not in env.log


def test_a_missing_column_ends_the_run(tmp_path):
    with PythonEnv(tmp_path, "def f(completions, solution): pass", "f") as env:
        env.call("reset", id=0, task=ROW | {"answer": 1})
        reply = env.poll()
    assert reply["status"] == 2
    assert "`solution`, which is no column; the data has answer, prompt" in reply["error"]


def test_a_binary_outside_a_checkout_uses_the_python_beside_it(tmp_path, tool):
    beside = tmp_path / "python3"
    beside.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$@"\n')
    beside.chmod(0o755)
    driver = shutil.copy(DRIVER, tmp_path)
    section = json.dumps({"python": "task.py:f"})
    done = tool(driver, tmp_path, 30, "--env", section, env={"HEADRACE_PYTHON": None})
    assert f"run `{beside} -m pip install .`" in json.loads(done.stdout)["error"]
