"""Workers of one sort, forked on demand up to a bound and dismissed when idle."""

import asyncio
import contextlib
import time
from typing import Any

from headrace.host.link import CallFailed, Context, Link
from headrace.host.zygote import Gone

IDLE_SECONDS = 30.0
PATIENCE = 0.25  # with shared workers, which are free again in a moment unless they block


class Pool:
    def __init__(self, context: Context, bound: int, shared: bool) -> None:
        self._context, self._bound, self._shared = context, bound, shared
        self._links: list[Link] = []
        self._queue = asyncio.Lock()  # first come, first served
        self._changed = asyncio.Event()
        self._growth: asyncio.Task[str | None] | None = None

    def _live(self) -> list[Link]:
        self._links = [link for link in self._links if not link.lost]
        return self._links

    async def _add(self) -> str | None:
        try:
            pid, end = await self._context.zygote.fork(self._shared)
            streams = await asyncio.open_unix_connection(sock=end)
        except (OSError, Gone) as error:
            return str(error)
        self._links.append(Link(self._context, pid, streams, self._shared, self._changed.set))
        return None

    async def _grow(self) -> bool:
        if len(self._live()) >= self._bound:
            return False
        if not self._growth or self._growth.done():
            self._growth = asyncio.create_task(self._add())
        problem = await asyncio.shield(self._growth)
        if problem and not self._live():
            raise CallFailed(f"did not run, as no process could be started: {problem}")
        return not problem

    async def _free_link(self) -> Link:
        async with self._queue:
            since = time.monotonic()
            # Always the first, so that the last go idle.
            while not (link := next((each for each in self._live() if each.is_free), None)):
                self._changed.clear()
                patient = self._shared and self._links and time.monotonic() - since < PATIENCE
                if patient or not await self._grow():
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(PATIENCE):
                            await self._changed.wait()
            return link

    async def call(self, operation: str, *arguments: Any) -> Any:
        return await (await self._free_link()).call(operation, *arguments)

    async def house(self, episode: int, group: int) -> Link:
        """A home for an instance: its own if the bound allows, or else away from its group."""

        def crowding(link: Link) -> tuple[int, int, bool]:
            groups = list(link.residents.values())
            return groups.count(group), len(groups), not link.is_free

        async with self._queue:
            while all(each.residents or not each.is_free for each in self._live()):
                if not await self._grow():
                    break
            link = min(self._links, key=crowding)
            link.residents[episode] = group
            return link

    def tick(self, seconds: float) -> None:
        for link in self._live():
            link.tick(seconds)
        for link in self._links[1:]:
            if link.idle_for > IDLE_SECONDS and link.is_free and not link.residents:
                self._links.remove(link)
                link.dismiss()

    def dismiss(self) -> None:
        for link in self._live():
            link.dismiss()
