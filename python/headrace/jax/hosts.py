"""The processes of a learner on several hosts. The first has the run, and tells the others.

Messages pass through jax.distributed's own service. They then need no device, and so do not queue
behind a step.
"""

import io
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax._src import distributed
from numpy.typing import NDArray

Message = tuple[Any, list[NDArray[Any]]]  # anything that JSON can hold, and arrays

CHUNK = 2 << 20
PATIENCE_MS = 2**31 - 1  # A host that dies ends the others by itself.


def join() -> None:
    """Under Slurm, Open MPI or on a TPU pod, or where JAX's own variables say how."""
    counts = (
        os.environ.get(name, "1") for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")
    )
    is_pod = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    if is_pod or any(count != "1" for count in counts) or "JAX_COORDINATOR_ADDRESS" in os.environ:
        given = (os.environ.get(name) for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
        count, own = (None if text is None else int(text) for text in given)
        jax.distributed.initialize(num_processes=count, process_id=own)


class Channel:
    """Messages in order, between any two processes. One thread of each uses it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.counts = Counter[tuple[int, int]]()
        self.service: Any = distributed.global_state.client

    def _next_key(self, sender: int, receiver: int) -> str:
        self.counts[sender, receiver] += 1
        return f"headrace/{self.name}/{sender}/{receiver}/{self.counts[sender, receiver]}"

    def send(self, receivers: Iterable[int], message: Message) -> None:
        facts, arrays = message
        for receiver in receivers:
            file = io.BytesIO()
            np.savez(file, np.frombuffer(json.dumps(facts).encode(), np.uint8), *arrays)
            data = file.getbuffer()
            for start in range(0, len(data), CHUNK):
                goes_on = b"+" if start + CHUNK < len(data) else b"."
                key = self._next_key(jax.process_index(), receiver)
                self.service.key_value_set_bytes(key, goes_on + data[start : start + CHUNK])

    def _chunks(self, sender: int) -> Iterator[bytes]:
        chunk = b"+"
        while chunk.startswith(b"+"):
            key = self._next_key(sender, jax.process_index())
            chunk = self.service.blocking_key_value_get_bytes(key, PATIENCE_MS)
            self.service.key_value_delete(key)
            yield chunk[1:]

    def receive(self, sender: int) -> Message:
        facts, *arrays = np.load(io.BytesIO(b"".join(self._chunks(sender)))).values()
        return json.loads(facts.tobytes()), arrays


def others() -> range:
    return range(1, jax.process_count())
