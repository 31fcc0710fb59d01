"""The faults of the drill.

Each begins with a settled fleet, shows that it has landed, and returns the seconds of recovery:
from a kill, a freeze or the cutting off of a learner, and otherwise from the fault's end.
"""

import os
import re
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from drill_checks import fell_back, woken_wrote_nothing
from drill_fleet import LEARNERS, Failure, Fleet, files_in, insist
from drill_hosts import Namespaces
from drill_processes import Life, Service
from drill_store import DAMAGE_RECORD, DAMAGE_WEIGHTS

DAMAGES = ("flipped", "cut short", "removed")
AIMING_S = 5


class Missed(Exception):
    """The fault had no effect that shows, so it does not count."""


def landed(proof: object, otherwise: str) -> None:
    if not proof:
        raise Missed(otherwise)


def namespaces(fleet: Fleet) -> Namespaces:
    assert isinstance(fleet.hosts, Namespaces)
    return fleet.hosts


def watch(services: list[Service], event: str) -> Callable[[], list[Service]]:
    """Gives a function that lists the actors which have reported the event since now."""
    seen = [(each, each.life, len(each.life.read_events())) for each in services]
    return lambda: [
        actor
        for actor, life, count in seen
        if any(line["event"] == event for line in life.read_events()[count:])
    ]


def kill(life: Life) -> None:
    life.doomed = not life.has_ended()
    life.kill()


def was_killed(life: Life) -> None:
    landed(life.process.returncode == -signal.SIGKILL, f"{life.stem.name} had ended before")


def await_takeover(fleet: Fleet, epoch: int) -> float:
    seconds = fleet.recover()
    landed(fleet.counters().epoch > epoch, "the fault met a learner that was not training")
    return seconds


def kill_actor(fleet: Fleet, random: Random) -> float:
    life = random.choice(fleet.actors).life
    kill(life)
    was_killed(life)
    return fleet.recover()


def kill_spooling_actor(fleet: Fleet, random: Random) -> float:
    spooling = watch(fleet.actors, "spooled")
    fleet.redis.held = True
    kill(fleet.redis.life)
    fleet.within(AIMING_S, spooling)
    victims = [actor.life for actor in spooling()]
    for life in victims:
        kill(life)
    fleet.redis.held = False
    seconds = fleet.recover()
    landed(victims, "no actor had a group in play")
    return seconds


def kill_rank(fleet: Fleet, random: Random) -> float:
    epoch, life = fleet.counters().epoch, fleet.active_and_standby()[0].life
    rank = life.rank(random.randrange(2))
    if not rank:
        raise Missed("the rank had ended before")
    life.doomed = True
    os.kill(rank, signal.SIGKILL)
    seconds = await_takeover(fleet, epoch)
    fleet.until(life.has_ended, "the dead rank ends its job")
    if life.process.returncode == 0:
        raise Failure(f"{life.stem.name} lost a rank, and ended with status 0")
    return seconds


def kill_learner(fleet: Fleet, random: Random) -> float:
    epoch, life = fleet.counters().epoch, fleet.active_and_standby()[0].life
    kill(life)
    was_killed(life)
    return await_takeover(fleet, epoch)


def kill_redis(fleet: Fleet, random: Random) -> float:
    cut_off, life = watch(fleet.actors, "cut_off"), fleet.redis.life
    fleet.redis.held = True
    kill(life)
    fleet.until(cut_off, "an actor misses the store")
    fleet.pause(random.uniform(0, fleet.lease_s))
    fleet.redis.held = False
    seconds = fleet.recover()
    was_killed(life)
    return seconds


