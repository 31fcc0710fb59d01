"""Keeps the devices busy. One thread fetches and places batches, one starts steps, one waits for
their ends and one saves, so that none of the four waits for another's work.
"""

import json
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh

from headrace._errors import Error, InputError, RunError
from headrace._signals import on_stop_signals
from headrace.jax import hosts
from headrace.jax.go_trainer import GoTrainer
from headrace.jax.policy_trainer import PolicyTrainer
from headrace.jax.saving import Saver, Snapshot
from headrace.jax.slots import Arrays
from headrace.jax.trainer import Plan, Trainer, make_mesh
from headrace.learner import Batch, Learner, Save

Request = Batch | Save

PARTING_S = 2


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


def _open_trainer(plan: Plan, mesh: Mesh) -> Trainer:
    return (GoTrainer if plan["task"] == "go" else PolicyTrainer)(plan, mesh)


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


def _take_run(
    config: str, words: Sequence[str], channel: hosts.Channel
) -> tuple[Learner, Plan | None]:
    try:
        learner = Learner(config, *words)
        learner.stop_on_signals()
        plan = learner.plan()
    except Error as error:
        # The others would abort, if this process went before them.
        channel.send(
            hosts.others(), ({"refusal": str(error), "is_input": isinstance(error, InputError)}, [])
        )
        time.sleep(PARTING_S if hosts.others() else 0)
        raise
    channel.send(hosts.others(), (plan, []))
    return learner, plan


def _lead(learner: Learner, plan: Plan, mesh: Mesh, channel: hosts.Channel) -> None:
    sizes, precision = " x ".join(map(str, mesh.devices.shape)), plan["settings"]["learn.precision"]
    kind = jax.devices()[0].device_kind
    print(f"JAX trains on a mesh of {sizes} ({kind}), in {precision}", file=sys.stderr)
    try:
        trainer = _open_trainer(plan, mesh)
        Loop(trainer, learner).run(_passed_on(learner.requests(trainer.lanes), channel))
    except Exception as error:
        # Other threads may be within its calls, so it is not closed.
        learner.abandon(str(error) or repr(error))
        raise


def _follow(mesh: Mesh, channel: hosts.Channel) -> None:
    on_stop_signals(lambda: None)  # A launcher signals the first too.
    plan, _ = channel.receive(0)
    if plan and "refusal" in plan:
        raise (InputError if plan["is_input"] else RunError)(plan["refusal"])
    if plan:
        Loop(_open_trainer(plan, mesh), None).run(_received(channel))


def learn(data: int, tensor: int, config: str, words: Sequence[str], as_json: bool) -> None:
    """A `data` of 0 is all the other devices. With `as_json`, the leader prints the last status."""
    hosts.join()
    mesh, channel = make_mesh(data, tensor), hosts.Channel("requests")
    if jax.process_index() > 0:
        _follow(mesh, channel)
        return
    # The library checks the mesh against the model, before it touches the run.
    learner, plan = _take_run(config, [*words, f"learn.mesh.data={mesh.shape['data']}"], channel)
    if plan:
        _lead(learner, plan, mesh, channel)
        if as_json:
            print(json.dumps(learner.status(), separators=(",", ":")))
    learner.close()
