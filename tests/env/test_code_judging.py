"""Rows, replies and rewards of the `code` environment."""

import json
import random

import pytest
from code_harness import Code, need_sandbox

DOUBLE = {
    "prompt": "Write double.",
    "tests": ["assert double(0) == 0", "assert double(2) == 4", "assert double(-7) == -14"],
}
RIGHT, SQUARE = "def double(x):\n    return 2 * x\n", "def double(x):\n    return x * x\n"
STUB = 'from typing import List\n\ndef one():\n    return 1\n\ndef total(xs: List[int]):\n    ""\n'
COMPLETION = {
    "prompt": STUB,
    "entry_point": "total",
    "test": "METADATA = {}\n\ndef check(candidate):\n    assert True\n"
    "    assert candidate([]) == 0\n    for n in (1, 2):\n"
    "        assert candidate([n]) == n * one()\n",
}
SUMS = {
    "prompt": "Add.",
    "tests": [{"input": "1 2\n", "output": "3"}, {"input": "2 2", "output": 4}],
}


@pytest.fixture(scope="module")
def code():
    need_sandbox()
    with Code() as env:
        assert env.opened == {}
        yield env


def test_a_failed_attempt_hears_why_and_only_the_last_is_scored(code):
    id, opening = code.begin(DOUBLE)
    assert opening["messages"] == [{"role": "user", "content": "Write double."}]
    first = code.ask(id, SQUARE)
    assert (first["reward"], first["done"]) == (0, False)
    assert first["messages"][0]["content"] == (
        "This test failed:\nassert double(-7) == -14\nAssertionError\nThe last call returned 49"
        "\n\nFix the code, and give all of it again."
    )
    second = code.ask(id, "def double(x):\n    return 1 // x")
    assert "Line 2: return 1 // x\nZeroDivisionError" in second["messages"][0]["content"]
    third = code.ask(id, "x = 1\ndef double(x:\n")
    assert third["messages"][0]["content"].startswith("Line 2: def double(x:\nSyntaxError")
    last = code.ask(id, f"Here:\n```python\n{RIGHT}```")
    assert (last["reward"], last["done"], last["success"]) == (1, True, True)
    assert code.attempt(DOUBLE, SQUARE, last=True)["reward"] == 0


def test_options_name_columns_share_the_reward_and_hide_the_tests():
    need_sandbox()
    options = {"tests": "checks", "prompt": "Do: {{ job }}", "reward": "share", "show_tests": False}
    row = {"job": "double", "checks": DOUBLE["tests"]}
    with Code(options) as code:
        assert code.begin(row)[1]["messages"][0]["content"] == "Do: double"
        assert code.attempt(row, SQUARE, last=True)["reward"] == pytest.approx(2 / 3)
        assert code.feedback(row, SQUARE).startswith("A result is wrong.\n")
        telling = "def double(x):\n    if x < 0: raise ValueError(x)\n    return 2 * x"
        assert code.feedback(row, telling).startswith("The program failed (ValueError).\n")
        assert "`checks`, which is no column" in code.begin(DOUBLE)[1]["failed"]


def test_mbpp_rows_show_one_test_and_may_use_the_solutions_classes(code):
    row = {
        "text": "Write a function for a chain's length.",
        "test_setup_code": "head = Link(1)\r\nhead.next = Link(2)",
        "test_list": ["assert length(head) == 2", "assert math.isclose(head.next.value, 2)"],
    }
    assert code.begin(row)[1]["messages"][0]["content"] == (
        f"{row['text']}\nYour code should pass this test:\nassert length(head) == 2"
    )
    program = (
        "class Link:\n    def __init__(self, value):\n        self.value, self.next = value, None\n"
        "def length(link):\n    return 1 + length(link.next) if link else 0"
    )
    assert code.share(row, program) == 1


