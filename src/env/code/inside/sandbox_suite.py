"""Reads a row's tests, in any of their shapes."""

import ast
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from sandbox_remote import UnfitTest

Pair = tuple[Any, Any]
# Statements, and whether they are a test rather than preparation for one.
Step = tuple[list[ast.stmt], bool]


def unpack(column: Any) -> Any:
    """CSV files and some data sets hold a list or an object as text."""
    if isinstance(column, str) and column.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(column)
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(column.strip())
    return column


def read_pairs(tests: Any) -> list[Pair] | None:
    """None if the tests are code."""
    if isinstance(tests, dict):
        inputs = unpack(tests.get("inputs", tests.get("input")))
        outputs = unpack(tests.get("outputs", tests.get("output")))
        if not (isinstance(inputs, list) and isinstance(outputs, list)):
            raise UnfitTest("the tests need the lists `inputs` and `outputs`")
        if len(inputs) != len(outputs):
            raise UnfitTest(f"the tests have {len(inputs)} inputs but {len(outputs)} outputs")
        return list(zip(inputs, outputs, strict=True))
    if not isinstance(tests, list) or all(isinstance(test, str) for test in tests):
        return None
    if all(isinstance(test, dict) and {"input", "output"} <= test.keys() for test in tests):
        return [(test["input"], test["output"]) for test in tests]
    if all(isinstance(test, list) and len(test) == 2 for test in tests):
        return [(test[0], test[1]) for test in tests]
    raise UnfitTest("each test must be Python code, or have an `input` and an `output`")


def parse(source: Any) -> list[ast.stmt]:
    if not isinstance(source, str):
        raise UnfitTest(f"expected Python code, not {source!r:.100}")
    try:
        return ast.parse(source.strip()).body
    except (SyntaxError, ValueError) as error:
        raise UnfitTest(f"this is not Python ({error}): {source:.200}") from None


def running_parts(node: ast.AST) -> Iterator[ast.AST]:
    """Leaves out what a definition only stores."""
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from running_parts(child)


def can_fail(node: ast.AST, checkers: set[str]) -> bool:
    if isinstance(node, ast.Assert):
        return not (isinstance(node.test, ast.Constant) and node.test.value)
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        return name in checkers or name.startswith("assert")
    return isinstance(node, ast.Raise)


def find_checkers(statements: list[ast.stmt]) -> set[str]:
    """The functions that assert, and those that call an earlier one."""
    checkers: set[str] = set()
    for node in statements:
        if isinstance(node, ast.FunctionDef) and any(can_fail(n, checkers) for n in ast.walk(node)):
            checkers.add(node.name)
    return checkers


def add_missing_calls(statements: list[ast.stmt], entry_point: str) -> list[ast.stmt]:
    """HumanEval leaves check(candidate) uncalled, and pytest its test functions."""
    used = {n.id for node in statements for n in ast.walk(node) if isinstance(n, ast.Name)}
    added: list[ast.stmt] = []
    for node in statements:
        if not isinstance(node, ast.FunctionDef) or node.name in used:
            continue
        if node.name.startswith("test") and not node.args.args:
            added += parse(f"{node.name}()")
        elif node.name == "check" and len(node.args.args) == 1 and entry_point:
            parts = [part for statement in node.body for part in running_parts(statement)]
            scoped = any(isinstance(part, ast.Return) for part in parts) or any(
                isinstance(part, ast.Nonlocal) for part in ast.walk(node)
            )
            # Laid out flat, each of its asserts counts as a test.
            flat = parse(f"{node.args.args[0].arg} = {entry_point}") + node.body
            added += parse(f"check({entry_point})") if scoped else flat
    return statements + added


def read_steps(setup: Any, tests: Any, entry_point: str) -> list[Step]:
    sources = setup if isinstance(setup, list) else [setup or ""]
    steps: list[Step] = [(parse(source), False) for source in sources]
    if isinstance(tests, list):
        groups = [add_missing_calls(parse(test), entry_point) for test in tests]
    else:
        groups = [[node] for node in add_missing_calls(parse(tests), entry_point)]
    checkers = find_checkers([n for group in [s for s, _ in steps] + groups for n in group])
    for group in groups:
        parts = (part for node in group for part in running_parts(node))
        steps.append((group, any(can_fail(part, checkers) for part in parts)))
    if not any(is_test for _, is_test in steps):
        raise UnfitTest(
            "the tests assert nothing, so any code would pass. Write asserts, test functions, "
            "or check(candidate) with an entry_point"
        )
    return steps
