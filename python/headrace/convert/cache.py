"""One JSON Lines file for each source, and beside it a stamp of the version that it holds."""

import fcntl
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from headrace._errors import RunError
from headrace._files import rename_durably, write_synced
from headrace._values import json_lines

FORMAT = 1  # raise it when a value gets another JSON form
PROGRESS_INTERVAL_S = 5


class Unreachable(RunError):
    """The source cannot be asked now, so an earlier conversion may stand in."""


class Source(Protocol):
    name: str

    def version(self) -> str:
        """Changes when the rows do."""

    def rows(self) -> Iterator[object]:
        """Those of the version that was last asked for."""


def log(text: str) -> None:
    print("".join(c if c.isprintable() else "?" for c in text), file=sys.stderr, flush=True)


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME", "")
    return Path(caches if os.path.isabs(caches) else Path.home() / ".cache") / "headrace" / "data"


def _with_progress(source: Source) -> Iterator[object]:
    log(f"converting {source.name} to JSON Lines")
    shown_at = time.monotonic()
    for count, row in enumerate(source.rows(), 1):
        yield row
        if time.monotonic() > shown_at + PROGRESS_INTERVAL_S:
            shown_at = time.monotonic()
            log(f"{count:,} rows so far")


def _refresh(source: Source, file: Path) -> None:
    stamp_file, partial = file.with_suffix(".json"), file.with_suffix(".partial")
    try:
        version = source.version()
    except Unreachable as error:
        if not file.exists():
            raise
        log(f"{error}; using the rows that were fetched before")
        return
    stamp = json.dumps({"format": FORMAT, "source": source.name, "version": version}).encode()
    if file.exists() and stamp_file.exists() and stamp_file.read_bytes() == stamp:
        return
    write_synced(partial, json_lines(_with_progress(source), source.name))
    stamp_file.unlink(missing_ok=True)  # so that a crash here cannot pair it with other rows
    rename_durably(partial, file)
    write_synced(partial, [stamp])
    rename_durably(partial, stamp_file)


def converted(source: Source) -> Path:
    label = re.sub(r"[^A-Za-z0-9]+", "-", source.name)[-60:].strip("-")
    digest = hashlib.sha256(os.fsencode(source.name)).hexdigest()[:16]
    file = _folder() / f"{label}-{digest}.jsonl"
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(file.with_suffix(".lock"), "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _refresh(source, file)
    except OSError as error:
        raise RunError(
            f"cannot write the rows of {source.name} into {file.parent}: {error.strerror}; make "
            "room there, or name another folder in XDG_CACHE_HOME"
        ) from error
    return file
