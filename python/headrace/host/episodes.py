"""One episode: its prompt, and the tools that the model calls."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from headrace.host.callables import Keywords
from headrace.host.faults import Refusal
from headrace.host.link import CallFailed, Lost, Raised
from headrace.host.outline import GIVEN, Outline
from headrace.host.runner import Runner
from headrace.host.scoring import Rollout, Scorer
from headrace.host.settings import Settings
from headrace.host.values import cut, text_of

Json = dict[str, Any]
MALFORMED = (
    'Error: the tool call is malformed. It must be one JSON object with "name" and "arguments".'
)


class Failed(Exception):
    """Ends one episode. A `Refusal` ends the run."""


@dataclass
class Stage:
    """What all episodes share."""

    settings: Settings
    outline: Outline
    runner: Runner
    scorer: Scorer
    columns: set[str]  # of a sample of the rows, and of all rows so far

    def require(self, who: str, names: tuple[str, ...]) -> None:
        """A column that only some rows lack is None in those, as in a data set's table."""
        for name in names:
            if name not in self.columns:
                raise Refusal(f"{who} takes `{name}`, which is no column; {self.list_columns()}")

    def list_columns(self) -> str:
        if not self.columns:
            return "the config has no `data`"
        return f"the data has {', '.join(sorted(self.columns))}"


def _is_conversation(prompt: Any) -> bool:
    return isinstance(prompt, list) and all(
        isinstance(each, dict) and "role" in each for each in prompt
    )


def _with_observation(prompt: Any, observation: str | list[Json] | None) -> Any:
    if observation is None:
        return prompt
    if isinstance(observation, list):
        opening = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return (opening or []) + observation
    if isinstance(prompt, str):
        return prompt + observation
    *before, last = prompt or [{"role": "user"}]
    return [*before, last | {"content": text_of(last.get("content") or "") + observation}]


def _as_text(message: Json) -> str:
    """With the calls that were parsed out of it, which a reward for their form must see."""
    calls = [json.dumps(each["function"]) for each in message.get("tool_calls") or ()]
    parts = [message.get("content"), *(f"<tool_call>\n{each}\n</tool_call>" for each in calls)]
    return "\n".join(filter(None, parts))


def _argument_problem(keywords: Keywords, arguments: Any) -> str | None:
    if not isinstance(arguments, dict):
        return "needs its arguments as a JSON object"
    for name in arguments:
        if not keywords.takes(name):
            names = ", ".join(keywords.named) or "none"
            return f"has no argument named {name[:100]}. Its arguments are: {names}"
    missing = [name for name in keywords.required if name not in arguments]
    return f"is missing the argument {', '.join(missing)}" if missing else None


class Episode:
    def __init__(self, stage: Stage, request: Json) -> None:
        self._stage, self._request = stage, request
        self._tools = stage.outline.tools
        self._turns: list[Json] = []
        self.rollout = Rollout(request["task"], request["step"])

    async def reset(self) -> Json:
        stage, row = self._stage, self.rollout.row
        stage.columns.update(row)
        for reward in stage.outline.rewards:
            wanted = tuple(name for name in reward.keywords.required if name not in GIVEN)
            stage.require(f"the reward {reward.name}", wanted)
        prompt = row.get("prompt", None if stage.outline.classes else row.get("question"))
        if not (prompt is None or isinstance(prompt, str) or _is_conversation(prompt)):
            raise Failed("the row's `prompt` is neither text nor a list of messages with roles")
        if stage.outline.classes:
            observation = await self._reset_instance()
            if prompt is None and observation is None:
                prompt = row.get("question")
            prompt = _with_observation(prompt, observation)
        if not prompt:
            known = {"prompt", "question"} & stage.columns
            raise (Failed if known else Refusal)(
                "there is no prompt: it comes from the column `prompt` or `question`, from "
                f"env.options.prompt, or from what a class's reset returns; {stage.list_columns()}"
            )
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if (system := self._request.get("system")) and messages[0]["role"] != "system":
            messages = [{"role": "system", "content": system}, *messages]
        self.rollout.prompt = prompt if isinstance(prompt, str) else messages
        return {"messages": messages, "tools": [tool.schema for tool in self._tools.values()]}

    async def _reset_instance(self) -> Any:
        stage, rollout, request = self._stage, self.rollout, self._request
        classes, row, key = stage.outline.classes, dict(rollout.row), None
        if None not in classes:
            stage.require("a dict of environments", ("environment",))
            key = row.pop("environment", None)
            if not isinstance(key, str) or key not in classes:
                raise Failed(f"the row's `environment` is {key!r}, not one of {list(classes)}")
        kind = rollout.kind = classes[key]
        stage.require(f"{kind.name}.reset", kind.reset.required)
        row = dict.fromkeys(kind.reset.required) | kind.reset.select(row)
        self._tools = self._tools | kind.tools
        try:
            rollout.instance = await stage.runner.house(
                request["id"], request["group"], key, kind.is_async
            )
            observation, rollout.address = await rollout.instance.call(
                "reset", key, request["seed"], row
            )
        except CallFailed as failure:
            raise Failed(stage.runner.explain(f"{kind.name}.reset", failure)) from None
        return observation

    async def step(self, request: Json) -> list[Json]:
        """The results of the turn's calls. Without any, the turn was the model's answer."""
        message = request["message"]
        self._turns += [*(request.get("earlier") or ()), message]
        results = await self._answer_calls(request) if self._tools else []
        if results and not request.get("last"):
            self._turns += results
        else:
            # A result that the model never saw stays out, or it would pass for the answer.
            is_text = isinstance(self.rollout.prompt, str)
            self.rollout.completion = _as_text(message) if is_text else self._turns
            self.rollout.completion_ids = request.get("completion_ids", [])
        return results

    async def _answer_calls(self, request: Json) -> list[Json]:
        if request.get("malformed_call"):
            return [{"role": "tool", "content": MALFORMED}]
        calls = request["message"].get("tool_calls") or []
        tools = [self._tools.get(call["function"]["name"]) for call in calls]
        if not all(tool and tool.is_async for tool in tools):
            return [await self._answer(call) for call in calls]
        return list(await asyncio.gather(*map(self._answer, calls)))

    async def _answer(self, call: Json) -> Json:
        name = call["function"]["name"]
        text = await self._run(name, call["function"].get("arguments") or {})
        content = cut(text, self._stage.settings.max_output)
        identity = {"tool_call_id": call["id"]} if "id" in call else {}
        return {"role": "tool", "name": name, **identity, "content": content}

    async def _run(self, name: str, arguments: Any) -> str:
        tool, runner = self._tools.get(name), self._stage.runner
        if not tool:
            names = ", ".join(self._tools)
            return f"Error: there is no tool named {name[:100]}. The tools are: {names}."
        if problem := _argument_problem(tool.keywords, arguments):
            return f"Error: {name} {problem}."
        instance = None if name in self._stage.outline.tools else self.rollout.instance
        try:
            if instance:
                return str(await instance.call("method", name, arguments))
            return str(await runner.call(tool.is_async, "tool", name, arguments))
        except CallFailed as failure:
            reason = runner.explain(f"the tool {name}", failure)
            if isinstance(failure, Raised):
                return f"Error: {failure.fault}"
            if instance and isinstance(failure, Lost):
                raise Failed(f"{reason}, and the environment's instance went with it") from None
            runner.log(reason, f"{reason}; the model is told so")
            return f"Error: {reason}."
