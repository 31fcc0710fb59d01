"""A memory cgroup, which limits a program's page cache too, and files that start out cold."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from programs import Command


def own_group() -> Path:
    """This process's folder in the hierarchy that has the memory controller, of either version."""
    paths: dict[str, str] = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), path)
    is_v1 = "memory" in paths
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        _, _, _, root, point, *_, kind, _, options = line.split()
        if kind == "cgroup" and "memory" in options.split(",") if is_v1 else kind == "cgroup2":
            return Path(point, os.path.relpath(paths["memory" if is_v1 else ""], root))
    sys.exit("no cgroup hierarchy with the memory controller is mounted")


def set_limit(group: Path, size: int) -> None:
    is_v1 = (group / "memory.limit_in_bytes").exists()
    limit = group / ("memory.limit_in_bytes" if is_v1 else "memory.max")
    swap = group / ("memory.swappiness" if is_v1 else "memory.swap.max")
    if not limit.exists():
        sys.exit(
            f"{group.parent} gives its children no memory controller, as in version 2 no group "
            "with processes can; give --cgroup one that has `memory` in cgroup.subtree_control"
        )
    limit.write_text(str(size))
    if swap.exists():
        swap.write_text("0")


@contextmanager
def memory_group(size: int, parent: Path | None) -> Iterator[Command]:
    """Gives the words to put before a command, so that it runs within `size` bytes."""
    group = (parent or own_group()) / f"headrace-bench-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        sys.exit(f"cannot make {group}: {error.strerror}; give --cgroup one that you may write to")
    try:
        set_limit(group, size)
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()


def drop_from_cache(file: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())  # Dirty pages would stay.
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
