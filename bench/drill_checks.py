"""What must hold after every fault. Each check yields its complaints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from drill_history import LEASE, History, Version, Weights, Write
from drill_store import FATES, Snapshot

Record = dict[str, Any]

CRASH = re.compile(r"Segmentation fault|Bus error|Abort(ed| trap)|Sanitizer|Illegal instruction")
# For which a process may end by itself. One that starts while the store is away does not wait.
REASONS = re.compile(
    r"this learner was replaced|the disk is full|AOF write error|has been silent"
    r"|^error: (?!.*gives up).*(cannot reach the server|lost the connection|loading its data)",
    re.MULTILINE,
)


class Exit(NamedTuple):
    name: str
    status: int
    log: str


@dataclass
class Evidence:
    """The snapshot and the history are of one moment, and the rest from just before it."""

    history: History
    snapshot: Snapshot
    events: dict[str, list[Record]]  # what each actor printed, over all its lives
    status: Record  # from `headrace status`
    metrics: list[Record]
    batch: int | None  # groups a step, or None for a replay window
    password: str
    files: dict[str, bytes]  # logs, and all that was saved
    exits: list[Exit] = field(default_factory=list)  # those that the drill did not cause
    damaged: set[int] = field(default_factory=set)  # groups whose records it spoilt

    def reported(self, event: str) -> Iterator[tuple[str, Record]]:
        for actor, lines in self.events.items():
            yield from ((actor, line) for line in lines if line["event"] == event)


def ledger_balances(seen: Evidence) -> Iterator[str]:
    counters, counted = seen.snapshot.counters, Counter[str]()
    for group in seen.snapshot.groups.values():
        counted[group.fate] += group.scored
        counted["failed"] += group.failed
    for fate, total in zip(FATES, counters.fates, strict=True):
        if total != counted[fate]:
            yield f"the ledger has {total} {fate} episodes, and the groups {counted[fate]}"
    if counters.produced != counted.total():
        yield f"the ledger has {counters.produced} episodes, and the groups {counted.total()}"
    shown = seen.status["episodes"]
    if not sum(shown[fate] for fate in FATES) == shown["produced"] <= counted.total():
        yield f"status shows {shown}, and the groups have {counted.total()} episodes"


def nothing_is_lost(seen: Evidence) -> Iterator[str]:
    groups, records = seen.snapshot.groups, dict(seen.snapshot.records)
    acknowledged = set()
    for actor, line in seen.reported("delivered"):
        acknowledged.add((actor, line["group"]))
        if line["group"] not in groups or groups[line["group"]].episodes != line["episodes"]:
            yield f"the store lacks episodes of group {line['group']}, which {actor} delivered"
    for actor, line in seen.reported("spooled"):
        if (actor, line["group"]) not in acknowledged:
            yield f"{actor} spooled group {line['group']}, and never delivered it"
    for group_id in seen.history.deliveries.keys() - groups.keys():
        yield f"group {group_id} was stored, and is gone"
    for group_id, group in groups.items():
        if group_id not in seen.damaged and records.get(group_id) != group.checksum:
            yield f"the record of group {group_id} is missing or has changed"


def nothing_counts_twice(seen: Evidence) -> Iterator[str]:
    history = seen.history
    entries = Counter(group_id for group_id, _ in seen.snapshot.records)
    for group_id, count in (entries | history.deliveries).items():
        if count > 1:
            yield f"group {group_id} was stored {count} times"
    for group_id, group in seen.snapshot.groups.items():
        steps = [at.step for at in history.trainings.get(group_id, []) if history.stands(at)]
        if steps != ([group.step] if group.fate == "trained" else []):
            yield f"group {group_id} is {group.fate}, and the weights hold it from steps {steps}"


def steps_are_whole(seen: Evidence) -> Iterator[str]:
    trained = [group for group in seen.snapshot.groups.values() if group.fate == "trained"]
    steps = [line["step"] for line in seen.metrics]
    if steps != list(range(1, len(steps) + 1)) or not 0 < len(steps) <= seen.snapshot.counters.step:
        yield f"metrics.jsonl lacks or repeats a step: it has {len(steps)} lines"
    elif seen.batch is None:
        samples = sum(group.samples for group in trained if group.step <= len(steps))
        if seen.metrics[-1]["admitted"] != samples:
            yield f"the window admitted {seen.metrics[-1]['admitted']} samples of {samples}"
    else:
        counts = Counter(group.step for group in trained)
        for step in counts.keys() | range(1, seen.snapshot.counters.step + 1):
            if counts[step] != (seen.batch if step <= seen.snapshot.counters.step else 0):
                yield f"step {step} has {counts[step]} groups"


def weights_are_whole(seen: Evidence) -> Iterator[str]:
    for name in seen.history.torn:
        yield f"the chunks of the weights {name} are not what the learner had"
    for actor, line in seen.reported("weights"):
        version = Version(line["epoch"], line["step"])
        if Weights(line["bytes"], line["checksum"]) not in seen.history.published.get(version, ()):
            yield f"{actor} played with weights that no learner published, as {version}"


def resumes_are_exact(seen: Evidence) -> Iterator[str]:
    """A learner begins with the weights that its checkpoint's step had, if they were published."""
    history = seen.history
    for epoch, step in history.first_steps.items():
        found = set(history.published.get(Version(epoch, step), ()))
        for earlier in range(epoch - 1, 0, -1):
            found |= history.published.get(Version(earlier, step), set())
            if history.first_steps[earlier] < step:
                break
        if len(found) > 1:
            yield f"epoch {epoch} began at step {step} with other weights than that step had"


