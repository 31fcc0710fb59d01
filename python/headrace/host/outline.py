"""What the host knows of the user's code: plain data, made where that code is loaded."""

from dataclasses import dataclass
from typing import Any

from headrace.host.callables import Keywords

# What a reward function may ask for besides the columns of the data.
GIVEN = (
    "prompts",
    "completions",
    "completion_ids",
    "environments",
    "trainer_state",
    "log_metric",
    "log_extra",
)


@dataclass(frozen=True)
class Reward:
    name: str
    weight: float
    keywords: Keywords
    is_async: bool


@dataclass(frozen=True)
class Tool:
    schema: dict[str, Any]
    keywords: Keywords
    is_async: bool


@dataclass(frozen=True)
class Class:
    name: str
    tools: dict[str, Tool]
    reset: Keywords
    has_reward: bool
    is_async: bool  # so its instances can share an event loop


@dataclass(frozen=True)
class Outline:
    rewards: list[Reward]
    tools: dict[str, Tool]
    class_keys: list[str | None]  # the values of the column `environment`, or just None
    classes: dict[str | None, Class]  # filled in by the host, since that takes an instance
