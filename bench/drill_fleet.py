"""One run of the fault drill: Redis, three actors, and two learners of two ranks each."""

import importlib
import itertools
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from drill_checks import Evidence, Record, complaints, listing_agrees
from drill_history import Journal
from drill_hosts import Loopback
from drill_processes import Life, Service
from drill_store import Counters, Snapshot, Store
from programs import ROOT, Command, words

ACTORS = ("actor-1", "actor-2", "actor-3")
# The hosts of each one's ranks.
LEARNERS = {name: [f"{name}0", f"{name}1"] for name in ("learner-a", "learner-b")}
HOSTS = ("redis", *ACTORS, *itertools.chain(*LEARNERS.values()))
TASKS = ("agent", "go", "sharded")

POLL_S, PATIENCE_S = 0.01, 60
ERROR = re.compile(r"^error: .*", re.MULTILINE)
AGENT_BATCH = 3
AGENT = {
    "rollout.group_size": 3,
    "learn.batch": AGENT_BATCH,
    "learn.max_staleness": 2,
    "learn.lr": 1e-4,
}
SHARDED = {"learn.lora_rank": 0, "learn.shard": True}
# Its weights take two chunks.
GO = {
    "network.blocks": 4,
    "network.channels": 64,
    "rollout.concurrency": 2,
    "learn.batch": 8,
    "learn.updates": 1,
    "learn.reuse": 1,
    "learn.window": 200,
    "learn.publish_seconds": 0.4,
}
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # These only save time: in looking for hardware, and between mpirun's signals.
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


class Failure(Exception):
    """The fleet broke a promise."""


def insist(faults: Iterable[str]) -> None:
    if first := list(itertools.islice(faults, 10)):
        raise Failure("\n".join(first))


def files_in(*folders: Path) -> dict[str, bytes]:
    files = {}
    for parent, _, names in itertools.chain(*map(os.walk, folders)):
        files[parent] = b""
        for path in (Path(parent, name) for name in names):
            try:
                files[str(path)] = path.read_bytes()
            except FileNotFoundError:
                continue  # a live run removes files all the time
    return files


def write_config(home: Path, task: str, keys: dict[str, Any]) -> Path:
    """With the tiny models and the toy environment of the tests."""
    sys.path.append(str(ROOT / "tests"))
    if task == "go":
        run = importlib.import_module("support.go_runs").GoRun(None, home, GO | keys)
    else:
        toy = {"turns": 1, "delay": 0.15, "log": os.devnull}
        keys = AGENT | (SHARDED if task == "sharded" else {}) | keys
        run = importlib.import_module("support.runs").Run(None, home, keys, env=toy)
    return Path(run.config)


