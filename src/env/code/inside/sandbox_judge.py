"""The process that holds the tests and gives the verdict. It runs none of the model's code."""

import ast
import builtins
import contextlib
import reprlib
import socket
import sys
import types
from typing import Any

from sandbox_remote import Solution, Stopped, UnfitTest
from sandbox_suite import Pair, Step, read_pairs, read_steps, unpack


def cut(text: str, most: int = 400) -> str:
    return text if len(text) <= most else f"{text[:most]} [cut: {len(text) - most} more characters]"


def show(value: Any) -> str:
    brief = reprlib.Repr()
    brief.maxlist = brief.maxtuple = brief.maxset = brief.maxdict = 20
    brief.maxstring = brief.maxother = brief.maxlong = 200
    with contextlib.suppress(Exception):
        return cut(brief.repr(value))
    return "a value too large to show"


def explain(error: BaseException) -> str:
    if isinstance(error, Stopped):
        return cut(str(error), 1200)
    own = type(error).__name__ + (f": {error}" if str(error) else "")
    return cut(vars(error).get("solution_trace", own), 1200)


class Tally:
    def __init__(self, total: int, show_tests: bool) -> None:
        self.total, self.show_tests = total, show_tests
        self.passed = 0
        self.feedback = ""

    def fail(self, test: str, problem: str, hidden_problem: str) -> None:
        """Keeps the first. What the solution says may quote a test's input, so it is hidden too."""
        if not self.feedback:
            self.feedback = f"{test}\n{problem}" if self.show_tests else hidden_problem


class Names(dict[str, Any]):
    """The tests' built-ins. A name that nothing else defines is the solution's."""

    def __init__(self, solution: Solution, modules: set[str]) -> None:
        super().__init__(vars(builtins))
        self.solution, self.modules = solution, modules

    def __missing__(self, name: str) -> Any:
        return __import__(name) if name in self.modules else self.solution.ask("name", name)


def as_module(solution: Solution) -> types.ModuleType:
    """For tests that begin with `from solution import`."""

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return solution.ask("name", name)

    module = types.ModuleType("solution")
    vars(module).update(__getattr__=find, __all__=[])
    return module


def modules_used(steps: list[Step]) -> set[str]:
    """Tests often write math.isclose without the import, which the solution must not supply."""
    nodes = (part for group, _ in steps for node in group for part in ast.walk(node))
    owners = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Attribute)}
    return owners & sys.stdlib_module_names


def complete_stub(stub: str) -> str:
    """The prompt's code, such as its imports and helpers, in a form that runs."""
    for source in (stub, stub.rstrip() + " pass"):
        with contextlib.suppress(SyntaxError, ValueError):
            ast.parse(source)
            return source
    return ""


def run_steps(solution: Solution, steps: list[Step], request: dict[str, Any]) -> Tally:
    tally = Tally(sum(is_test for _, is_test in steps), request["show_tests"])
    code, entry_point = request["code"], request["entry_point"]
    stub = complete_stub(request["stub"])
    names = Names(solution, modules_used(steps))
    scope: dict[str, Any] = {"__builtins__": names, "__name__": "__main__"}
    try:
        exec(stub, scope)
    except Exception as error:
        raise UnfitTest(f"the prompt's code fails: {explain(error)}") from None
    scope.pop(entry_point, None)
    names.pop(entry_point, None)
    if stub and code.startswith((" ", "\t")):
        code = f"{request['stub'].rstrip()}\n{code}"
    try:
        solution.load(stub, code)
    except (Exception, Stopped) as error:
        tally.feedback = explain(error)
        return tally
    sys.modules["solution"] = as_module(solution)
    for group, is_test in steps:
        solution.latest = []
        try:
            exec(compile(ast.Module(group, []), "<tests>", "exec"), scope)
            if solution.stopped:
                raise Stopped(solution.stopped)
            tally.passed += is_test
        except (Exception, SystemExit, Stopped) as error:
            record_failure(tally, solution, group, error)
            if solution.stopped or not is_test:
                # Code that fails after the last test still is not a success.
                tally.passed = min(tally.passed, tally.total - 1)
                break
    return tally


