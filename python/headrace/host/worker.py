"""A copy of the zygote that runs the user's code on its main thread.

Sync code runs between turns of the event loop, so it may use signals and asyncio.run. A worker that
is `shared` lets many awaitables run at once; any other finishes each call before the next.
"""

import asyncio
import collections
import contextlib
import functools
import gc
import inspect
import itertools
import signal
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from headrace.host.channel import Channel, Message
from headrace.host.faults import Interrupted, fault_of
from headrace.host.operations import Operations
from headrace.host.remote import Exchange
from headrace.host.seeding import reseed
from headrace.host.task import Task

INTERRUPT = signal.SIGRTMIN + 1  # leaves SIGALRM and SIGUSR1 to the user
HEARTBEAT = 0.1
THREADS = 64  # for asyncio.to_thread, whose default suits computing and not waiting


class Worker:
    def __init__(self, task: Task, channel: Channel, shared: bool) -> None:
        self._channel, self._shared = channel, shared
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(THREADS))
        self._inbox: collections.deque[Message] = collections.deque()
        self._arrival: asyncio.Future[None] = self._loop.create_future()
        self._running: dict[int, asyncio.Task[Message]] = {}
        self._questions: dict[int, Future[bytes]] = {}
        self._numbers = itertools.count()
        self._in_call = self._beating = False
        self._notify = functools.cache(functools.partial(channel.send, "notice"))
        self._operations = Operations(task, Exchange(self._ask), self._notify)

    def run(self) -> None:
        reseed(None)
        # As its DataLoader does: GNU's OpenMP waits for the threads that a fork has left behind.
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        signal.signal(INTERRUPT, self._interrupt)
        # The listener inherits the mask, so that signals wake the main thread.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self._listen, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while (message := self._next())[0] != "end":
            if message[0] == "call":
                self._call(*message[1:])
            elif message[0] == "release":
                self._operations.release(*message[1:])
            elif message[1] in self._running:
                self._running[message[1]].cancel()
        self._operations.release_all()
        gc.collect()

    def _next(self) -> Message:
        while not self._inbox:
            self._arrival = self._loop.create_future()
            with contextlib.suppress(Interrupted):
                self._loop.run_until_complete(self._arrival)
        return self._inbox.popleft()

    def _wake(self) -> None:
        if not self._arrival.done():
            self._arrival.set_result(None)

    def _listen(self) -> None:
        message: Message = ("",)
        while message[0] != "end":
            try:
                message = self._channel.receive()
            except (EOFError, OSError):
                message = ("end",)
            if message[0] == "answer":
                self._settle(*message[1:])
            else:
                self._inbox.append(message)
                self._loop.call_soon_threadsafe(self._wake)

    def _ask(self, episode: int, request: bytes) -> Future[bytes]:
        number, answer = next(self._numbers), Future[bytes]()
        answer.set_running_or_notify_cancel()  # so that it cannot be cancelled under the listener
        self._questions[number] = answer
        self._channel.send("ask", number, episode, request)
        return answer

    def _settle(self, number: int, answer: bytes | str) -> None:
        question = self._questions.pop(number)
        if isinstance(answer, str):
            question.set_exception(RuntimeError(answer))
        else:
            question.set_result(answer)

    def _interrupt(self, *_: object) -> None:
        if self._in_call or asyncio.current_task(self._loop):
            raise Interrupted

    def _call(self, number: int, operation: str, arguments: Message) -> None:
        asyncio.set_event_loop(self._loop)  # asyncio.run unsets it
        try:
            self._in_call = True
            try:
                value = getattr(self._operations, operation)(*arguments)
            finally:
                self._in_call = False
        except BaseException as error:
            self._channel.send("done", number, *_failure(error))
        else:
            if inspect.isawaitable(value):
                self._start(number, value)
            else:
                self._channel.send("done", number, "value", value)
        if self._shared:
            # After the first step, so that one that blocks at once is given no company.
            self._loop.call_soon(self._channel.send, "taken")

    def _start(self, number: int, awaitable: Any) -> None:
        task = self._running[number] = self._loop.create_task(_outcome(awaitable))
        task.add_done_callback(functools.partial(self._finish, number))
        if self._shared and not self._beating:
            self._beat()

    def _finish(self, number: int, task: asyncio.Task[Message]) -> None:
        del self._running[number]
        late = task.cancelled() or task.cancelling() or task.exception()
        self._channel.send("done", number, *(("late", None) if late else task.result()))

    def _beat(self) -> None:
        self._beating = bool(self._running)
        if self._beating:
            self._channel.send("alive")
            self._loop.call_later(HEARTBEAT, self._beat)


def _failure(error: BaseException) -> Message:
    return ("late", None) if isinstance(error, Interrupted) else ("fault", fault_of(error))


async def _outcome(awaitable: Any) -> Message:
    try:
        return "value", await awaitable
    except BaseException as error:  # SystemExit would stop the loop
        return _failure(error)
