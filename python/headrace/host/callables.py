"""What can be told about a function, a partial or a callable object without calling it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.host.faults import Refusal

Function = Callable[..., Any]


def innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def name_of(function: Function) -> str:
    inner = innermost(function)
    return str(getattr(function, "__name__", getattr(inner, "__name__", type(inner).__name__)))


def is_async(function: Function) -> bool:
    inner = innermost(function)
    return inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)


@dataclass(frozen=True)
class Keywords:
    """The keyword arguments that a function takes. Those that a partial has set stay set."""

    named: tuple[str, ...]
    required: tuple[str, ...]
    fixed: tuple[str, ...]
    takes_any: bool

    @staticmethod
    def of(function: Function) -> "Keywords":
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # written in C
            return Keywords((), (), (), takes_any=True)
        for each in parameters:
            if each.kind is each.POSITIONAL_ONLY and each.default is each.empty:
                raise Refusal(
                    f"{name_of(function)} is called with keywords, but its `{each.name}` is "
                    "positional-only"
                )
        fixed = tuple(function.keywords) if isinstance(function, functools.partial) else ()
        named = [
            each
            for each in parameters
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and each.name not in fixed
        ]
        return Keywords(
            named=tuple(each.name for each in named),
            required=tuple(each.name for each in named if each.default is each.empty),
            fixed=fixed,
            takes_any=any(each.kind is each.VAR_KEYWORD for each in parameters),
        )

    def takes(self, name: str) -> bool:
        return name in self.named or (self.takes_any and name not in self.fixed)

    def select(self, offered: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in offered.items() if self.takes(name)}