def record_failure(
    tally: Tally, solution: Solution, group: list[ast.stmt], error: BaseException
) -> None:
    own = isinstance(error, Stopped) or "solution_trace" in vars(error)
    if isinstance(error, ImportError) and not own:
        raise UnfitTest(f"the tests need a package that env.options.python lacks: {error}")
    problem = explain(error)
    if solution.latest and not own:
        problem += f"\nThe last call returned {show(solution.latest[0])}"
    hidden = "A result is wrong."
    if own:
        hidden = solution.limit or f"The program failed ({type(error).__name__})."
    tally.fail(f"This test failed:\n{cut(ast.unparse(ast.Module(group, [])))}", problem, hidden)


def as_text(value: Any) -> str:
    return "\n".join(map(str, value)) + "\n" if isinstance(value, list) else str(value)


def trimmed(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


def run_scripts(supervisor: socket.socket, pairs: list[Pair], request: dict[str, Any]) -> Tally:
    tally = Tally(len(pairs), request["show_tests"])
    for pair in pairs:
        given, expected = map(as_text, pair)
        with contextlib.closing(Solution(supervisor)) as solution:
            printed, problem = solution.run_script(request["code"], given)
        test = f"This input failed:\n{cut(given.rstrip())}"
        if problem:
            tally.fail(test, cut(problem, 1200), solution.limit or "The program failed.")
        elif trimmed(printed) != trimmed(expected):
            problem = f"Expected:\n{cut(expected.rstrip())}\nPrinted:\n{cut(printed.rstrip())}"
            tally.fail(test, problem, "An output is wrong.")
        else:
            tally.passed += 1
        if solution.limit:
            break
    return tally


def as_asserts(pairs: list[Pair], function: str, may_be_wrapped: bool) -> list[str]:
    wrapped = may_be_wrapped and all(isinstance(out, list) and len(out) == 1 for _, out in pairs)
    asserts = []
    for given, wanted in pairs:
        arguments = ", ".join(map(repr, given if isinstance(given, list) else [given]))
        comparison = f"in ({wanted[0]!r}, {wanted!r})" if wrapped else f"== {wanted!r}"
        asserts.append(f"assert as_json({function}({arguments})) {comparison}")
    return asserts


# JSON has no tuples, and only text as keys.
AS_JSON = """
def as_json(value):
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, (list, tuple)) else value
"""


def judge(supervisor: socket.socket, request: dict[str, Any]) -> Tally:
    setup, tests = unpack(request["setup"]), unpack(request["tests"])
    # APPS has such rows. Some put each output in a list, and some ask for a typed method.
    named = tests.get("fn_name") if isinstance(tests, dict) else None
    if named:
        is_method = "\nclass Solution" in "\n" + request["code"]
        request["entry_point"] = f"Solution().{named}" if is_method else named
        request["stub"] = "from typing import *"
    pairs = read_pairs(tests)
    if pairs == []:
        raise UnfitTest("there are no tests")
    if pairs and not request["entry_point"]:
        return run_scripts(supervisor, pairs, request)
    if pairs:
        setup, tests = AS_JSON, as_asserts(pairs, request["entry_point"], bool(named))
    steps = read_steps(setup, tests, request["entry_point"])
    with contextlib.closing(Solution(supervisor)) as solution:
        return run_steps(solution, steps, request)


def verdict(supervisor: socket.socket, request: dict[str, Any]) -> dict[str, Any]:
    try:
        tally = judge(supervisor, request)
    except UnfitTest as error:
        return {"fault": str(error)}
    return {"passed": tally.passed, "total": tally.total, "feedback": tally.feedback}
