"""The process that runs the model's code. It never holds the tests, and nothing trusts it."""

import operator
import os
import site
import sys
import types
from collections.abc import Callable
from typing import Any, BinaryIO

from sandbox_values import decode, encode, receive, send

FILE = "solution.py"
FRAMES_SHOWN = 3
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda function, options, *arguments: function(*arguments, **options),
    "getattr": getattr,
    "setattr": setattr,
    "getitem": operator.getitem,
    "setitem": operator.setitem,
    "iter": iter,
    "next": next,
    "len": len,
    "bool": bool,
    "str": str,
}


def describe(error: BaseException, code: str) -> list[str]:
    """The nearest built-in type, the message, and a traceback through the solution alone."""
    lines, numbers, frame = code.split("\n"), [], error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == FILE:
            numbers.append(frame.tb_lineno)
        frame = frame.tb_next
    message = str(error)[:500]
    if isinstance(error, SyntaxError) and error.filename == FILE:
        numbers, message = [error.lineno or 1], error.msg
    trace = [
        f"Line {number}: {lines[number - 1].strip()[:200]}\n"
        for number in list(dict.fromkeys(numbers))[-FRAMES_SHOWN:]
        if 0 < number <= len(lines)
    ]
    base = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    summary = type(error).__name__ + (f": {message}" if message else "")
    return [base.__name__, message, "".join(trace) + summary]


def load(name: str, stub: str, code: str) -> dict[str, Any]:
    module = sys.modules[name] = types.ModuleType(name)
    site.setquit()
    exec(stub, vars(module))
    exec(compile(code, FILE, "exec"), vars(module))
    return vars(module)


def run_script(channel: BinaryIO, code: str) -> None:
    try:
        load("__main__", "", code)
    except SystemExit as error:
        if error.code:
            send(channel, ["raised", describe(error, code)])
    except BaseException as error:
        send(channel, ["raised", describe(error, code)])
    # An ordinary exit waits for the script's threads and flushes its files.
    sys.exit(0)


def answer_calls(channel: BinaryIO, stub: str, code: str) -> None:
    objects: dict[int, Any] = {}

    def refer(value: Any) -> int:
        objects[id(value)] = value
        return id(value)

    def perform(operation: str, operands: Any) -> list[Any]:
        values = decode(operands, lambda number, _: objects[number])
        if operation == "load":
            names.update(load("solution", stub, code))
            return [None, None]
        if operation == "name":
            if values[0] not in names:
                raise NameError(f"name {values[0]!r} is not defined")
            return [encode(names[values[0]], refer), None]
        result = OPERATIONS[operation](*values)
        in_place = operation == "call" and result is None
        return [encode(result, refer), encode(values[2:], refer) if in_place else None]

    names: dict[str, Any] = {}
    while True:
        try:
            request = receive(channel)
        except EOFError:
            os._exit(0)
        try:
            reply = ["returned", perform(*request)]
        except BaseException as error:
            reply = ["raised", describe(error, code)]
        send(channel, reply)


def main(channel: BinaryIO) -> None:
    as_script, stub, code = receive(channel)
    if as_script:
        run_script(channel, code)
    answer_calls(channel, stub, code)
