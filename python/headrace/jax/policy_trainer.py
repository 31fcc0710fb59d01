"""Trains a language model on the agent task's packed batches."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace.jax import slots, transformer
from headrace.jax.optimizer import Optimizer
from headrace.jax.policy_loss import token_losses
from headrace.jax.slots import Arrays
from headrace.jax.trainer import Plan, Trainer, shardings_of
from headrace.learner import Batch

INTEGERS = "tokens", "positions", "ends", "rows", "targets", "episodes"
REALS = "mask", "temperatures", "advantages", "logprobs", "shares", "episode_shares"
MEANS = "loss", "entropy", "importance_weight", "capped_share", "clip_share", "logprob_gap"
LANES, WHOLE = PartitionSpec("data"), PartitionSpec()


@dataclass(frozen=True)
class Prepared:
    parts: list[Arrays]
    rate: Array
    token_share: Array
    has_split_episodes: bool  # whose branches lie in several parts


class PolicyTrainer(Trainer):
    """An update adds up its parts' gradients, by a program for each bucket, and applies them."""

    def __init__(self, plan: Plan, mesh: Mesh) -> None:
        model, settings = plan["model"], plan["settings"]
        super().__init__(plan, mesh, transformer.slots_of(plan["tensors"]), Optimizer.of(settings))
        self.method, self.has_lora = model["method"], model["lora"] is not None
        base = transformer.slots_of(model["tensors"])
        scale = model["lora"]["scale"] if self.has_lora else 0
        self.model = transformer.Transformer(
            model["geometry"], {**base, **self.slots}, self.dtype, scale
        )
        has_reference = self.method["kl_coef"] > 0
        # The model's own weights, and the adapter that the run began with.
        self.frozen_slots = {
            "base": base if self.has_lora or has_reference else {},
            "start": self.slots if self.has_lora and has_reference else {},
        }
        self.frozen: dict[str, Arrays] = {}
        self.episodes = settings["learn.batch"] * settings["rollout.group_size"]
        self.figure_names = [*MEANS, "logprob_gap_max", *["kl"] * has_reference]
        self.programs: dict[int, Any] = {}

    @property
    def lanes(self) -> int:
        return int(self.mesh.shape["data"])

    def _abstract_sums(self) -> dict[str, Any]:
        """What the parts of an update add to. `ratios` has each episode's mean log-ratio."""
        return {
            "gradient": self.abstract,
            "figures": dict.fromkeys(self.figure_names, self.scalar(np.float32)),
            "ratios": jax.ShapeDtypeStruct((self.episodes,), np.float32, sharding=self.whole),
        }

    def _lane_loss(
        self, weights: Arrays, frozen: dict[str, Arrays], part: Arrays, told: Arrays
    ) -> tuple[Array, tuple[Arrays, Array, Array]]:
        part = {key: values[0] for key, values in part.items()}
        now, entropy = self.model(frozen["base"] | weights, part)
        fixed, mask = lax.stop_gradient(now), part["mask"]
        old = jnp.where(told["is_first"], fixed, part["old"])
        log_ratio = (fixed - old) * mask
        shares = log_ratio * part["episode_shares"]
        ratios = lax.psum(jax.ops.segment_sum(shares, part["episodes"], self.episodes), "data")
        if self.method["ratio"] == "episode":
            log_ratio = jnp.where(told["has_ratios"], told["ratios"], ratios)[part["episodes"]]
        reference = fixed
        if self.method["kl_coef"] > 0:
            reference, _ = self.model(frozen["base"] | frozen["start"], part)
        losses, each = token_losses(self.method, part, now, old, log_ratio, reference)
        token_shares = mask * told["token_share"]
        figures = {
            key: (values * token_shares).sum()
            for key, values in (each | {"entropy": entropy}).items()
        }
        loss = (losses * part["shares"]).sum() - self.method["entropy_coef"] * figures["entropy"]
        figures = lax.psum(figures | {"loss": loss}, "data")
        figures["logprob_gap_max"] = lax.pmax((each["logprob_gap"] * mask).max(), "data")
        return figures["loss"], (figures, ratios, old[None])

    def _add_part(
        self,
        sums: dict[str, Any],
        weights: Arrays,
        frozen: dict[str, Arrays],
        part: Arrays,
        told: Arrays,
    ) -> tuple[dict[str, Any], Array]:
        specs = jax.tree.map(lambda slot: slot.spec, (self.slots, self.frozen_slots))
        loss = jax.shard_map(
            self._lane_loss,
            mesh=self.mesh,
            in_specs=(*specs, LANES, WHOLE),
            out_specs=(WHOLE, (WHOLE, WHOLE, LANES)),
        )
        gradient, (figures, ratios, old) = jax.grad(loss, has_aux=True)(weights, frozen, part, told)
        added = jax.tree.map(
            jnp.add, sums, {"gradient": gradient, "figures": figures, "ratios": ratios}
        )
        gaps = (each["logprob_gap_max"] for each in (sums["figures"], figures))
        added["figures"]["logprob_gap_max"] = jnp.maximum(*gaps)
        return added, old

    def _apply(
        self, weights: Arrays, state: Any, sums: dict[str, Any], rate: Array, allowed: Array
    ) -> tuple[Arrays, Any, dict[str, Any], Arrays, Array]:
        weights, state, norm = self.optimizer.apply(weights, state, sums["gradient"], rate, allowed)
        figures = sums["figures"] | {"grad_norm": norm, "skipped": ~jnp.isfinite(norm)}
        return weights, state, jax.tree.map(jnp.zeros_like, sums), figures, sums["ratios"]

    def compile_part(self, bucket: int) -> Any:
        lanes = NamedSharding(self.mesh, LANES)
        types = dict.fromkeys(INTEGERS, np.int32) | dict.fromkeys((*REALS, "old"), np.float32)
        part = {
            key: jax.ShapeDtypeStruct((self.lanes, bucket), kind, sharding=lanes)
            for key, kind in types.items()
        }
        sums = self._abstract_sums()
        told = dict.fromkeys(("is_first", "has_ratios"), self.scalar(bool))
        told |= {"token_share": self.scalar(np.float32), "ratios": sums["ratios"]}
        frozen = jax.tree.map(lambda slot: slot.abstract(self.mesh, self.dtype), self.frozen_slots)
        program = jax.jit(
            self._add_part, donate_argnums=0, out_shardings=(shardings_of(sums), lanes)
        )
        return self.compile(program, sums, self.abstract, frozen, part, told)

    def compile_apply(self) -> Any:
        kept = self.abstract, self.abstract_state, self._abstract_sums()
        outputs = *shardings_of(kept), self.whole, self.whole
        program = jax.jit(self._apply, donate_argnums=(0, 1, 2), out_shardings=outputs)
        return self.compile(program, *kept, self.scalar(np.float32), self.scalar(bool))

    def load(self) -> None:
        paths = {"base": self.plan["model"]["path"], "start": self.plan["start"]}
        self.frozen = {
            name: slots.load(own, paths[name], self.mesh, self.dtype) if own else {}
            for name, own in self.frozen_slots.items()
        }
        self.weights = slots.load(
            self.slots, self.plan["weights"] or paths["base"], self.mesh, np.float32
        )
        sums = self._abstract_sums()
        self.sums = jax.jit(
            lambda: jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), sums),
            out_shardings=shardings_of(sums),
        )()
        self.apply = self.compile_apply()
        self.truth = {value: self.put(value) for value in (False, True)}
        self.no_ratios = self.put(np.zeros(self.episodes, np.float32))

    def prepare(self, batch: Batch) -> Prepared:
        for bucket in {part["tokens"].shape[1] for part in batch.parts} - self.programs.keys():
            self.programs[bucket] = self.compile_part(bucket)
            self.compilations += 1
        parts = [part | {"old": part["logprobs"]} for part in batch.parts]
        episodes = [set(part["episodes"][part["mask"] > 0]) for part in parts]
        tokens = sum(part["mask"].sum() for part in parts)
        return Prepared(
            [
                {key: self.put(part[key], "data") for key in (*INTEGERS, *REALS, "old")}
                for part in parts
            ],
            self.put(np.float32(batch.rate)),
            self.put(np.float32(1 / max(1, tokens))),
            sum(map(len, episodes)) > len(set().union(*episodes)),
        )

    def _update(
        self, batch: Prepared, is_first: bool, ratios: Array | None, applies: bool
    ) -> tuple[Arrays, Array]:
        told = {
            "is_first": self.truth[is_first],
            "has_ratios": self.truth[ratios is not None],
            "ratios": self.no_ratios if ratios is None else ratios,
            "token_share": batch.token_share,
        }
        for part in batch.parts:
            program = self.programs[part["tokens"].shape[1]]
            self.sums, part["old"] = program(self.sums, self.weights, self.frozen, part, told)
        self.weights, self.state, self.sums, figures, measured = self.apply(
            self.weights, self.state, self.sums, batch.rate, self.truth[applies]
        )
        return figures, measured

    def train(self, prepared: Prepared) -> Arrays:
        figures, _ = self._update(prepared, True, None, True)
        # An episode's ratio then needs a pass over all the parts, before any has its gradient.
        measures = self.method["ratio"] == "episode" and prepared.has_split_episodes
        for _update in range(1, self.settings["learn.updates"]):
            ratios = self._update(prepared, False, None, False)[1] if measures else None
            figures, _ = self._update(prepared, False, ratios, True)
        return figures
