"""Ends what the user's code has started, even if that has left the process group."""

import contextlib
import ctypes
import glob
import os
import signal
from typing import NoReturn

PR_SET_CHILD_SUBREAPER = 36


def _children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(listing) as children:
            found += map(int, children.read().split())
    return found


def kill_tree(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGSTOP)  # so that it starts nothing more
    for child in _children(pid):
        kill_tree(child)
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def leave(status: int) -> NoReturn:
    """Exits after all descendants."""
    while children := _children(os.getpid()):
        for child in children:
            kill_tree(child)
        for child in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, 0)
    os._exit(status)


def adopt_orphans() -> None:
    """Keeps a descendant whose parent has gone within the reach of `leave`."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_long(1))
    signal.signal(signal.SIGTERM, lambda number, _: leave(128 + number))
