"""The user's objects: loaded, sorted into rewards, tools and classes, and checked."""

import inspect
from collections.abc import Iterable
from typing import Any

from headrace.host.callables import Function, Keywords, innermost, is_async, name_of
from headrace.host.faults import Refusal
from headrace.host.outline import Class, Outline, Reward, Tool
from headrace.host.references import resolve
from headrace.host.schema import schema_of
from headrace.host.settings import RewardEntry, Settings


def _callables(reference: str, found: Any) -> list[Function]:
    items = list(found) if isinstance(found, list | tuple) else [found]
    for item in items:
        if not callable(item):
            raise Refusal(f"{reference} must be a function, but is of type {type(item).__name__}")
    return items


def _makes_environments(found: Any) -> bool:
    if isinstance(found, dict) or inspect.isclass(innermost(found)):
        return True
    return inspect.isfunction(found) and not inspect.signature(found).parameters


def _describe_tool(tool: Function) -> Tool:
    return Tool(schema_of(tool), Keywords.of(tool), is_async(tool))


def _refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise Refusal(f"two tools are named {name}; rename one")
        seen.add(name)


class Task:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.factories: dict[str | None, Function] = {}
        self.rewards: list[Function] = []
        self.outline = Outline([], {}, [], {})
        entries, environment = settings.rewards, settings.environment
        if settings.single is not None and _makes_environments(resolve(settings.single)):
            environment = settings.single
        elif settings.single is not None:
            entries = [RewardEntry(settings.single)]
        if environment is not None:
            self._add_factories(environment)
        elif settings.arguments:
            raise Refusal("env.options.arguments are for an environment class, and there is none")
        self._add_rewards(entries)
        tools = [tool for each in settings.tools for tool in _callables(each, resolve(each))]
        _refuse_repeats(map(name_of, tools))
        self.tools = {name_of(tool): tool for tool in tools}
        self.outline.tools.update({name: _describe_tool(tool) for name, tool in self.tools.items()})

    def _add_factories(self, reference: str) -> None:
        found = resolve(reference)
        self.factories = found if isinstance(found, dict) else {None: found}
        if not self.factories or not all(map(callable, self.factories.values())):
            raise Refusal(
                f"{reference} must be a class, a function that makes an instance, or a dict of them"
            )
        self.outline.class_keys.extend(self.factories)

    def _add_rewards(self, entries: list[RewardEntry]) -> None:
        found = [
            (entry, function)
            for entry in entries
            for function in _callables(entry.reference, resolve(entry.reference))
        ]
        weights = self.settings.weights
        if weights is None:
            weights = [1.0 if entry.weight is None else entry.weight for entry, _ in found]
        if len(weights) != len(found):
            raise Refusal(f"there are {len(weights)} `weights` for {len(found)} reward functions")
        for (entry, function), weight in zip(found, weights, strict=True):
            name = self._unused_name(entry.name or name_of(function))
            keywords = self._reward_keywords(name, function)
            self.rewards.append(function)
            self.outline.rewards.append(Reward(name, weight, keywords, is_async(function)))

    def _unused_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while any(reward.name == name for reward in self.outline.rewards):
            number += 1
            name = f"{wanted}_{number}"
        return name

    def _reward_keywords(self, name: str, function: Function) -> Keywords:
        if inspect.isclass(innermost(function)):
            raise Refusal(f"the reward {name} is a class; name an instance, or use `environment`")
        keywords = Keywords.of(function)
        sees_play = any(map(keywords.takes, ("completions", "completion_ids", "environments")))
        if not sees_play or {"prompt", "completion"} & set(keywords.required):
            raise Refusal(
                f"the reward {name} takes ({', '.join(keywords.named)}), but is called with lists "
                "for a whole group: write `def reward(prompts, completions, **columns)`, and "
                "return a number for each completion"
            )
        if "environments" in keywords.required and not self.factories:
            raise Refusal(f"the reward {name} takes `environments`, but `environment` is not set")
        return keywords

    def construct(self, key: str | None) -> Any:
        return self.factories[key](**self.settings.arguments)

    def describe(self, instance: Any) -> Class:
        name = type(instance).__name__
        if not callable(getattr(instance, "reset", None)):
            raise Refusal(f"the environment class {name} needs a method `reset(self, **row)`")
        # Asking the instance would run its properties.
        members = inspect.getmembers(type(instance), inspect.isfunction)
        methods = {key: getattr(instance, key) for key, _ in members if not key.startswith("_")}
        if "get_reward" in methods and Keywords.of(methods["get_reward"]).required:
            raise Refusal(f"{name}.get_reward must take no arguments")
        tools = {
            key: _describe_tool(method)
            for key, method in methods.items()
            if key not in ("reset", "get_reward")
        }
        for key, tool in tools.items():
            tool.schema["function"]["name"] = key  # a decorator may have hidden it
        _refuse_repeats([*self.tools, *tools])
        return Class(
            name=name,
            tools=tools,
            reset=Keywords.of(instance.reset),
            has_reward="get_reward" in methods,
            is_async=any(map(is_async, methods.values()))
            and all(tool.is_async for tool in tools.values()),
        )
