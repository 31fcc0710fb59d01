"""The C learner's optimizers in optax. The library schedules the rate, and gives it each step."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from headrace.jax.slots import Arrays

MUON_MOMENTUM, MUON_SIZE = 0.95, 0.1


def _muon() -> optax.GradientTransformation:
    """For stacks of one matrix each."""
    numbers = optax.contrib.MuonDimensionNumbers(reduction_axis=2, output_axis=1)
    return optax.chain(
        optax.trace(MUON_MOMENTUM, nesterov=True),
        optax.contrib.scale_by_muon(
            beta=0,
            nesterov=False,
            eps=1e-12,
            weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: numbers, tree),
        ),
        optax.stateless_with_tree_map(lambda x, _: x * MUON_SIZE * max(x.shape) ** 0.5),
    )


def _direction(settings: Mapping[str, Any], for_muon: Collection[str]) -> Any:
    decay = optax.add_decayed_weights(settings["learn.weight_decay"])
    if settings["learn.optimizer"] == "sgd":
        momentum = settings["learn.momentum"]
        return optax.chain(decay, optax.trace(momentum) if momentum else optax.identity())
    adam = optax.scale_by_adam(*(settings[f"learn.{key}"] for key in ("beta1", "beta2", "epsilon")))
    if settings["learn.optimizer"] == "adamw":
        return optax.chain(adam, decay)

    def labels(weights: Arrays) -> dict[str, str]:
        return {key: "muon" if key in for_muon else "adam" for key in weights}

    return optax.chain(optax.partition({"muon": _muon(), "adam": adam}, labels), decay)


@dataclass(frozen=True)
class Optimizer:
    name: str  # which tells one shape of state from another
    direction: optax.GradientTransformation
    clip: float

    @staticmethod
    def of(settings: Mapping[str, Any], for_muon: Collection[str] = ()) -> "Optimizer":
        kind = settings["learn.optimizer"]
        name = f"{kind}-momentum" if kind == "sgd" and settings["learn.momentum"] else kind
        return Optimizer(name, _direction(settings, for_muon), settings["learn.grad_clip"])

    def abstract_state(self, weights: Mapping[str, Any], whole: jax.sharding.Sharding) -> Any:
        """Each moment is split as its weights are."""

        def place(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            owner = weights.get(getattr(path[-1], "key", ""))
            sharding = whole if owner is None else owner.sharding
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map_with_path(place, jax.eval_shape(self.direction.init, weights))

    def apply(
        self, weights: Arrays, state: Any, gradient: Arrays, rate: Array, allowed: Array
    ) -> tuple[Arrays, Any, Array]:
        """Also gives the gradient's norm. If that is not finite, nothing changes."""
        norm = optax.tree.norm(gradient)

        def move(weights: Arrays, state: Any) -> tuple[Arrays, Any]:
            scale = jnp.minimum(1, self.clip / (norm + 1e-6)) if self.clip else 1
            direction, state = self.direction.update(
                optax.tree.scale(scale, gradient), state, weights
            )
            return optax.tree.add_scale(weights, -rate, direction), state

        weights, state = lax.cond(
            jnp.isfinite(norm) & allowed, move, lambda *kept: kept, weights, state
        )
        return weights, state, norm
