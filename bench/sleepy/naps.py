"""A tool that only sleeps, in each form that env.python takes. It notes when each call ran."""

import asyncio
import os
import random
import time
from typing import Any

SECONDS = float(os.environ["SLEEPY_SECONDS"])
RESULT = "rested!"


def note_call() -> str:
    with open(os.environ["SLEEPY_LOG"], "a") as log:
        log.write(f"{time.time()}\n")
    return RESULT


async def nap() -> str:
    """Sleeps."""
    await asyncio.sleep(SECONDS)
    return note_call()


def blocking_nap() -> str:
    """Sleeps."""
    time.sleep(SECONDS)
    return note_call()


class Bed:
    def reset(self, **row: Any) -> None:
        pass

    def nap(self) -> str:
        """Sleeps."""
        return blocking_nap()


def noise(completions: list[Any], **columns: Any) -> list[float]:
    return [random.random() for _ in completions]
