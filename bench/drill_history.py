"""What happened to a run, as Redis's append-only file tells it.

That file has the effect of every call, so the drill can count for itself what the store counts.
"""

import io
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from drill_store import MARK, Counters, Group, decode, unpack_counters, unpack_group, xxh3

Transaction = list[list[bytes]]

CHUNK_CHECKSUM_BYTES = 8
LEASE = "the lease"
FIELDS = {
    b"weights": "the published weights",
    b"upload": "a chunk",
    b"manifest": "the manifest",
    b"reason": "the state",
    b"learner": LEASE,
}


class Version(NamedTuple):
    epoch: int
    step: int


class Weights(NamedTuple):
    size: int
    checksum: str


class Write(NamedTuple):
    """One that only a learner makes."""

    what: str
    handle: str  # empty if the call does not name one
    epoch: int
    shut_out: bool  # a standby had taken the lease, and not yet begun its epoch


@dataclass
class History:
    counters: Counters = Counters()
    groups: dict[int, Group] = field(default_factory=dict)
    deliveries: Counter[int] = field(default_factory=Counter)
    trainings: dict[int, list[Version]] = field(default_factory=lambda: defaultdict(list))
    first_steps: dict[int, int] = field(default_factory=dict)  # by epoch
    published: dict[Version, set[Weights]] = field(default_factory=lambda: defaultdict(set))
    torn: list[str] = field(default_factory=list)  # names of weights that their chunks belie
    writes: list[Write] = field(default_factory=list)
    chunks: dict[bytes, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    weights: Weights | None = None

    def stands(self, version: Version) -> bool:
        """Whether no later learner began before that step."""
        starts = self.first_steps.items()
        return all(step >= version.step for epoch, step in starts if epoch > version.epoch)

    def assemble(self, name: bytes) -> Weights:
        data = b"".join(chunk for _, chunk in sorted(self.chunks[name].items()))
        self.chunks.clear()
        weights = Weights(len(data), f"{xxh3(data):016x}")
        if not name.decode().endswith(f"-{weights.size}-{weights.checksum}"):
            self.torn.append(name.decode())
        return weights

    def set_group(self, group_id: int, group: Group) -> str | None:
        before = self.groups.get(group_id)
        self.groups[group_id] = group
        if group.fate == "trained" and (not before or before[:2] != group[:2]):
            self.trainings[group_id].append(Version(self.counters.epoch, group.step))
        return "a group's fate" if before else None

    def set_counters(self, counters: Counters) -> str | None:
        before, self.counters = self.counters, counters
        if counters.epoch != before.epoch:
            self.first_steps[counters.epoch] = counters.step
            self.weights = None
            return "the epoch"
        if counters.step != before.step:
            return "the step"
        return "the state" if counters.state != before.state else None

    def set_field(self, key: bytes, name: bytes, value: bytes) -> str | None:
        """Returns what has changed, if only a learner may change that."""
        if key == b"groups":
            return self.set_group(int(name), unpack_group(value))
        if key.startswith(b"weights:"):
            self.chunks[key.removeprefix(b"weights:")][int(name)] = value[CHUNK_CHECKSUM_BYTES:]
        elif key == b"run" and name == b"counters":
            return self.set_counters(unpack_counters(value))
        elif key == b"run" and name == b"weights":
            self.weights = self.assemble(value)
        return FIELDS.get(name) if key == b"run" else None

    def apply(self, transaction: Transaction) -> None:
        changes, handle = [], ""
        for verb, whole_key, *rest in transaction:
            key = whole_key.partition(b"}:")[2]
            if verb == b"HSET":
                fields = zip(rest[::2], rest[1::2], strict=True)
                changes += [self.set_field(key, name, value) for name, value in fields]
            elif verb == b"HDEL" and key == b"run":
                changes.append(FIELDS.get(rest[0]))
            elif verb == b"ZADD" and key == b"stored":
                self.deliveries[int(rest[1])] += 1
            elif verb == b"SET" and key.startswith(b"call:"):
                handle = key.removeprefix(b"call:").decode()
        now = self.counters
        if self.weights:
            self.published[Version(now.epoch, now.published_step)].add(self.weights)
        if now.epoch > 0:
            for what in sorted({change for change in changes if change}):
                self.writes.append(Write(what, handle, now.epoch, now.epoch <= now.shut_epoch))


class Journal:
    """Follows the file of a server that never rewrites it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "appendonlydir" / "appendonly.aof.1.incr.aof"
        self.offset = 0
        self.history = History()

    def read_to(self, mark: str) -> bytes:
        """Returns the bytes since the last mark."""
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            data = file.read()
        stream = io.BytesIO(data)
        while True:
            transaction = next_transaction(stream)
            marks = [command[2] for command in transaction if command[1] == MARK]
            if not marks:
                self.history.apply(transaction)
            elif marks == [mark.encode()]:
                self.offset += stream.tell()
                return data[: stream.tell()]


def next_transaction(stream: io.BytesIO) -> Transaction:
    def next_command() -> list[bytes]:
        verb, *rest = decode(stream)
        return [verb.upper(), *rest]

    first = next_command()
    return list(iter(next_command, [b"EXEC"])) if first == [b"MULTI"] else [first]
