"""What goes wrong in the user's code, as plain data."""

import os
import traceback
from dataclasses import dataclass

LONGEST_MESSAGE = 2000
LONGEST_TRACEBACK = 20_000
_PLUMBING = (
    os.path.dirname(__file__) + os.sep,
    os.path.join(os.path.dirname(os.__file__), "asyncio", ""),
    os.path.join(os.path.dirname(os.__file__), "importlib", ""),
    "<frozen importlib",
)


class Refusal(Exception):
    """A mistake that the message explains in full, with no traceback."""


class Interrupted(BaseException):
    """Raised in a call that has run out of time. `except Exception` does not stop it."""


@dataclass(frozen=True)
class Fault:
    message: str
    kind: str = ""  # the exception's class, unless it was a refusal
    line: str = ""  # the innermost of the user's frames
    place: str = ""  # equal for faults whose tracebacks tell the same story
    traceback: str = ""

    def __str__(self) -> str:
        return ": ".join(part for part in (self.kind, self.message) if part)


def _trim(report: traceback.TracebackException) -> None:
    report.stack[:] = [each for each in report.stack if not each.filename.startswith(_PLUMBING)]
    for other in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if other:
            _trim(other)


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, Refusal):
        return Fault(str(error))
    report = traceback.TracebackException.from_exception(error)
    _trim(report)
    kind = type(error).__name__
    lines = [f"{each.filename}:{each.lineno}" for each in report.stack] or [""]
    return Fault(
        message=_shorten(str(report), LONGEST_MESSAGE),
        kind=kind,
        line=os.path.basename(lines[-1]),
        place=f"{kind} {lines[0]} {lines[-1]}",
        traceback=_shorten("".join(report.format()).rstrip(), LONGEST_TRACEBACK),
    )