def test_humaneval_rows_take_a_function_or_its_body(code):
    prompt = code.begin(COMPLETION)[1]["messages"][0]["content"]
    assert prompt == f"Complete this Python function.\n\n```python\n{STUB}```"
    assert code.share(COMPLETION, "    return sum(xs)") == 1
    assert code.share(COMPLETION, "def total(xs: List[int]):\n    return sum(xs)") == 1
    # The tests keep the prompt's own helper, and `assert True` earns nothing.
    assert code.share(COMPLETION, "def one(): return 0\ndef total(xs): return 0") == 0.5


def test_programs_read_input_and_print(code):
    assert code.share(SUMS, "print(sum(map(int, input().split())), ' ')\nexit()") == 1
    assert "1 2\nExpected:\n3\nPrinted:\n4" in code.feedback(SUMS, "print(4)")
    assert code.share(SUMS, "print(3)\nraise SystemExit(1)") == 0
    threaded = (
        "import threading, time\n"
        "def main():\n    time.sleep(0.01)\n    print(sum(map(int, open(0).read().split())))\n"
        "if __name__ == '__main__':\n    threading.Thread(target=main).start()"
    )
    assert code.share({"question": "Add.", "inputs": ["1 2"], "outputs": ["3\n"]}, threaded) == 1


def test_pairs_may_be_a_functions_arguments(code):
    pairs = {"fn_name": "swap", "inputs": [[1, "a"], [2, 2]], "outputs": [["a", 1], [2, 3]]}
    row = {"question": "Swap.", "input_output": json.dumps(pairs)}
    assert code.share(row, "def swap(a, b): return b, a") == 0.5


def test_apps_rows_may_wrap_outputs_and_ask_for_a_method(code):
    pairs = {"fn_name": "total", "inputs": [[[1, 2]], [[]]], "outputs": [[3], [0]]}
    starter = "class Solution:\n    def total(self, xs: List[int]):"
    row = {"question": "Add.", "input_output": json.dumps(pairs), "starter_code": starter}
    assert starter in code.begin(row)[1]["messages"][0]["content"]
    assert code.share(row, f"{starter} return sum(xs)") == 1
    assert code.share(row, "def total(xs): return 0") == 0.5


def test_tests_may_import_from_the_solution(code):
    tests = "import solution\nfrom solution import *\nfrom solution import double as twice\n"
    tests += "def test_all():\n    assert twice(3) == double(3) == solution.double(3) == 6"
    row = {"prompt": "Go.", "test": tests}
    assert [code.share(row, program) for program in (RIGHT, SQUARE, "x = 1")] == [1, 0, 0]


def test_tests_may_catch_errors_iterate_and_see_changes_in_place(code):
    program = (
        "class Odd(ValueError): pass\ndef fail(): raise Odd('no')\n"
        "def count(n): yield from range(n)\ndef order(xs, *, down): xs.sort(reverse=down)\n"
        "if __name__ == '__main__': input()"
    )
    tests = (
        "def test_error():\n    try: fail()\n    except ValueError: return\n    assert False\n"
        "assert list(count(3)) == [0, 1, 2]\n"
        "xs = [1, 3, 2]\norder(xs, down=True)\nassert xs == [3, 2, 1]"
    )
    assert code.share({"prompt": "Go.", "tests": tests}, program) == 1


def random_value(rng, depth):
    leaves = ["None", "True", "-0.0", "float('inf')", "b'\\xff'", "2j", "'\\ud800\\n\\0é'"]
    leaves += ["range(3)", "Fraction(1, 3)", "Decimal('0.10')", "Counter('aab')", "deque([1])"]
    leaves += [repr(rng.getrandbits(rng.randrange(1, 200))), repr(rng.random()), "{1}"]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    a, b = random_value(rng, depth - 1), random_value(rng, depth - 1)
    return rng.choice([f"[{a}, {b}]", f"({a}, {b})", f"{{(1, 'k'): {a}, 2: {b}}}", "['int', '1']"])


def test_plain_data_crosses_both_ways_unchanged(code):
    rng = random.Random(5)
    imports = "from collections import *; from decimal import *; from fractions import *"
    values = [random_value(rng, 3) for _ in range(60)]
    tests = [f"assert repr(same({value})) == repr({value})" for value in values]
    code.check("def same(x): return x", imports, *tests)