class Fleet:
    def __init__(self, hosts: Loopback, home: Path, binary: Path, task: str, lease_s: float):
        self.hosts, self.home, self.binary, self.lease_s = hosts, home, binary, lease_s
        self.batch = None if task == "go" else AGENT_BATCH
        self.folder, self.data = hosts.disk("run") / "run", hosts.disk("redis") / "data"
        self.logs = home / "logs"
        for folder in (self.logs, self.data):
            folder.mkdir(parents=True)
        keys = {"run": str(self.folder), "fleet.lease": lease_s, "learn.steps": 10**6}
        keys |= {"learn.checkpoint_every": 4, "learn.keep_checkpoints": 3}
        self.config = write_config(home / "task", task, keys)
        self.password = secrets.token_hex(12)
        self.store = Store((hosts.address("redis"), hosts.port()), self.password, self.folder.name)
        self.journal = Journal(self.data)
        self.marks = map(str, itertools.count())
        self.damaged: set[int] = set()
        self.highest_step = 0
        path = f"{hosts.home}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | MPI_ENVIRONMENT | {"PATH": path}
        self.redis = self.make_redis()
        self.actors = [self.make_actor(name) for name in ACTORS]
        self.learners = [self.make_learner(name) for name in LEARNERS]
        self.services = [self.redis]

    def make_redis(self) -> Service:
        address, port = self.store.address
        command: Command = [
            *("redis-server", "--bind", address, "--port", port, "--dir", self.data),
            *("--requirepass", self.password, "--save", "", "--auto-aof-rewrite-percentage", 0),
            *("--appendonly", "yes", "--appendfsync", "always"),
        ]
        return Service("redis", self.logs, self.hosts.on("redis", command), self.env)

    def role(self, name: str, password: str) -> Command:
        address, port = self.store.address
        store = f"store=redis://{password and f':{password}@'}{address}:{port}"
        return [self.binary, name, self.config, store, "--threads=1"]

    def make_actor(self, name: str) -> Service:
        """The first has the password from its environment, and every other role in the URL."""
        first = name == ACTORS[0]
        spool = f"fleet.spool={self.hosts.disk('spool') / name}"
        command = [*self.role("actor", "" if first else self.password), spool, "--json"]
        env = self.env | ({"HEADRACE_STORE_PASSWORD": self.password} if first else {})
        return Service(name, self.logs, self.hosts.on(name, command), env)

    def make_learner(self, name: str) -> Service:
        places = LEARNERS[name]
        mpirun: Command = ["mpirun", "-n", len(places), "--bind-to", "none"]
        command = [*mpirun, *self.hosts.mpirun_options(places)]
        command += self.role("learner", self.password)
        # Two mpiruns that start at once race for a folder that they would share.
        (self.home / name).mkdir()
        env = self.env | {"TMPDIR": str(self.home / name)}
        return Service(name, self.logs, self.hosts.on(places[0], command), env)

    def start(self) -> None:
        self.until(lambda: "Ready to accept" in self.redis.life.log(), "Redis starts")
        self.services += [*self.actors, *self.learners]
        self.settle()
        self.recover()
        self.until(lambda: len(self.checkpoints()) > 1, "there are two checkpoints")

    def close(self) -> None:
        self.store.close()
        for service in self.services:
            service.close()

    def within(self, seconds: float, condition: Callable[[], object]) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            for service in self.services:
                service.tend()
            if condition():
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_S)

    def until(self, condition: Callable[[], object], what: str) -> None:
        if not self.within(PATIENCE_S, condition):
            last = [ending for each in self.services for ending in list(each.own_exits())[-1:]]
            errors = [f"{name}: {line}" for name, _, log in last for line in ERROR.findall(log)]
            raise Failure("\n".join([f"waited {PATIENCE_S} s in vain until {what}", *errors]))

    def pause(self, seconds: float) -> None:
        self.within(seconds, lambda: False)

    def freeze(self, life: Life) -> None:
        life.send(signal.SIGSTOP)
        self.until(life.is_frozen, f"{life.stem.name} is frozen")

    def counters(self) -> Counters:
        """Zeros while the store is away."""
        counters = self.store.counters() or Counters()
        self.highest_step = max(self.highest_step, counters.step)
        return counters

    def checkpoints(self) -> list[Path]:
        return sorted(self.folder.glob("checkpoints/step-*[0-9]"))

    def is_settled(self) -> bool:
        if not all(service.is_up() for service in self.services):
            return False
        logs = sorted((learner.life.log() for learner in self.learners), key=is_training)
        return (
            is_training(logs[1])
            and "standing by" in logs[0]
            and "taking over" not in logs[0]
            and all(is_connected(actor.life) for actor in self.actors)
            and not any(self.hosts.disk("spool").glob("*/*/*.group"))
            and self.counters().epoch > self.counters().shut_epoch
        )

    def settle(self) -> None:
        self.until(self.is_settled, "one learner trains, one stands by, and the spools are empty")

    def active_and_standby(self) -> tuple[Service, Service]:
        standby, active = sorted(self.learners, key=lambda each: is_training(each.life.log()))
        return active, standby

    def recover(self) -> float:
        """The seconds until the run is past its highest step and has trained on a new group, and
        each actor has adopted weights and delivered."""
        began = time.monotonic()
        old = {actor.life: len(actor.life.read_events()) for actor in self.actors}
        self.until(lambda: self.counters().epoch, "the store answers")
        step = self.highest_step

        def has_recovered() -> bool:
            news = [actor.life.read_events()[old.get(actor.life, 0) :] for actor in self.actors]
            groups = [line["group"] for line in itertools.chain(*news) if "group" in line]
            return (
                all({"weights", "delivered"} <= {line["event"] for line in each} for each in news)
                and self.counters().step > step
                and "trained" in self.store.fates(groups)
            )

        self.until(has_recovered, f"training goes on beyond step {step} with every actor")
        return time.monotonic() - began

    def look(self) -> tuple[Snapshot, bytes]:
        """Brings the history up to now. Gives the store, and what it has written meanwhile."""
        mark = next(self.marks)
        return self.store.snapshot(mark), self.journal.read_to(mark)

    def ask(self, command: str) -> list[Record]:
        env = self.env | {"HEADRACE_STORE_PASSWORD": self.password}
        with open(self.logs / f"{command}.log", "ab") as log:
            done = subprocess.run(
                words([self.binary, command, self.folder, "--json"]),
                env=env,
                stdout=subprocess.PIPE,
                stderr=log,
                timeout=PATIENCE_S,
            )
        if done.returncode != 0:
            raise Failure(f"`headrace {command}` ended with status {done.returncode}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def gather(self) -> Evidence | None:
        """None if a learner began meanwhile, as it rewrites metrics.jsonl."""
        epoch = self.counters().epoch
        events = {
            actor.name: [line for life in actor.lives for line in life.read_events()]
            for actor in self.actors
        }
        status = self.ask("status")[0]
        lines = (self.folder / "metrics.jsonl").read_bytes().split(b"\n")[:-1]
        snapshot, written = self.look()
        files = files_in(self.logs, self.folder, self.hosts.disk("spool"))
        files |= {"Redis's data": written, "the status": json.dumps(status).encode()}
        exits = [ending for service in self.services for ending in service.own_exits()]
        metrics = [json.loads(line) for line in lines]
        facts = (self.batch, self.password, files, exits, self.damaged)
        seen = Evidence(self.journal.history, snapshot, events, status, metrics, *facts)
        return seen if snapshot.counters.epoch == epoch else None

    def check(self) -> Evidence:
        self.settle()
        while not (seen := self.gather()):
            self.settle()
        insist(complaints(seen))
        return seen

    def stop(self, service: Service, process: int | None) -> None:
        life = service.life
        life.doomed = True
        if process:
            os.kill(process, signal.SIGTERM)
        self.until(life.has_ended, f"{service.name} stops")
        if life.process.returncode != 0:
            raise Failure(f"{life.stem.name} stopped with status {life.process.returncode}")

    def finish(self) -> Evidence:
        """Stops the roles in good order, and compares the run with what its commands show."""
        self.settle()
        for service in (*self.actors, *self.learners):
            service.held = True
        for learner in reversed(self.active_and_standby()):
            self.stop(learner, learner.life.rank(0))
        for actor in self.actors:
            self.stop(actor, actor.life.process.pid)
        episodes, seen = self.ask("episodes"), self.gather()
        if not seen:
            raise Failure("an epoch began when no learner was left")
        insist(itertools.chain(complaints(seen), listing_agrees(seen, episodes)))
        return seen


def is_training(log: str) -> bool:
    return "the learner is ready" in log


def is_connected(actor: Life) -> bool:
    for line in reversed(actor.read_events()):
        if line["event"] in ("joined", "cut_off", "reconnected"):
            return bool(line["event"] != "cut_off")
    return False
