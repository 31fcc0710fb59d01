"""Trains the Go network. It is small, so each device holds it whole and takes part of a batch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.sharding import Mesh

from headrace.jax import go_network, slots
from headrace.jax.optimizer import Optimizer
from headrace.jax.slots import Arrays, Slot
from headrace.jax.trainer import WEIGHTS_FILE, Plan, Trainer, shardings_of
from headrace.learner import Batch

# Early on the average reaches back over this share of the updates, so that it forgets the start.
EARLY_REACH = 0.125

Carried = tuple[
    Arrays, Any, Arrays, Array
]  # the weights, the optimizer's state, the average, the updates


class GoTrainer(Trainer):
    """One program makes all the updates of a step."""

    def __init__(self, plan: Plan, mesh: Mesh) -> None:
        shapes = plan["tensors"]
        whole = {
            name: Slot((name,), tuple(shape), (None,) * len(shape))
            for name, shape in shapes.items()
        }
        convolutions = [
            name
            for name in shapes
            if name.endswith(("stem.weight", "conv1.weight", "conv2.weight"))
        ]
        super().__init__(plan, mesh, whole, Optimizer.of(plan["settings"], convolutions))
        self.average: Arrays = {}
        self.program: Any = None

    @property
    def lanes(self) -> int:
        return int(self.mesh.size)

    def _loss(self, weights: Arrays, part: Arrays) -> tuple[Array, Arrays]:
        shape, unstacked = self.plan["model"], {name: values[0] for name, values in weights.items()}
        logits = go_network.forward(shape, unstacked, part["planes"], part["komi"], self.dtype)
        each = go_network.losses(shape, logits, part)
        loss = jnp.asarray(sum(self.settings[f"learn.{head}_weight"] * each[head] for head in each))
        return loss, {f"{head}_loss": each[head] for head in each} | {"loss": loss}

    def _step(
        self, weights: Arrays, state: Any, average: Arrays, parts: Arrays, told: Arrays
    ) -> tuple[tuple[Arrays, Any, Arrays], Arrays]:
        def update(carried: Carried, part: Arrays) -> tuple[Carried, tuple[Arrays, Array]]:
            weights, state, average, done = carried
            gradient, figures = jax.grad(self._loss, has_aux=True)(weights, part)
            weights, state, norm = self.optimizer.apply(
                weights, state, gradient, told["rate"], jnp.array(True)
            )
            share = 1 / jnp.minimum(self.settings["learn.average"], 1 + EARLY_REACH * (done + 1))
            return (weights, state, optax.incremental_update(weights, average, share), done + 1), (
                figures,
                norm,
            )

        first: Carried = weights, state, average, told["done"]
        scanned: tuple[Carried, tuple[Arrays, Array]] = lax.scan(update, first, parts)
        carried, (figures, norms) = scanned
        means = {name: values.mean() for name, values in figures.items()}
        return carried[:3], means | {"grad_norm": norms[-1], "skipped": ~jnp.isfinite(norms).any()}

    def load(self) -> None:
        path, checkpoint = self.plan["weights"], self.plan["checkpoint"]
        self.weights = slots.load(self.slots, path, self.mesh, np.float32)
        self.average = slots.load(
            self.slots,
            f"{checkpoint}/{WEIGHTS_FILE}" if checkpoint else path,
            self.mesh,
            np.float32,
        )

    def prepare(self, batch: Batch) -> tuple[Arrays, Arrays]:
        parts = {
            name: self.put(np.stack([part[name] for part in batch.parts]), None, ("data", "tensor"))
            for name in batch.parts[0]
        }
        told = {"rate": batch.rate, "done": (batch.step - 1) * len(batch.parts)}
        prepared = parts, {name: self.put(np.float32(value)) for name, value in told.items()}
        if not self.program:
            kept = self.abstract, self.abstract_state, self.abstract
            program = jax.jit(
                self._step, donate_argnums=(0, 1, 2), out_shardings=(shardings_of(kept), self.whole)
            )
            self.program = self.compile(program, *kept, *prepared)
            self.compilations += 1
        return prepared

    def train(self, prepared: tuple[Arrays, Arrays]) -> Arrays:
        kept, figures = self.program(self.weights, self.state, self.average, *prepared)
        self.weights, self.state, self.average = kept
        return dict(figures)

    def files(self) -> dict[str, Arrays]:
        return {WEIGHTS_FILE: self.average, "parameters.safetensors": self.weights}
