"""What a run holds at one moment, and whether that grows over time. See soak.py."""

import contextlib
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

Sample = dict[str, float]

# By how much the median may rise from the second third of a run to the last. What Headrace started
# comes and goes, so it gets more room.
ALLOWED = {
    "memory, MiB": 1.0,
    "mappings": 10,
    "descriptors": 10,
    "threads": 2,
    "child processes": 8,
    "their memory, MiB": 24,
    "their descriptors": 40,
    "their threads": 16,
    "run folder, MiB": 1.0,
}


class Trend(NamedTuple):
    name: str
    thirds: list[float]  # the median of each
    peak: float

    @property
    def grows(self) -> bool:
        return self.thirds[2] - self.thirds[1] > ALLOWED[self.name]


def trends(samples: Sequence[Sample]) -> list[Trend]:
    """The first third is for warming up: caches fill, and planned buffers are first touched."""
    count = len(samples)
    thirds = [samples[count * third // 3 : count * (third + 1) // 3] for third in range(3)]
    return [
        Trend(
            name,
            [statistics.median(sample[name] for sample in third) for third in thirds],
            max(sample[name] for sample in samples),
        )
        for name in ALLOWED
    ]


def descendants(pid: int) -> Iterator[int]:
    """Zombies among them."""
    children: list[str] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                children += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    for child in map(int, children):
        yield child
        yield from descendants(child)


def mebibytes(pid: int, *fields: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(fields)) / 1024


def entries(pid: int, folder: str) -> int:
    return len(os.listdir(f"/proc/{pid}/{folder}"))


def folder_mebibytes(folder: Path) -> float:
    """But for the .jsonl files and TensorBoard's events, which gain a record a step by design."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                if not name.endswith(".jsonl") and not name.startswith("events.out."):
                    size += Path(parent, name).stat().st_size
    return size / 2**20


def take_sample(headrace: int, others: Sequence[int], folder: Path) -> Sample:
    sample = dict.fromkeys(ALLOWED, 0.0) | {
        "memory, MiB": mebibytes(headrace, "Anonymous:", "Swap:"),
        "mappings": Path(f"/proc/{headrace}/maps").read_bytes().count(b"\n"),
        "descriptors": entries(headrace, "fd"),
        "threads": entries(headrace, "task"),
        "child processes": len(others),
        "run folder, MiB": folder_mebibytes(folder),
    }
    for pid in others:
        with contextlib.suppress(OSError):
            # Forked workers share pages, which each counts in proportion.
            sample["their memory, MiB"] += mebibytes(pid, "Pss_Anon:", "SwapPss:")
            sample["their descriptors"] += entries(pid, "fd")
            sample["their threads"] += entries(pid, "task")
    return sample
