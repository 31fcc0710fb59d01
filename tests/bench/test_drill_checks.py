"""Each check of the fault drill passes a sound run, and fails once the evidence is doctored."""

import random
import struct
from collections import Counter

import pytest
import support.drills  # noqa: F401  (puts bench/ on the path)

# isort: split
import drill_checks as checks
from drill_history import History, Journal
from drill_store import FATES, MARK, Snapshot, encode, xxh3

PASSWORD, EPISODES, SAMPLES = "hunter2", 3, 7


class Story:
    """A run in which each step trains one group, as the store's calls would write it."""

    def __init__(self):
        self.transactions, self.groups, self.events = [], {}, []
        self.epoch = self.shut_epoch = self.step = self.published_step = 0
        self.handle = b"first"

    def write(self, *commands):
        fates = Counter(fate for fate, _ in self.groups.values())
        numbers = [0, self.epoch, self.shut_epoch, self.step, 0, 0, EPISODES * len(self.groups)]
        numbers += [0] * 7 + [self.published_step, 0, 0, 0]
        numbers += [EPISODES * fates[fate] for fate in FATES] + [0] * 17
        saving = [b"HSET", b"run", b"counters", struct.pack("<40d", *numbers)]
        commands = [*commands, [b"SET", b"call:" + self.handle, b""], saving]
        self.transactions.append([[v, b"headrace:{x}:" + key, *rest] for v, key, *rest in commands])

    def move(self, group, fate, step):
        self.groups[group] = fate, step
        packed = struct.pack("<7d", FATES.index(fate), step, EPISODES, 0, SAMPLES, 0, 0)
        checksum = xxh3(b"record", group).to_bytes(8, "little")
        return [b"HSET", b"groups", b"%016d" % group, packed + b"1-0\0" + checksum]

    def deliver(self, group):
        entry = [b"ZADD", b"stored", b"0", b"%016d" % group]
        self.write(entry, self.move(group, "waiting", 0))
        self.events.append({"event": "delivered", "group": group, "episodes": EPISODES})

    def publish(self, weights, chunks=None):
        checksum = f"{xxh3(weights):016x}"
        name = f"{self.epoch}-{self.step}-{len(weights)}-{checksum}".encode()
        for index, chunk in enumerate(chunks or (weights[:4], weights[4:])):
            self.write([b"HSET", b"weights:" + name, b"%d" % index, bytes(8) + chunk])
        self.published_step = self.step
        self.write([b"HSET", b"run", b"weights", name])
        version = {"epoch": self.epoch, "step": self.step}
        self.events.append(version | {"event": "weights", "bytes": len(weights)})
        self.events[-1]["checksum"] = checksum

    def train(self, group):
        self.step += 1
        self.write(self.move(group, "trained", self.step))
        self.publish(b"step %d" % self.step)

    def begin(self, step, undoes=True, weights=None):
        self.shut_epoch, self.handle = self.epoch, b"lease"
        self.write([b"HSET", b"run", b"learner", b"next"])
        self.epoch, self.step, self.handle = self.epoch + 1, step, b"learner %d" % self.epoch
        later = [group for group, (_, at) in self.groups.items() if at > step and undoes]
        self.write(*(self.move(group, "waiting", 0) for group in later))
        self.publish(weights or b"step %d" % step)

    def history(self):
        history = History()
        for transaction in self.transactions:
            history.apply(transaction)
        return history

    def evidence(self):
        history = self.history()
        records = [(group, xxh3(b"record", group)) for group in self.groups]
        ledger = dict(zip(FATES, history.counters.fates, strict=True))
        return checks.Evidence(
            history,
            Snapshot(history.counters, dict(history.groups), records),
            {"actor": self.events},
            {"episodes": ledger | {"produced": history.counters.produced}},
            [{"step": step, "admitted": SAMPLES * step} for step in range(1, self.step + 1)],
            1,
            PASSWORD,
            {"config.yaml": b"store: redis://host"},
        )


