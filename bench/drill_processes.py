"""The fault drill's processes, and the supervisor that restarts them."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from drill_checks import Exit, Record
from drill_hosts import end_with_parent

RESTART_S = 0.1


def state_of(task: Path) -> tuple[str, int]:
    """The state's letter and the session, of a process or a thread in /proc."""
    try:
        fields = (task / "stat").read_bytes().rpartition(b")")[2].split()
        return fields[0].decode(), int(fields[3])
    except (OSError, IndexError):
        return "X", 0


class Life:
    """One start of a command, in a session of its own, with all that it starts in turn."""

    def __init__(self, stem: Path, command: list[str], env: dict[str, str]) -> None:
        self.stem = stem
        self.doomed = False  # the drill has caused its end
        self.events: list[Record] = []
        self.bytes_read = 0
        with open(f"{stem}.log", "wb") as log, open(f"{stem}.out", "wb") as out:
            self.process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                start_new_session=True,
                preexec_fn=end_with_parent,
            )

    def log(self) -> str:
        paths = (Path(f"{self.stem}.out"), Path(f"{self.stem}.log"))
        return "".join(path.read_text(errors="replace") for path in paths)

    def read_events(self) -> list[Record]:
        with open(f"{self.stem}.out", "rb") as out:
            out.seek(self.bytes_read)
            whole, newline, _ = out.read().rpartition(b"\n")
        self.bytes_read += len(whole + newline)
        self.events += map(json.loads, whole.splitlines())
        return self.events

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def members(self) -> Iterator[Path]:
        for process in Path("/proc").glob("[0-9]*"):
            state, session = state_of(process)
            if session == self.process.pid and state not in "XZ":
                yield process

    def rank(self, number: int) -> int | None:
        for process in self.members():
            with contextlib.suppress(OSError):
                if b"OMPI_COMM_WORLD_RANK=%d\0" % number in (process / "environ").read_bytes():
                    return int(process.name)
        return None

    def send(self, sent: signal.Signals) -> None:
        for process in list(self.members()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process.name), sent)

    def is_frozen(self) -> bool:
        with contextlib.suppress(OSError):
            threads = [thread for process in self.members() for thread in process.glob("task/*")]
            return all(state_of(thread)[0] in "TXZ" for thread in threads)
        return False

    def kill(self) -> None:
        # Stopped first, so that none of them sees another die.
        self.send(signal.SIGSTOP)
        while any(self.members()):
            self.send(signal.SIGKILL)
            time.sleep(0.002)
        self.process.wait()


class Service:
    """A command that is started again whenever it ends, unless it is held."""

    def __init__(self, name: str, logs: Path, command: list[str], env: dict[str, str]) -> None:
        self.name, self.logs, self.command, self.env = name, logs, command, env
        self.lives: list[Life] = []
        self.held = False
        self.start_at: float | None = 0

    @property
    def life(self) -> Life:
        return self.lives[-1]

    def is_up(self) -> bool:
        return bool(self.lives) and not self.life.has_ended()

    def tend(self) -> None:
        if self.start_at is None and self.life.has_ended():
            self.life.kill()
            self.start_at = time.monotonic() + RESTART_S
        if self.start_at is not None and time.monotonic() >= self.start_at and not self.held:
            stem = self.logs / f"{self.name}.{len(self.lives) + 1}"
            self.lives.append(Life(stem, self.command, self.env))
            self.start_at = None

    def own_exits(self) -> Iterator[Exit]:
        for life in self.lives:
            if life.has_ended() and not life.doomed:
                yield Exit(life.stem.name, life.process.returncode, life.log())

    def close(self) -> None:
        if self.start_at is None:
            self.life.kill()
