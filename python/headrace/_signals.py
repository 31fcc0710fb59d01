"""Signals for a process whose main thread waits within C, where Python's handlers do not run."""

import os
import signal
import threading
from collections.abc import Callable


def on_stop_signals(stop: Callable[[], None]) -> None:
    """SIGINT and SIGTERM call `stop`, on a thread. A second of a kind ends the process."""
    theirs, ours = os.pipe()
    os.set_blocking(ours, False)
    signal.set_wakeup_fd(ours)
    wanted = signal.SIGINT, signal.SIGTERM
    for number in wanted:
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        seen = set()
        while number := os.read(theirs, 1)[0]:
            if number in seen:
                os._exit(128 + number)
            if number in wanted:
                seen.add(number)
                stop()

    threading.Thread(target=listen, daemon=True).start()