def freeze_learner(fleet: Fleet, random: Random) -> float:
    """Its successor is frozen while it wakes, so whatever changes then is its doing."""
    epoch, (old, new) = fleet.counters().epoch, fleet.active_and_standby()
    woken, history = old.life, fleet.journal.history
    fleet.freeze(woken)
    try:
        seconds = await_takeover(fleet, epoch)
        old.held = True
        fleet.freeze(new.life)
        fleet.pause(0.05)  # for the successor's last calls to arrive
        fleet.look()
        writes, files = len(history.writes), files_in(fleet.folder)
        woken.send(signal.SIGCONT)
        fleet.until(woken.has_ended, "the woken learner ends")
        fleet.look()
        insist(woken_wrote_nothing(history.writes[writes:], files, files_in(fleet.folder)))
    finally:
        old.held = False
        woken.send(signal.SIGCONT)
        new.life.send(signal.SIGCONT)
    if "this learner was replaced" not in woken.log():
        raise Failure(f"{woken.stem.name} woke, and did not say that it was replaced")
    fleet.recover()
    return seconds


def cut_off_actor(fleet: Fleet, random: Random) -> float:
    actor = random.choice(fleet.actors)
    cut_off = watch([actor], "cut_off")
    namespaces(fleet).cut(actor.name, one_way=random.random() < 0.5)
    fleet.until(cut_off, f"{actor.name} misses the store")
    step = fleet.counters().step
    fleet.until(lambda: fleet.counters().step > step, f"training goes on without {actor.name}")
    namespaces(fleet).heal(actor.name)
    return fleet.recover()


def cut_off_rank(number: int, fleet: Fleet, random: Random) -> float:
    epoch, learner = fleet.counters().epoch, fleet.active_and_standby()[0]
    life, host = learner.life, LEARNERS[learner.name][number]
    learner.held = True
    namespaces(fleet).cut(host, one_way=random.random() < 0.5)
    try:
        seconds = await_takeover(fleet, epoch)
    finally:
        namespaces(fleet).heal(host)
        learner.held = False
    fleet.until(life.has_ended, "the learner that was cut off ends")
    return seconds


def cut_off_redis(fleet: Fleet, random: Random) -> float:
    cut_off = watch(fleet.actors, "cut_off")
    fleet.store.close()
    namespaces(fleet).cut("redis", one_way=False)
    fleet.until(lambda: cut_off() == fleet.actors, "every actor misses the store")
    namespaces(fleet).heal("redis")
    return fleet.recover()


def keep_full(fleet: Fleet, disk: str, done: Callable[[], object]) -> bool:
    def fill_and_look() -> object:
        namespaces(fleet).fill(disk)
        return done()

    try:
        return fleet.within(2 * AIMING_S, fill_and_look)
    finally:
        namespaces(fleet).free(disk)


def fill_redis(fleet: Fleet, random: Random) -> float:
    life = fleet.redis.life
    keep_full(fleet, "redis", life.has_ended)
    seconds = fleet.recover()
    landed("AOF write error" in life.log(), "Redis met no full disk")
    return seconds


def fill_run_folder(fleet: Fleet, random: Random) -> float:
    """Until the learner has failed, or its standby too."""
    lives = [learner.life for learner in fleet.active_and_standby()[: random.randint(1, 2)]]
    keep_full(fleet, "run", lambda: all(life.has_ended() for life in lives))
    seconds = fleet.recover()
    landed("the disk is full" in lives[0].log(), "the learner met no full disk")
    return seconds


def fill_spool(fleet: Fleet, random: Random) -> float:
    """With Redis down. The groups must wait in memory, and arrive when it is back."""

    def holders() -> list[Service]:
        return [actor for actor in fleet.actors if "stay in memory" in actor.life.log()]

    for actor in holders():  # a process says so only once
        fleet.stop(actor, actor.life.process.pid)
    fleet.recover()
    namespaces(fleet).fill("spool")
    fleet.redis.held = True
    kill(fleet.redis.life)
    fleet.within(AIMING_S, holders)
    held = [(actor.life, len(actor.life.read_events())) for actor in holders()]
    fleet.redis.held = False
    seconds = fleet.recover()
    fleet.settle()
    namespaces(fleet).free("spool")
    landed(held, "no actor had a group in play")
    for life, count in held:
        events = [line["event"] for line in life.read_events()[count:]]
        if "delivered" not in events[: events.index("reconnected")]:
            raise Failure(f"{life.stem.name} lost the groups that it could not save")
    return seconds


