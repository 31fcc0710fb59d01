"""The solution as the tests see it: another process, of which only plain data is believed."""

import builtins
import contextlib
import json
import os
import socket
from typing import Any, BinaryIO, NoReturn, cast

from sandbox_values import MAX_MESSAGE, decode, encode, receive, send

# An object could answer these with True, where a test expects a string's or a set's verdict.
PREDICATES = {
    name
    for name in dir(str) + dir(set) + dir(float)
    if name.startswith(("is", "__")) or name.endswith("swith")
}


class Stopped(BaseException):
    """The solution can answer no more."""


class Solution:
    """One process, fresh from the supervisor."""

    def __init__(self, supervisor: socket.socket) -> None:
        self.supervisor = supervisor
        supervisor.send(b"start")
        _, (channel, self.input, self.output), _, _ = socket.recv_fds(supervisor, 16, 3)
        with socket.socket(fileno=channel) as connection:
            self.channel = cast(BinaryIO, connection.makefile("rwb"))
        self.objects: dict[int, Remote] = {}
        # Kept apart from the exception, which a test might catch.
        self.stopped = ""
        self.limit = ""  # the supervisor's words, if the time ran out
        self.latest: list[Any] = []  # what the last call returned, if there was one

    def end(self, order: bytes) -> str:
        """Says how the process ended, or nothing if with status 0."""
        self.supervisor.send(order)
        timed_out, ending = json.loads(self.supervisor.recv(256))
        self.limit = ending if timed_out else ""
        return str(ending)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.channel.close()
        os.close(self.input)
        os.close(self.output)

    def run_script(self, code: str, text: str) -> tuple[str, str]:
        """Gives what it printed, and what went wrong."""
        given = text.encode(errors="replace")
        if os.pwrite(self.input, given, 0) < len(given):
            raise UnfitTest(f"an input has more than {MAX_MESSAGE >> 20} MiB")
        send(self.channel, [True, "", code])
        try:
            problem = str(receive(self.channel)[1][2])
        except (EOFError, OSError):
            problem = ""
        except Exception:
            problem = "The program wrote to a file that is not its own."
        ending = self.end(b"kill" if problem else b"wait")
        return os.pread(self.output, MAX_MESSAGE, 0).decode(errors="replace"), problem or ending

    def load(self, stub: str, code: str) -> None:
        send(self.channel, [False, stub, code])
        self.ask("load")

    def stop(self, reason: str) -> NoReturn:
        self.stopped = reason
        raise Stopped(reason)

    def resolve(self, number: int, kind: str) -> "Remote":
        return self.objects.setdefault(number, Remote(self, number, kind))

    def refer(self, value: Any) -> int:
        if not isinstance(value, Remote):
            raise UnfitTest(f"a test passes a {type(value).__name__}, which is not plain data")
        return int(vars(value)["number"])

    def ask(self, operation: str, *operands: Any) -> Any:
        if self.stopped:
            raise Stopped(self.stopped)
        request = [operation, encode(operands, self.refer)]
        try:
            send(self.channel, request)
            outcome, body = receive(self.channel)
            if outcome == "returned":
                result = decode(body[0], self.resolve)
                if operation == "call" and result is None:
                    copy_back(operands[2:], decode(body[1], self.resolve))
                return result
            error = rebuild_error(operation, *map(str, body))
        except (EOFError, OSError):
            self.stop(self.end(b"wait") or "The program exited before it returned a result.")
        except Exception:
            self.end(b"kill")
            self.stop("The result is too large, or cannot be read.")
        if error is None:
            self.stop(str(body[2]))
        raise error


class UnfitTest(BaseException):
    """The fault is the row's, not the solution's."""


def copy_back(arguments: tuple[Any, ...], changed: list[Any]) -> None:
    for argument, value in zip(arguments, changed, strict=True):
        if isinstance(argument, (list, bytearray)):
            argument[:] = value
        elif isinstance(argument, (dict, set)):
            argument.clear()
            argument.update(value)


def rebuild_error(operation: str, name: str, message: str, trace: str) -> Exception | None:
    """None for such as SystemExit."""
    kind = getattr(builtins, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return None
    # It would end all(map(f, cases)) early, and so pass it.
    if kind is StopIteration and operation != "next":
        kind = RuntimeError
    # UnicodeError's subclasses and exception groups take more than a message.
    for base in kind.__mro__:
        with contextlib.suppress(TypeError):
            error: Exception = base(message)
            vars(error)["solution_trace"] = trace
            return error
    return None


class Remote:
    """An object that stays in the solution. It equals only itself, and has no order or sum."""

    def __init__(self, solution: Solution, number: int, kind: str) -> None:
        vars(self).update(solution=solution, number=number, kind=kind)

    def __getattribute__(self, name: str) -> Any:
        if name in ("__dict__", "__class__"):
            return object.__getattribute__(self, name)
        if name in PREDICATES:
            raise AttributeError(f"{self!r} is not plain data, so it has no {name}")
        return ask(self, "getattr", name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = ask(self, "call", options, *arguments)
        vars(self)["solution"].latest = [result]
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        ask(self, "setattr", name, value)

    def __getitem__(self, key: Any) -> Any:
        return ask(self, "getitem", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        ask(self, "setitem", key, value)

    def __iter__(self) -> Any:
        return ask(self, "iter")

    def __next__(self) -> Any:
        return ask(self, "next")

    def __len__(self) -> Any:
        return ask(self, "len")

    def __bool__(self) -> Any:
        return ask(self, "bool")

    def __str__(self) -> Any:
        return ask(self, "str")

    def __repr__(self) -> str:
        return f"<{vars(self)['kind'][:80]} object>"


def ask(remote: Remote, operation: str, *operands: Any) -> Any:
    return vars(remote)["solution"].ask(operation, remote, *operands)
