"""Roles of a `support.runs.Run` as processes in the background."""

import contextlib
import itertools
import os
import signal
import sqlite3
import subprocess
import time

from support.runs import wait_until

READY, STANDING_BY = "the learner is ready", "standing by"


class Role(subprocess.Popen):
    def __init__(self, run, command, log, *args):
        self.folder, self.log_file = run.folder, log
        with log.open("w") as output:
            words = [*run.headrace.args, command, run.config, "--threads=1", *args]
            super().__init__(words, stdout=output, stderr=output)

    def log(self):
        return self.log_file.read_text()

    def says(self, *words):
        """Waits for any of them."""
        try:
            wait_until(lambda: any(word in self.log() for word in words), self)
        except AssertionError:
            assert any(word in self.log() for word in words), self.log()
        return self

    def ends(self, status=0):
        """Returns the log."""
        assert self.wait(60) == status, self.log()
        return self.log()

    def stop(self):
        self.terminate()
        return self.ends()

    def freeze(self):
        """Not within a write to SQLite, where it would hold up every other process."""
        for _ in range(200):
            self.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            if not (self.folder / "store.db").exists() or is_writable(self.folder / "store.db"):
                return
            self.wake()
            time.sleep(0.01)
        raise AssertionError("the store stays locked")

    def wake(self):
        self.send_signal(signal.SIGCONT)


def is_writable(path):
    with contextlib.closing(sqlite3.connect(path, timeout=0.2)) as database:
        try:
            database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
    return True


@contextlib.contextmanager
def roles(run):
    """Gives start(command, *args). What outlasts the block is killed."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(command, *args):
            log = run.home / f"{command}-{next(numbers)}.log"
            role = stack.enter_context(Role(run, command, log, *args))
            stack.callback(role.kill)
            return role

        yield start


def files_in(*folders):
    """All but SQLite's own files, with their contents."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {
        path: path.is_file() and path.read_bytes()
        for path in paths
        if not path.name.startswith("store.db")
    }
