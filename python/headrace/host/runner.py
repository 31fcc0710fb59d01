"""Decides where each call of the user's code runs.

Functions and instances have separate pools. So a reward, which calls into instances, never waits
for a worker that waits for it, and a function that must be killed takes no instance along.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.host.channel import Message
from headrace.host.link import CallFailed, Context, Link, Lost, Raised
from headrace.host.pool import Pool
from headrace.host.settings import Settings
from headrace.host.zygote import Zygote

LOOPS_FOR_INSTANCES = 8
Log = Callable[[str, str], None]  # shows a text, once for each key


@dataclass
class Instance:
    episode: int
    key: str | None
    link: Link
    unfinished: int = 0  # calls; with any left, it is not fit for another episode

    async def call(self, operation: str, *arguments: Any) -> Any:
        self.unfinished += 1
        try:
            value = await self.link.call(operation, self.episode, *arguments)
        except Raised:
            self.unfinished -= operation == "method"
            raise
        self.unfinished -= 1
        return value


class Runner:
    def __init__(self, zygote: Zygote, settings: Settings, log: Log) -> None:
        context, bound = Context(zygote, settings.timeout, self._on_message), settings.workers
        self._functions = Pool(context, bound, shared=False)
        self._async_functions = Pool(context, bound, shared=True)
        self._instances = Pool(context, bound, shared=False)
        self._async_instances = Pool(context, min(bound, LOOPS_FOR_INSTANCES), shared=True)
        self.pools = (
            self._functions,
            self._async_functions,
            self._instances,
            self._async_instances,
        )
        self._housed: dict[int, Instance] = {}
        self._relays: set[asyncio.Task[None]] = set()
        self.log = log

    async def call(self, is_async: bool, operation: str, *arguments: Any) -> Any:
        if is_async:
            try:
                return await self._async_functions.call(operation, *arguments)
            except Lost:
                pass  # any of that worker's calls may be to blame, so each runs again alone
        return await self._functions.call(operation, *arguments)

    async def describe(self, key: str | None) -> Any:
        return await self._instances.call("describe", key)

    async def house(self, episode: int, group: int, key: str | None, is_async: bool) -> Instance:
        link = await (self._async_instances if is_async else self._instances).house(episode, group)
        self._housed[episode] = Instance(episode, key, link)
        return self._housed[episode]

    def release(self, episode: int) -> None:
        if instance := self._housed.pop(episode, None):
            del instance.link.residents[episode]
            instance.link.post("release", episode, instance.key, not instance.unfinished)

    def explain(self, what: str, failure: CallFailed) -> str:
        """Logs a traceback that is new, and gives the reason in words that do not vary."""
        if isinstance(failure, Raised) and failure.fault.line:
            text = f"{what} raised an exception (shown once):\n{failure.fault.traceback}"
            self.log(failure.fault.place, text)
        return f"{what} {failure}"

    def _on_message(self, link: Link, message: Message) -> None:
        if message[0] == "notice":
            self.log(message[1], message[1])
            return
        relay = asyncio.create_task(self._relay(link, *message[1:]))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, asker: Link, number: int, episode: int, request: bytes) -> None:
        instance = self._housed.get(episode)
        if not instance:
            asker.post("answer", number, "this environment's episode is over")
            return
        # Two instances that ask each other would be excused for ever.
        excuse = not asker.residents
        instance.unfinished += 1
        try:
            asker.excuses += excuse
            try:
                await instance.link.take_turn()
            finally:
                asker.excuses -= excuse
            answer = await instance.link.start("use", episode, request)
            instance.unfinished -= 1
        except CallFailed as failure:
            answer = f"a use of the environment {failure}"
        asker.post("answer", number, answer)
