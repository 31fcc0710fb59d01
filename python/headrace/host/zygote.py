"""The process that imports the user's code, and then only forks workers and reaps them.

It is forked before the host has a thread or an event loop, and so hands on neither.
"""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from headrace.host.channel import Channel, Message
from headrace.host.faults import fault_of
from headrace.host.processes import kill_tree
from headrace.host.remote import remember_classes
from headrace.host.settings import Settings
from headrace.host.task import Task
from headrace.host.worker import INTERRUPT, Worker


def describe_exit(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _reap(pid: int) -> str:
    kill_tree(pid)
    try:
        return describe_exit(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # the user's code ignores SIGCHLD
        return "ended"


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _work(task: Task, descriptor: int, shared: bool) -> NoReturn:
    status = 0
    try:
        os.set_inheritable(descriptor, False)
        Worker(task, Channel(socket.socket(fileno=descriptor)), shared).run()
    except ConnectionError:  # the host has gone
        pass
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        _flush()
        os._exit(status)


def _fork(task: Task, channel: Channel, shared: bool) -> int | OSError:
    _, descriptors, _, _ = socket.recv_fds(channel.socket, 1, 1)
    _flush()
    try:
        pid = os.fork()
        if pid == 0:
            signal.signal(INTERRUPT, signal.SIG_IGN)  # until the worker is ready for it
            channel.socket.close()
            _work(task, descriptors[0], shared)
        return pid
    except OSError as error:
        return error
    finally:
        os.close(descriptors[0])


def _serve(channel: Channel) -> None:
    (settings,) = channel.receive()
    try:
        task = Task(settings)
    except BaseException as error:
        channel.send(fault_of(error), [])
        return
    remember_classes()
    gc.freeze()  # or each worker's collector would copy every page
    threads = [each.name for each in threading.enumerate() if each is not threading.main_thread()]
    channel.send(task.outline, threads)
    while True:
        order, argument = channel.receive()
        channel.send(_fork(task, channel, argument) if order == "fork" else _reap(argument))


class Gone(Exception):
    """The zygote has ended. The message says how."""


class Zygote:
    """The host's handle on it."""

    def __init__(self, closing: tuple[int, ...]) -> None:
        ours, theirs = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            for descriptor in (*closing, ours.detach()):
                os.close(descriptor)
            with contextlib.suppress(EOFError, ConnectionError):
                _serve(Channel(theirs))
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()
            sys.exit(0)
        theirs.close()
        self._channel = Channel(ours)
        self._thread = ThreadPoolExecutor(1)
        self._how: str | None = None

    def ended(self) -> str | None:
        """Also reaps the orphans that the host has adopted."""
        while self._how is None and (child := os.waitpid(-1, os.WNOHANG))[0]:
            self._how = describe_exit(child[1]) if child[0] == self._pid else None
        return self._how

    def _converse(self, message: Message, end: socket.socket | None) -> Message:
        self._channel.send(*message)
        if end:
            socket.send_fds(self._channel.socket, [b"."], [end.fileno()])
        return self._channel.receive()

    async def _ask(self, *message: Any, end: socket.socket | None = None) -> Message:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._converse, message, end))
        except (EOFError, ConnectionError):
            while not (how := self.ended()):
                await asyncio.sleep(0.01)
            raise Gone(how) from None

    async def load(self, settings: Settings) -> Message:
        """An outline or a fault, and the names of the threads that the import left running."""
        return await self._ask(settings)

    async def fork(self, shared: bool) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            (pid,) = await self._ask("fork", shared, end=theirs)
        if isinstance(pid, OSError):
            ours.close()
            raise pid
        return pid, ours

    async def reap(self, pid: int) -> str:
        """Kills a worker with its descendants, and says how it ended. Its id is then free."""
        return str((await self._ask("reap", pid))[0])

    def dismiss(self) -> None:
        self._channel.socket.shutdown(socket.SHUT_RDWR)
