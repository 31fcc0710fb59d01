"""Files that are never seen half-written."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_synced(path: Path, pieces: Iterable[bytes]) -> None:
    """Leaves no file if it fails."""
    try:
        with open(path, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def rename_durably(source: Path, target: Path) -> None:
    os.replace(source, target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
