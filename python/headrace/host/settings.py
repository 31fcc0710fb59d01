"""The config's `env.python` and `env.options`, checked."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, NoReturn

from headrace.host.faults import Refusal

DEFAULT_WORKERS = 64
MOST_WORKERS = 4096
LONGEST_OUTPUT = 1 << 22  # of a tool, when env.max_output sets no limit


@dataclass(frozen=True)
class RewardEntry:
    reference: str
    weight: float | None = None
    name: str | None = None


@dataclass
class Settings:
    timeout: float
    max_output: int
    steps: int  # of training, or 0
    columns: list[str]  # of a sample of the rows
    arguments: dict[str, Any]
    single: str | None = None  # a reference whose object tells what it is
    rewards: list[RewardEntry] = field(default_factory=list)
    weights: list[float] | None = None
    tools: list[str] = field(default_factory=list)
    environment: str | None = None
    workers: int = DEFAULT_WORKERS
    success: str | float | bool = True


def _refuse(key: str, rule: str, value: Any) -> NoReturn:
    raise Refusal(f"`{key}` must be {rule}, but is {json.dumps(value)[:200]}")


def _known(given: dict[str, Any], owner: str, keys: tuple[str, ...]) -> dict[str, Any]:
    for key in given:
        if key not in keys:
            raise Refusal(f"{owner} has no key `{key}`; its keys are {', '.join(keys)}")
    return {key: value for key, value in given.items() if value is not None}


def _number(key: str, value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        _refuse(key, "a number", value)
    return float(value)


def _reference(key: str, value: Any) -> str:
    if not isinstance(value, str):
        _refuse(key, "a reference such as my_task.py:name", value)
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _reward(value: Any) -> RewardEntry:
    if not isinstance(value, dict):
        return RewardEntry(_reference("rewards", value))
    given = _known(value, "a reward", ("function", "weight", "name"))
    name = given.get("name")
    if name is not None and not (isinstance(name, str) and name):
        _refuse("name", "text", name)
    weight = _number("weight", given["weight"]) if "weight" in given else None
    return RewardEntry(_reference("function", given.get("function")), weight, name)


def _read_section(settings: Settings, section: dict[str, Any]) -> None:
    keys = ("rewards", "weights", "tools", "environment", "workers", "success")
    given = _known(section, "the section", keys)
    settings.rewards = [_reward(each) for each in _listed(given.get("rewards", []))]
    settings.tools = [_reference("tools", each) for each in _listed(given.get("tools", []))]
    if "weights" in given:
        settings.weights = [_number("weights", each) for each in _listed(given["weights"])]
        if any(entry.weight is not None for entry in settings.rewards):
            raise Refusal("give either `weights` or a `weight` in each reward, not both")
    if "environment" in given:
        settings.environment = _reference("environment", given["environment"])
    settings.workers = given.get("workers", DEFAULT_WORKERS)
    if type(settings.workers) is not int or not 1 <= settings.workers <= MOST_WORKERS:
        _refuse("workers", f"a whole number from 1 to {MOST_WORKERS}", settings.workers)
    settings.success = given.get("success", True)
    if not isinstance(settings.success, str | int | float):
        _refuse("success", "a reward's name, the least total reward, or false", settings.success)


def read_settings(greeting: dict[str, Any]) -> Settings:
    arguments = greeting.get("arguments", {})
    if not isinstance(arguments, dict):
        _refuse("env.options.arguments", "a map of the class's keyword arguments", arguments)
    settings = Settings(
        timeout=greeting["timeout"],
        max_output=min(greeting["max_output"] or LONGEST_OUTPUT, LONGEST_OUTPUT),
        steps=greeting["steps"],
        columns=list(greeting.get("columns", ())),
        arguments=arguments,
    )
    section = greeting["python"]
    if isinstance(section, str):
        settings.single = section
    else:
        _read_section(settings, section if isinstance(section, dict) else {"rewards": section})
    return settings