def damage_record(fleet: Fleet, random: Random) -> float:
    how, share, hit = random.choice(DAMAGES), random.random(), list[int]()

    def strike() -> bool:
        if (group := fleet.store.damage(DAMAGE_RECORD, how, share)) is not None:
            hit.append(group)
        return bool(hit)

    landed(fleet.within(AIMING_S, strike), "no group was waiting")
    fleet.damaged.update(hit)
    seconds = fleet.recover()
    fleet.until(lambda: fleet.store.fates(hit) != ["waiting"], "the damaged group has a fate")
    landed(fleet.store.fates(hit) == ["failed"], "the group went stale unread")
    return seconds


def damage_weights(fleet: Fleet, random: Random) -> float:
    """Each set that is published, until an actor has come after the damage."""
    how, share, last = random.choice(DAMAGES), random.random(), b""
    refused = watch(fleet.actors, "weights_refused")

    def strike() -> object:
        nonlocal last
        last = fleet.store.damage(DAMAGE_WEIGHTS, how, share, last)
        return refused()

    fleet.within(2 * AIMING_S, strike)
    seconds = fleet.recover()
    landed(refused(), "no actor refused the weights")
    return seconds


def spoil(path: Path, how: str, share: float) -> None:
    data = bytearray(path.read_bytes())
    # In JSON the first digit of a number, which a parser does not notice.
    digits = [found.end() for found in re.finditer(rb'": (?=\d)', data)]
    places = digits if path.suffix == ".json" else range(len(data))
    place = places[int(share * len(places))]
    data[place] ^= 1
    path.write_bytes(data[:place] if how == "cut short" else data)
    if how == "removed":
        path.unlink()


def damage_checkpoint(fleet: Fleet, random: Random) -> float:
    """A file of the newest, whose learner is then killed."""
    active, standby = (learner.life for learner in fleet.active_and_standby())
    fleet.freeze(standby)
    fleet.freeze(active)
    epoch, (whole, newest) = fleet.counters().epoch, fleet.checkpoints()[-2:]
    path, how = random.choice(sorted(newest.iterdir())), random.choice(DAMAGES)
    spoil(path, how, random.random())
    kill(active)
    standby.send(signal.SIGCONT)
    seconds = await_takeover(fleet, epoch)
    fleet.look()
    step = int(whole.name.removeprefix("step-"))
    insist(f"{path} was {how}: {fault}" for fault in fell_back(fleet.journal.history, epoch, step))
    if not newest.with_suffix(".damaged").is_dir():
        raise Failure(f"{newest} was damaged, and is not set aside")
    return seconds


class Fault(NamedTuple):
    strike: Callable[[Fleet, Random], float]
    proof: str
    needs_namespaces: bool = False


FAULTS = {
    "kill-actor": Fault(kill_actor, "It died of the signal"),
    "kill-spooling-actor": Fault(kill_spooling_actor, "It had spooled, with Redis down"),
    "kill-rank": Fault(kill_rank, "Its job failed; a new epoch"),
    "kill-learner": Fault(kill_learner, "It died of the signal; a new epoch"),
    "kill-redis": Fault(kill_redis, "An actor was cut off"),
    "freeze-learner": Fault(freeze_learner, "It woke in a new epoch"),
    "cut-off-actor": Fault(cut_off_actor, "It timed out", True),
    "cut-off-rank": Fault(partial(cut_off_rank, 1), "A new epoch", True),
    "cut-off-learner": Fault(partial(cut_off_rank, 0), "A new epoch", True),
    "cut-off-redis": Fault(cut_off_redis, "Every actor timed out", True),
    "fill-redis": Fault(fill_redis, "Redis failed to write", True),
    "fill-run-folder": Fault(fill_run_folder, "The learner failed to write", True),
    "fill-spool": Fault(fill_spool, "An actor failed to write", True),
    "damage-record": Fault(damage_record, "Its group failed"),
    "damage-weights": Fault(damage_weights, "An actor refused them"),
    "damage-checkpoint": Fault(damage_checkpoint, "It was set aside"),
}
