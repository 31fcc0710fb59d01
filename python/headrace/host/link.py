"""The host's handle on one worker: its turn, its calls and their time limits."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.host import channel
from headrace.host.faults import Fault
from headrace.host.worker import INTERRUPT
from headrace.host.zygote import Gone, Zygote

GRACE = 2.0  # from asking a worker to stop to killing it
STALL = 0.5  # a shared worker that is silent for this long is blocked


class CallFailed(Exception):
    """The message follows the name of what was called: "took longer than…"."""


class Raised(CallFailed):
    def __init__(self, fault: Fault) -> None:
        where = f" at {fault.line}" if fault.line else f" ({fault.message})"
        super().__init__(f"raised {fault.kind}{where}" if fault.kind else f"failed: {fault}")
        self.fault = fault


class Lost(CallFailed):
    """The worker is gone, with all that it held."""


@dataclass
class _Call:
    outcome: asyncio.Future[Any]
    spent: float = 0.0

    def fail(self, error: CallFailed) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


@dataclass(frozen=True)
class Context:
    zygote: Zygote
    timeout: float
    on_message: Callable[["Link", channel.Message], None]  # for those that are about no call


class Link:
    def __init__(
        self,
        context: Context,
        pid: int,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        shared: bool,
        on_change: Callable[[], None],
    ) -> None:
        self._context, self._pid, self._shared, self._on_change = context, pid, shared, on_change
        self._reader, self._writer = streams
        self._turn = asyncio.Lock()
        self._claims = 0  # calls that have the turn or wait for it
        self._calls: dict[int, _Call] = {}
        self._numbers = itertools.count()
        self._silence = 0.0
        self._interrupted = False
        self._late = f"took longer than {context.timeout:g} s (env.timeout)"
        self.residents: dict[int, int] = {}  # the group of each episode whose instance is here
        self.excuses = 0  # while there are any it waits in a queue, and its clock stands still
        self.idle_for = 0.0
        self.lost: str | None = None
        self._listener = asyncio.create_task(self._listen())

    @property
    def is_free(self) -> bool:
        return not self._claims and not (self._calls and self._silence > STALL)

    def post(self, *message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(channel.frame(message))

    async def take_turn(self) -> None:
        """Must be followed at once by `start`."""
        self._claims += 1
        try:
            await self._turn.acquire()
        except asyncio.CancelledError:
            self._claims -= 1
            self._on_change()
            raise
        if self.lost:
            self._turn.release()
            raise Lost(f"did not run: the environment's process was lost, as a call {self.lost}")

    def start(self, operation: str, *arguments: Any) -> asyncio.Future[Any]:
        """If the future is cancelled, the call still runs to its end or its time limit."""
        if not self._calls:
            self._silence = self.idle_for = 0.0
        number = next(self._numbers)
        call = self._calls[number] = _Call(asyncio.get_running_loop().create_future())
        self.post("call", number, operation, arguments)
        return call.outcome

    async def call(self, operation: str, *arguments: Any) -> Any:
        await self.take_turn()
        return await self.start(operation, *arguments)

    def _pass_turn(self) -> None:
        self._claims -= 1
        self._turn.release()
        self._on_change()

    def _finish(self, number: int, kind: str, value: Any) -> None:
        call = self._calls.pop(number, None)
        if call and kind != "value":
            call.fail(Raised(value) if kind == "fault" else CallFailed(self._late))
        elif call and not call.outcome.done():
            call.outcome.set_result(value)
        if not self._shared:
            self._pass_turn()

    def _receive(self, message: channel.Message) -> None:
        if message[0] in ("ask", "notice"):
            self._context.on_message(self, message)
            return
        self._silence, self._interrupted = 0.0, False
        if message[0] == "done":
            self._finish(*message[1:])
        elif message[0] == "taken":
            self._pass_turn()

    async def _listen(self) -> None:
        # Besides the end of the stream, it may hold anything that the user's code wrote to it.
        with contextlib.suppress(Exception):
            while not self.lost:
                message = await channel.read(self._reader)
                if not self.lost:
                    self._receive(message)
        reason, self.lost = self.lost, self.lost or "crashed"
        self._on_change()
        self._writer.close()
        with contextlib.suppress(Gone):
            how = await self._context.zygote.reap(self._pid)
            self.lost = reason or f"crashed: its process {how}"
        for call in self._calls.values():
            call.fail(Lost(self.lost))
        if self._turn.locked():
            self._turn.release()

    def _kill(self) -> None:
        self.lost = self._late
        self._writer.transport.abort()
        self._on_change()

    def dismiss(self) -> None:
        """Lets it free its instances first."""
        self.post("end")
        if self._calls:
            self._interrupt()
        asyncio.get_running_loop().call_later(GRACE, self._writer.transport.abort)

    def tick(self, seconds: float) -> None:
        timeout = self._context.timeout
        if not self._calls:
            self.idle_for = 0.0 if self.residents else self.idle_for + seconds
            return
        if self.excuses:
            return
        self._silence += seconds
        # While one call blocks a shared worker's loop, the others are not charged.
        if self._shared and self._silence < min(STALL, timeout):
            self._charge_calls(seconds)
        elif self._silence > timeout + (GRACE if self._shared or self.residents else 0):
            self._kill()
        elif self._silence > timeout and not self._interrupted:
            self._interrupt()

    def _interrupt(self) -> None:
        """The signal stops code that is running, and the message code that awaits."""
        self._interrupted = True
        if not self._shared:
            self.post("cancel", next(iter(self._calls)))
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, INTERRUPT)

    def _charge_calls(self, seconds: float) -> None:
        for number, call in list(self._calls.items()):
            call.spent += seconds
            if call.spent > self._context.timeout + STALL:
                self.post("cancel", number)
                self._calls.pop(number).fail(CallFailed(self._late))