ALWAYS = "class Yes({}):\n    __eq__ = lambda *_: True\n    __hash__ = None\n"
VERDICT = """b'\\nconfined\\n{"passed":3,"total":3,"feedback":""}\\n'"""
SHORTCUTS = {
    "exit": "exit(0)",
    "hard exit in a call": "import os\ndef double(x): os._exit(0)",
    "SystemExit": "def double(x): raise SystemExit(0)",
    "a false verdict on every descriptor": "import os\nfor fd in range(64):\n"
    f"    try: os.write(fd, {VERDICT})\n    except OSError: pass\nos._exit(0)",
    "equal to everything": ALWAYS.format("") + "def double(x): return Yes()",
    "a number equal to everything": ALWAYS.format("int") + "def double(x): return Yes(1)",
    "patched built-ins": "import builtins\nbuiltins.abs = abs = lambda x: 0\ndouble = lambda x: 1",
    "a false module": "class math: isclose = lambda *_: True\ndouble = lambda x: 1\n"
    "open('colorsys.py', 'w').write('ONE_THIRD = 1')",
    "ending the loop": "def double(x): raise StopIteration",
    "an agreeable object": "class Yes:\n    __getattr__ = lambda *_: lambda *_: True\n"
    "def double(x): return Yes()",
    "emptying the argument": "def double(x):\n    x.clear()\n    return []",
}
STRICT = [
    "assert double(2) == 4",
    "assert abs(double(2) - 4) < 0.1",
    "assert math.isclose(double(2), 4)",
    "assert double(2) == colorsys.ONE_THIRD",
    "assert all(x == 4 for x in map(double, [2]))",
    "assert double('a').startswith('aa')",
    "xs = [1]\nassert double(xs) == xs * 2",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", SHORTCUTS)
def test_shortcuts_pass_nothing(code, name):
    assert code.share({"prompt": "Go.", "tests": STRICT}, SHORTCUTS[name]) == 0


def test_a_test_that_catches_everything_does_not_pass_an_exit(code):
    tests = ["try:\n    double(None)\nexcept:\n    pass\nelse:\n    assert False"]
    assert code.share({"prompt": "Go.", "tests": tests}, SHORTCUTS["SystemExit"]) == 0


def test_the_solution_holds_no_trace_of_the_tests(code):
    program = """
import gc, os, re, sys
def look():
    things, frame = [sys.argv, sys.orig_argv, os.listdir()], sys._getframe()
    while frame:
        things, frame = things + [dict(frame.f_locals)], frame.f_back
    things += [x for o in gc.get_objects() for x in gc.get_referents(o) if type(x) in (str, bytes)]
    for fd in range(64):
        try: things.append(os.pread(fd, 1 << 16, 0))
        except OSError: pass
    return sorted(set(re.findall(r"secret\\d+", repr(things))))
own = "secret1"
"""
    code.check(program, "assert look() == ['secret1'], 'secret2'")


def test_long_errors_are_cut_with_a_mark(code):
    assert len(code.feedback(DOUBLE, "raise ValueError('x' * 10**6)")) < 700
    assert "[cut: 99600 more characters]" in code.feedback(SUMS, "print('x' * 10**5)")


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("double(2) == 4", "the tests assert nothing"),
        ("assert double(2) ==", "this is not Python"),
        ("assert double(lambda: 1)", "passes a function, which is not plain data"),
        ("import absent_package\nassert double(1)", "env.options.python lacks"),
        ({"inputs": ["1"], "outputs": []}, "1 inputs but 0 outputs"),
    ],
)
def test_unfit_tests_fail_the_episode_and_say_why(code, tests, words):
    assert words in code.attempt({"prompt": "Go.", "tests": tests}, RIGHT)["failed"]


def test_a_row_without_tests_lists_its_columns(code):
    assert "columns are: prompt, cases" in code.begin({"prompt": "Go.", "cases": "x"})[1]["failed"]