def learners_keep_to_their_epochs(seen: Evidence) -> Iterator[str]:
    epochs = defaultdict(set)
    for write in seen.history.writes:
        if write.what == LEASE:
            continue
        if write.shut_out:
            yield f"the learner of epoch {write.epoch} changed {write.what} without the lease"
        epochs[write.handle].add(write.epoch)
    for handle, own in epochs.items():
        if handle and len(own) > 1:
            yield f"one learner wrote in the epochs {sorted(own)}"


def damage_never_trains(seen: Evidence) -> Iterator[str]:
    for group_id in seen.damaged:
        if any(map(seen.history.stands, seen.history.trainings.get(group_id, []))):
            yield f"group {group_id} trained, though its record is damaged"


def no_password_shows(seen: Evidence) -> Iterator[str]:
    for name, content in seen.files.items():
        if seen.password.encode() in content or seen.password in name:
            yield f"the password is in {name.replace(seen.password, '...')}"


def exits_have_reasons(seen: Evidence) -> Iterator[str]:
    for name, status, log in seen.exits:
        if status <= 0 or CRASH.search(log) or not REASONS.search(log):
            yield f"{name} ended by itself with status {status}: {log[-600:]}"


CHECKS = (
    ledger_balances,
    nothing_is_lost,
    nothing_counts_twice,
    steps_are_whole,
    weights_are_whole,
    resumes_are_exact,
    learners_keep_to_their_epochs,
    damage_never_trains,
    no_password_shows,
    exits_have_reasons,
)


def complaints(seen: Evidence) -> Iterator[str]:
    for check in CHECKS:
        yield from check(seen)


def woken_wrote_nothing(
    writes: list[Write], before: dict[str, bytes], after: dict[str, bytes]
) -> Iterator[str]:
    """Given the writes and the run folder of a time in which only the woken learner could act."""
    for write in writes:
        yield f"the woken learner changed {write.what}"
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield f"the woken learner changed {name}"


def fell_back(history: History, epoch: int, step: int) -> Iterator[str]:
    """`step` is that of the last whole checkpoint that the learner of `epoch` left."""
    if history.first_steps.get(epoch + 1) != step:
        yield f"the next learner began at step {history.first_steps.get(epoch + 1)}, not {step}"


def listing_agrees(seen: Evidence, episodes: list[Record]) -> Iterator[str]:
    """Given what `headrace episodes` printed for a run at rest."""
    if len({episode["id"] for episode in episodes}) != len(episodes):
        yield "`headrace episodes` repeats an id"
    listed = Counter((episode["group"], episode["fate"]) for episode in episodes)
    for group_id, group in seen.snapshot.groups.items():
        if group_id not in seen.damaged:
            listed[group_id, group.fate] -= group.scored
            listed[group_id, "failed"] -= group.failed
    for (group_id, fate), surplus in listed.items():
        if surplus:
            yield f"`headrace episodes` is off by {surplus:+} {fate} episodes in group {group_id}"
