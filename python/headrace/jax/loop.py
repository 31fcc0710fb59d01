"""Keeps the devices busy. One thread fetches and places batches, one starts steps, one waits for
their ends and one saves, so that none of the four waits for another's work.
"""

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from headrace._errors import InputError
from headrace.jax import hosts
from headrace.jax.go_trainer import GoTrainer
from headrace.jax.policy_trainer import PolicyTrainer
from headrace.jax.saving import Saver, Snapshot
from headrace.jax.slots import Arrays
from headrace.jax.trainer import Plan, Trainer, make_mesh
from headrace.learner import Batch, Learner, Save

Request = Batch | Save


class Stage(threading.Thread):
    """Works through what it is given, and hands its failure on."""

    def __init__(self, work: Callable[[Any], None], fail: Callable[[Exception], None]) -> None:
        super().__init__(daemon=True)
        self.work, self.fail = work, fail
        self.items = queue.SimpleQueue[Any]()
        self.start()

    def run(self) -> None:
        try:
            while (item := self.items.get()) is not None:
                self.work(item)
        except Exception as error:
            self.fail(error)

    def close(self) -> None:
        self.items.put(None)
        self.join()


class Loop:
    """`learner` is None on all processes but the first."""

    def __init__(self, trainer: Trainer, learner: Learner | None) -> None:
        self.trainer, self.learner = trainer, learner
        self.saver = Saver(trainer)
        self.ready = queue.SimpleQueue[Any]()
        self.last_end = 0.0

    def _fetch(self, requests: Iterator[Request]) -> None:
        for request in requests:
            prepared = self.trainer.prepare(request) if isinstance(request, Batch) else None
            self.ready.put((request, prepared))
        self.ready.put(None)

    def _report(self, step: tuple[float, Arrays]) -> None:
        started, arrays = step
        figures = {name: values.item() for name, values in arrays.items()}
        end = time.monotonic()
        busy_s, self.last_end = end - max(started, self.last_end), end
        if self.learner:
            self.learner.trained(figures | {"compilations": self.trainer.compilations}, busy_s)

    def _save(self, snapshot: Snapshot) -> None:
        published = self.saver.finish(snapshot)
        if self.learner:
            self.learner.saved(None if published is None else published.data)

    def run(self, requests: Iterator[Request]) -> None:
        self.trainer.load()
        self.saver.restore_state()
        stages = [Stage(work, self.ready.put) for work in (self._fetch, self._report, self._save)]
        fetching, reporting, saving = stages
        fetching.items.put(requests)
        while item := self.ready.get():
            if isinstance(item, Exception):
                raise item
            request, prepared = item
            if isinstance(request, Batch):
                reporting.items.put((time.monotonic(), self.trainer.train(prepared)))
            else:
                saving.items.put(self.saver.begin(request))
        for stage in stages:
            stage.close()


def _open_trainer(plan: Plan) -> Trainer:
    return (GoTrainer if plan["task"] == "go" else PolicyTrainer)(plan, make_mesh(plan["settings"]))


def _passed_on(requests: Iterator[Request], channel: hosts.Channel) -> Iterator[Request]:
    for request in requests:
        facts: dict[str, Any] = dict(vars(request))
        arrays = []
        if isinstance(request, Batch):
            facts["parts"] = [list(part) for part in request.parts]
            arrays = [values for part in request.parts for values in part.values()]
        else:
            facts["checkpoint"] = request.checkpoint and str(request.checkpoint)
        channel.send(hosts.others(), (facts, arrays))
        yield request
    channel.send(hosts.others(), (None, []))


def _received(channel: hosts.Channel) -> Iterator[Request]:
    while (message := channel.receive(0))[0]:
        facts, arrays = message[0], iter(message[1])
        if "parts" in facts:
            yield Batch(
                **facts
                | {"parts": [{name: next(arrays) for name in part} for part in facts["parts"]]}
            )
        else:
            yield Save(**facts | {"checkpoint": facts["checkpoint"] and Path(facts["checkpoint"])})


def _on_signals(stop: Callable[[], None]) -> None:
    """A second of a kind ends the process. Python's handlers would wait for a call into C."""
    theirs, ours = os.pipe()
    os.set_blocking(ours, False)
    signal.set_wakeup_fd(ours)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        seen = set()
        while number := os.read(theirs, 1)[0]:
            if number in seen:
                os._exit(128 + number)
            seen.add(number)
            with contextlib.suppress(InputError):
                stop()

    threading.Thread(target=listen, daemon=True).start()


def _lead(config: str, words: tuple[str, ...], channel: hosts.Channel) -> Plan | None:
    learner = Learner(config, *words)
    _on_signals(learner.stop)
    try:
        plan = learner.plan()
        channel.send(hosts.others(), (plan, []))
        if plan:
            trainer = _open_trainer(plan)
            sizes = " x ".join(map(str, trainer.mesh.devices.shape))
            kind, precision = jax.devices()[0].device_kind, trainer.settings["learn.precision"]
            print(f"JAX trains on a mesh of {sizes} ({kind}), in {precision}", file=sys.stderr)
            Loop(trainer, learner).run(_passed_on(learner.requests(trainer.lanes), channel))
    except Exception as error:
        # Other threads may be within its calls, so it is not closed.
        learner.abandon(str(error) or repr(error))
        raise
    learner.close()
    return plan


def learn(config: str, *words: str) -> Plan | None:
    """Gives the plan on the process that had the run."""
    hosts.join()
    channel = hosts.Channel("requests")
    if jax.process_index() == 0:
        return _lead(config, words, channel)
    _on_signals(lambda: None)  # A launcher signals the first too.
    if plan := channel.receive(0)[0]:
        Loop(_open_trainer(plan), None).run(_received(channel))
    return None
