"""Publishes weights and writes checkpoints, from copies, while the next step runs."""

import functools
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as orbax
from numpy.typing import NDArray

from headrace.jax import hosts, slots, tensors
from headrace.jax.slots import Arrays, Piece
from headrace.jax.trainer import WEIGHTS_FILE, Trainer, shardings_of
from headrace.learner import Save


@dataclass(frozen=True)
class Snapshot:
    """Copies, since the next step overwrites its inputs."""

    published: Arrays | None
    checkpoint: Path | None
    files: dict[str, Arrays]


def _on_disk(path: Path, size: int) -> NDArray[np.uint8]:
    """With its blocks taken, so that a full disk is an error and not a signal."""
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
    return np.memmap(path, np.uint8, "r+")


class Saver:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.kind: str = trainer.plan["published_type"].upper()
        self.channel = hosts.Channel("pieces")
        # Sharing the writing among replicas would compile a program for each slice.
        handler = orbax.type_handlers.ArrayHandler(use_replica_parallel=False)
        logging.disable(logging.WARNING)
        orbax.type_handlers.register_type_handler(jax.Array, handler, override=True)
        logging.disable(logging.NOTSET)
        self.orbax = orbax.StandardCheckpointer()
        self.has_state = bool(jax.tree.leaves(trainer.abstract_state))
        self.copies = {kind: self._compile_copy(kind) for kind in {"F32", self.kind}}

    def _compile_copy(self, kind: str) -> Any:
        def copy(weights: Arrays) -> Arrays:
            return {key: jnp.array(values, tensors.TYPES[kind]) for key, values in weights.items()}

        abstract = self.trainer.abstract
        return jax.jit(copy, out_shardings=shardings_of(abstract)).lower(abstract).compile()

    def _state_in(self, checkpoint: str | Path) -> Path:
        return Path(checkpoint, f"orbax-{self.trainer.optimizer.name}").absolute()

    def restore_state(self) -> None:
        trainer, checkpoint = self.trainer, self.trainer.plan["checkpoint"]
        if checkpoint and self._state_in(checkpoint).exists():
            trainer.state = self.orbax.restore(self._state_in(checkpoint), trainer.abstract_state)
            return
        if checkpoint and self.has_state and jax.process_index() == 0:
            print("the optimizer has changed, so its state starts from zero", file=sys.stderr)
        trainer.start_state()

    def begin(self, request: Save) -> Snapshot:
        """Between two steps. Only a checkpoint waits, for the moments to reach the host."""
        files = self.trainer.files()
        if request.checkpoint and self.has_state:
            self.orbax.save(self._state_in(request.checkpoint), self.trainer.state)
        return Snapshot(
            self.copies[self.kind](files[WEIGHTS_FILE]) if request.publish else None,
            request.checkpoint,
            {name: self.copies["F32"](files[name]) for name in files if request.checkpoint},
        )

    def _gather(self, arrays: Arrays) -> Iterator[Piece]:
        """On the first process. The others send their own, and get nothing."""
        if jax.process_index() > 0:
            for key, index, values in slots.own_pieces(arrays):
                place = [[part.start, part.stop] for part in index]
                self.channel.send([0], ([key, place], [values.view(np.uint8)]))
            self.channel.send([0], (None, []))
            return
        yield from slots.own_pieces(arrays)
        for other in hosts.others():
            while (message := self.channel.receive(other))[0]:
                (key, place), (data,) = message
                yield key, tuple(slice(*part) for part in place), data.view(arrays[key].dtype)

    def _write(self, arrays: Arrays, kind: str, allocate: Any) -> NDArray[np.uint8] | None:
        shapes, is_first = self.trainer.plan["tensors"], jax.process_index() == 0
        data, out = tensors.lay_out(shapes, kind, allocate) if is_first else (None, {})
        slots.fill(self.trainer.slots, self._gather(arrays), out)
        return data

    def finish(self, snapshot: Snapshot) -> NDArray[np.uint8] | None:
        """On a thread of its own. The first process gets the bytes to publish."""
        if folder := snapshot.checkpoint:
            for name, arrays in snapshot.files.items():
                self._write(arrays, "F32", functools.partial(_on_disk, folder / name))
            self.orbax.wait_until_finished()
        if not snapshot.published:
            return None
        return self._write(snapshot.published, self.kind, lambda size: np.empty(size, np.uint8))
