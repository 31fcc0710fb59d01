"""What the loop needs of a model under training, and what the two kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace._errors import InputError
from headrace.jax.optimizer import Optimizer
from headrace.jax.slots import Arrays, Slots
from headrace.learner import Batch

Plan = Mapping[str, Any]

WEIGHTS_FILE = "weights.safetensors"


def make_mesh(data: int, tensor: int) -> Mesh:
    devices = jax.devices()
    data = data or max(1, len(devices) // tensor)
    is_whole = data * tensor == len(devices)
    if not is_whole and (data * tensor > len(devices) or jax.process_count() > 1):
        raise InputError(
            f"learn.mesh is {data} x {tensor}, but JAX sees {len(devices)} {devices[0].platform} "
            "device(s); make learn.mesh.data times learn.mesh.tensor that many"
        )
    axes = jax.sharding.AxisType.Auto, jax.sharding.AxisType.Auto
    return jax.make_mesh((data, tensor), ("data", "tensor"), axes, devices=devices[: data * tensor])


def shardings_of(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.sharding, tree)


class Trainer(ABC):
    """It is made from abstract shapes, and holds nothing until it is loaded."""

    def __init__(self, plan: Plan, mesh: Mesh, slots: Slots, optimizer: Optimizer) -> None:
        self.plan, self.mesh, self.slots, self.optimizer = plan, mesh, slots, optimizer
        self.settings: Mapping[str, Any] = plan["settings"]
        self.dtype = jnp.float32 if self.settings["learn.precision"] == "f32" else jnp.bfloat16
        self.whole = NamedSharding(mesh, PartitionSpec())
        self.abstract = {key: slot.abstract(mesh, np.float32) for key, slot in slots.items()}
        self.abstract_state = optimizer.abstract_state(self.abstract, self.whole)
        self.weights: Arrays = {}
        self.state: Any = None
        self.compilations = 0  # of programs that depend on a batch's shape

    def scalar(self, dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((), dtype, sharding=self.whole)

    def compile(self, program: Any, *arguments: Any) -> Any:
        """In f32, accelerators would otherwise round the factors of a product."""
        with jax.default_matmul_precision("highest" if self.dtype == jnp.float32 else "default"):
            return program.lower(*arguments).compile()

    def put(self, values: Any, *axes: str | tuple[str, ...] | None) -> jax.Array:
        """Every process has all the values."""
        whole, sharding = np.asarray(values), NamedSharding(self.mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(whole.shape, sharding, lambda index: whole[index])

    def start_state(self) -> None:
        start = jax.jit(
            self.optimizer.direction.init, out_shardings=shardings_of(self.abstract_state)
        )
        self.state = start(self.weights)

    @property
    @abstractmethod
    def lanes(self) -> int: ...

    @abstractmethod
    def load(self) -> None:
        """All but the optimizer's state."""

    @abstractmethod
    def prepare(self, batch: Batch) -> Any:
        """Puts the batch on the devices, and compiles for it, while another step runs."""

    @abstractmethod
    def train(self, prepared: Any) -> Arrays:
        """Starts the step. Its figures are ready when it has ended."""

    def files(self) -> dict[str, Arrays]:
        """A checkpoint's. The actors get the one named WEIGHTS_FILE."""
        return {WEIGHTS_FILE: self.weights}
