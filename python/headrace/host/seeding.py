"""Gives a reset its own seeded `random` and `numpy.random`, whatever else the process is doing."""

import random
import sys
from collections.abc import Awaitable, Generator
from typing import Any


def reseed(seed: int | None) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def _capture() -> tuple[Any, Any]:
    numpy = sys.modules.get("numpy")
    return random.getstate(), numpy.random.get_state() if numpy else None


class Seeded:
    """Within each `with`, the global generators carry on from where the last one left them."""

    def __init__(self, seed: int) -> None:
        self._other = _capture()
        reseed(seed)
        self._swap()

    def _swap(self) -> None:
        (plain, numeric), self._other = self._other, _capture()
        random.setstate(plain)
        if numeric is not None:
            sys.modules["numpy"].random.set_state(numeric)

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()


class SeededSteps:
    """An awaitable that is seeded only while it runs, as others run between its steps."""

    def __init__(self, inner: Awaitable[Any], seeded: Seeded) -> None:
        self._inner, self._seeded = inner, seeded

    def __await__(self) -> Generator[Any, Any, Any]:
        steps = self._inner.__await__()
        thrown: BaseException | None = None
        while True:
            try:
                with self._seeded:
                    awaited = steps.send(None) if thrown is None else steps.throw(thrown)
            except StopIteration as end:
                return end.value
            thrown = None
            try:
                yield awaited
            except BaseException as error:
                thrown = error
