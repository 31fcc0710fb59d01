"""A reward of your own, used once the line `env:` in starter.yaml is switched on."""

import re
from typing import Any


def reward(completions: list[str], answer: list[Any], **columns: Any) -> list[float]:
    """Scores the replies to one prompt. Each column of the data comes as a list, by its name."""
    return [score(reply, str(right)) for reply, right in zip(completions, answer, strict=True)]


def score(reply: str, right: str) -> float:
    """1 or more counts as a success. Partial credit gives the model a way there."""
    numbers = re.findall(r"\d+", reply)
    if numbers == [right]:
        return 1.0
    return 0.2 if right in numbers else 0.0