def sound_story():
    """Groups 0 and 1 have trained, 1 for the second time, and 2 and 3 wait."""
    story = Story()
    story.begin(0)
    for group in range(4):
        story.deliver(group)
    for group in range(3):
        story.train(group)
    story.begin(1)
    story.train(1)
    return story


@pytest.mark.parametrize("seed", range(10))
def test_a_sound_run_passes(seed):
    story, rng = sound_story(), random.Random(seed)
    for _ in range(30):
        if rng.random() < 0.3:
            story.begin(rng.randint(0, story.step))
        story.deliver(len(story.groups))
        story.train(rng.choice([g for g, (fate, _) in story.groups.items() if fate == "waiting"]))
    seen = story.evidence()
    seen.batch = rng.choice([1, None])
    seen.exits.append(checks.Exit("learner", 1, "error: this learner was replaced: another has"))
    seen.exits.append(checks.Exit("actor", 1, "error: redis://host#run: cannot reach the server"))
    assert not list(checks.complaints(seen))


def write_without_the_lease(story):
    story.shut_epoch = story.epoch
    story.train(2)


def write_in_a_later_epoch(story):
    story.handle = b"learner 0"
    story.train(2)


BAD_DEEDS = [
    (checks.nothing_counts_twice, lambda story: story.deliver(3)),
    (checks.nothing_counts_twice, lambda story: story.train(1)),
    (checks.nothing_counts_twice, lambda story: story.begin(1, undoes=False)),
    (checks.nothing_counts_twice, lambda story: story.write(story.move(0, "waiting", 0))),
    (checks.steps_are_whole, lambda story: story.write(story.move(2, "trained", 2))),
    (checks.steps_are_whole, lambda story: story.begin(1, undoes=False)),
    (checks.weights_are_whole, lambda story: story.publish(b"new weights", [b"new ", b"2"])),
    (checks.resumes_are_exact, lambda story: story.begin(2, weights=b"step 1")),
    (checks.resumes_are_exact, lambda story: story.begin(1, weights=b"step 2")),
    (checks.learners_keep_to_their_epochs, write_without_the_lease),
    (checks.learners_keep_to_their_epochs, write_in_a_later_epoch),
]


@pytest.mark.parametrize(("check", "deed"), BAD_DEEDS)
def test_a_fault_of_the_store_is_found(check, deed):
    story = sound_story()
    deed(story)
    assert list(check(story.evidence()))


def recount(**changes):
    return lambda seen: vars(seen.snapshot).update(
        counters=seen.snapshot.counters._replace(**changes)
    )


def report(event, **members):
    return lambda seen: seen.events["actor"].append({"event": event, **members})


def end(status, log):
    return lambda seen: seen.exits.append(checks.Exit("actor", status, log))


def miscount_the_window(seen):
    seen.batch = None
    seen.metrics[-1]["admitted"] += SAMPLES


def forget_a_group(seen):
    seen.events.clear()
    del seen.snapshot.groups[3]


FORGERIES = [
    (checks.ledger_balances, recount(produced=13)),
    (checks.ledger_balances, recount(fates=(3, 9, 0, 0, 0))),
    (checks.ledger_balances, lambda seen: seen.status["episodes"].update(stale=1)),
    (checks.ledger_balances, lambda seen: seen.status["episodes"].update(stale=1, produced=13)),
    (checks.nothing_is_lost, report("delivered", group=4, episodes=EPISODES)),
    (checks.nothing_is_lost, report("delivered", group=3, episodes=EPISODES + 1)),
    (checks.nothing_is_lost, report("spooled", group=4, episodes=EPISODES)),
    (checks.nothing_is_lost, forget_a_group),
    (checks.nothing_is_lost, lambda seen: seen.snapshot.records.pop()),
    (checks.nothing_is_lost, lambda seen: seen.snapshot.records.append((3, 0))),
    (checks.nothing_counts_twice, lambda seen: seen.snapshot.records.append((3, 0))),
    (checks.steps_are_whole, lambda seen: seen.metrics.pop(0)),
    (checks.steps_are_whole, lambda seen: seen.metrics.append({"step": 3})),
    (checks.steps_are_whole, miscount_the_window),
    (checks.weights_are_whole, lambda seen: seen.events["actor"][-1].update(checksum="0" * 16)),
    (checks.weights_are_whole, lambda seen: seen.events["actor"][-1].update(step=1)),
    (checks.damage_never_trains, lambda seen: seen.damaged.add(0)),
    (checks.no_password_shows, lambda seen: seen.files.update(log=b"redis://:hunter2@host")),
    (checks.no_password_shows, lambda seen: seen.files.update(hunter2=b"")),
    (checks.exits_have_reasons, end(0, "the disk is full")),
    (checks.exits_have_reasons, end(-11, "the disk is full")),
    (checks.exits_have_reasons, end(139, "the disk is full\nSegmentation fault")),
    (checks.exits_have_reasons, end(1, "cannot reach the server; trying again\nerror: a bug")),
    (checks.exits_have_reasons, end(1, "error: the actor gives up: cannot reach the server")),
]


@pytest.mark.parametrize(("check", "doctor"), FORGERIES)
def test_doctored_evidence_is_found(check, doctor):
    seen = sound_story().evidence()
    doctor(seen)
    assert list(check(seen))
    assert PASSWORD not in "".join(checks.complaints(seen))


def test_every_check_is_seen_to_fail():
    assert {check for check, _ in BAD_DEEDS + FORGERIES} == set(checks.CHECKS)


@pytest.mark.parametrize(
    "deed",
    [
        lambda story: story.train(2),
        lambda story: story.publish(b"late weights"),
        lambda story: story.write(story.move(2, "stale", 3)),
        lambda story: story.write([b"HSET", b"run", b"learner", b"woken"]),
        lambda story: story.write([b"HDEL", b"run", b"weights"]),
    ],
)
def test_a_woken_learner_s_write_to_the_store_is_found(deed):
    story = sound_story()
    count = len(story.history().writes)
    story.deliver(4)
    assert not list(checks.woken_wrote_nothing(story.history().writes[count:], {}, {}))
    deed(story)
    assert list(checks.woken_wrote_nothing(story.history().writes[count:], {}, {}))


@pytest.mark.parametrize("after", [{}, {"a": b"2"}, {"a": b"1", "b": b""}])
def test_a_woken_learner_s_write_to_the_folder_is_found(after):
    assert list(checks.woken_wrote_nothing([], {"a": b"1"}, after))


def test_only_a_resume_from_the_whole_checkpoint_passes():
    history = sound_story().history()
    assert [step for step in range(4) if not list(checks.fell_back(history, 1, step))] == [1]
    assert list(checks.fell_back(history, 2, 1))


def test_a_wrong_listing_is_found():
    story = sound_story()
    seen = story.evidence()
    lines = [
        {"id": EPISODES * group + i, "group": group, "fate": fate}
        for group, (fate, _) in story.groups.items()
        for i in range(EPISODES)
    ]
    assert not list(checks.listing_agrees(seen, lines))
    for last in ([], [lines[-2]], [lines[-1] | {"fate": "stale"}]):
        assert list(checks.listing_agrees(seen, lines[:-1] + last))


def test_the_journal_stops_at_its_mark_and_skips_the_drill_s_own_writes(tmp_path):
    story, journal = sound_story(), Journal(tmp_path)
    expected = story.history()
    damage = [[b"SET", MARK, b"damage"], story.transactions[-3][0]]
    story.transactions += [damage, [[b"SET", MARK, b"1"]]]
    story.deliver(4)
    commands = [c for each in story.transactions for c in ([b"multi"], *each, [b"exec"])]
    journal.path.parent.mkdir()
    journal.path.write_bytes(b"".join(map(encode, [["SELECT", 0], *commands]))[:-20])
    journal.read_to("1")
    assert journal.history == expected
    with pytest.raises(ConnectionError):
        journal.read_to("2")
