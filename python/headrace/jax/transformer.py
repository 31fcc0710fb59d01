"""llama, qwen2 and qwen3 on one device of the mesh, within shard_map.

Every matrix is split over both axes, and gathered over `data` as its layer needs it. `tensor`
splits the heads, the feed-forward block, the vocabulary, and between blocks the stream's rows.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from headrace.jax.slots import Arrays, Slot, Slots

LORA_PREFIX, LAYERS = "base_model.model.", "model.layers."
EMBEDDING, NORM, HEAD = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"
SPLIT_INPUTS = "o_proj", "down_proj"
QUERY_CHUNK, LOGIT_CHUNK = 512, 128
VOCAB_MULTIPLE = 128  # Every `tensor` axis divides it, so a checkpoint fits any mesh.


def _axes(key: str) -> tuple[str | None, ...]:
    outputs, inputs = (
        ("data", "tensor") if any(s in key for s in SPLIT_INPUTS) else ("tensor", "data")
    )
    if "norm" in key:
        return (None,)
    if key.endswith("bias"):
        return (outputs,)
    return (None if "lora_A" in key else outputs, None if "lora_B" in key else inputs)


def slots_of(shapes: Mapping[str, list[int]]) -> dict[str, Slot]:
    """By the name within a layer, or outside the layers by the whole name."""
    stacks: dict[str, list[str]] = {}
    for name in shapes:
        within = name.removeprefix(LORA_PREFIX)
        key = within.split(".", 3)[3] if within.startswith(LAYERS) else name
        stacks.setdefault(key, []).append(name)
    slots = {}
    for key, names in stacks.items():
        rows, *rest = shapes[names[0]]
        padding = -rows % VOCAB_MULTIPLE if key in (EMBEDDING, HEAD) else 0
        slots[key] = Slot(tuple(names), (rows + padding, *rest), _axes(key))
    return slots


@dataclass(frozen=True)
class Transformer:
    geometry: Mapping[str, Any]
    slots: Slots  # of the model and of its adapter
    dtype: DTypeLike
    lora_scale: float

    def _gathered(self, weights: Arrays, key: str) -> Array:
        axes, values = self.slots[key].axes, weights[key].astype(self.dtype)
        if "data" not in axes:
            return values
        return jnp.asarray(lax.all_gather(values, "data", axis=axes.index("data"), tiled=True))

    def _norm(self, weight: Array, x: Array) -> Array:
        x = x.astype(jnp.float32)
        scale = lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + self.geometry["epsilon"])
        return (x * scale * weight).astype(self.dtype)

    def _project(self, layer: Arrays, module: str, x: Array) -> Array:
        y = x @ self._gathered(layer, f"{module}.weight").T
        if f"{module}.lora_A.weight" in layer:
            down, up = (self._gathered(layer, f"{module}.lora_{half}.weight") for half in "AB")
            y += self.lora_scale * (x @ down.T) @ up.T
        if module.endswith(SPLIT_INPUTS):
            y = lax.psum_scatter(y, "tensor", tiled=True)
        return y + self._gathered(layer, f"{module}.bias") if f"{module}.bias" in layer else y

    def _rotate(self, x: Array, positions: Array) -> Array:
        angles = positions[:, None, None] * jnp.array(self.geometry["frequencies"], jnp.float32)
        cos, sin, (first, second) = jnp.cos(angles), jnp.sin(angles), jnp.split(x, 2, -1)
        turned = first * cos - second * sin, second * cos + first * sin
        return jnp.concatenate(turned, -1).astype(self.dtype)

    def _attend(self, q: Array, k: Array, v: Array, part: Arrays, window: Array) -> Array:
        rows, heads, width = k.shape
        places, positions = jnp.arange(rows), part["positions"]

        @jax.checkpoint
        def attend_chunk(chunk: tuple[Array, Array]) -> Array:
            queries, own = chunk
            seen = (places <= own[:, None]) & (own[:, None] < part["ends"])
            seen &= (window == 0) | (positions[own][:, None] - positions < window)
            scores = jnp.einsum("qhgd,khd->hgqk", queries, k, preferred_element_type=jnp.float32)
            shares = jax.nn.softmax(jnp.where(seen, scores * width**-0.5, -jnp.inf))
            return jnp.einsum("hgqk,khd->qhgd", shares.astype(self.dtype), v)

        size = min(rows, QUERY_CHUNK)
        chunks = q.reshape(rows // size, size, heads, -1, width), places.reshape(-1, size)
        mixed: Array = lax.map(attend_chunk, chunks)
        return mixed.reshape(rows, -1)

    def _layer(self, part: Arrays, x: Array, own: tuple[Arrays, Array]) -> tuple[Array, None]:
        layer, window = own
        h = lax.all_gather(self._norm(layer["input_layernorm.weight"], x), "tensor", tiled=True)
        shape = len(h), -1, self.geometry["head_dim"]
        q, k, v = (self._project(layer, f"self_attn.{p}_proj", h).reshape(shape) for p in "qkv")
        if self.geometry["head_norms"]:
            q = self._norm(layer["self_attn.q_norm.weight"], q)
            k = self._norm(layer["self_attn.k_norm.weight"], k)
        q, k = self._rotate(q, part["positions"]), self._rotate(k, part["positions"])
        x += self._project(layer, "self_attn.o_proj", self._attend(q, k, v, part, window))
        h = self._norm(layer["post_attention_layernorm.weight"], x)
        h = lax.all_gather(h, "tensor", tiled=True)
        gate, up = (self._project(layer, f"mlp.{p}_proj", h) for p in ("gate", "up"))
        gate = jax.nn.gelu(gate) if self.geometry["gelu"] else jax.nn.silu(gate)
        return x + self._project(layer, "mlp.down_proj", gate * up), None

    def _embed(self, table: Array, tokens: Array) -> Array:
        own = tokens - lax.axis_index("tensor") * len(table)
        rows = jnp.where(((own >= 0) & (own < len(table)))[:, None], table[own % len(table)], 0)
        return jnp.asarray(lax.psum_scatter(rows, "tensor", tiled=True))

    def _score(self, head: Array, hidden: Array, part: Arrays) -> tuple[Array, Array]:
        ids = lax.axis_index("tensor") * len(head) + jnp.arange(len(head))
        is_real = ids < self.geometry["vocab"]

        @jax.checkpoint
        def score_chunk(chunk: list[Array]) -> tuple[Array, Array]:
            rows, targets, temperatures = chunk
            logits = jnp.dot(hidden[rows], head.T, preferred_element_type=jnp.float32)
            logits /= temperatures[:, None]
            highest = jnp.where(is_real, lax.stop_gradient(logits), -jnp.inf).max(1)
            logits = jnp.where(is_real, logits - lax.pmax(highest, "tensor")[:, None], 0)
            odds = jnp.where(is_real, jnp.exp(logits), 0)
            chosen = jnp.where(ids == targets[:, None], logits, 0)
            sums = odds.sum(1), chosen.sum(1), (odds * logits).sum(1)
            total, logit, mean = lax.psum(sums, "tensor")
            return logit - jnp.log(total), jnp.log(total) - mean / total

        columns = [
            part[key].reshape(-1, LOGIT_CHUNK) for key in ("rows", "targets", "temperatures")
        ]
        logprobs, entropies = lax.map(score_chunk, columns)
        return logprobs.ravel(), entropies.ravel()

    def __call__(self, weights: Arrays, part: Arrays) -> tuple[Array, Array]:
        """For one lane, the log-probability of each target and the entropy of its row."""
        outer = {key: weights[key][0] for key in (EMBEDDING, NORM, HEAD) if key in weights}
        layers = {key: values for key, values in weights.items() if key not in outer}
        table = self._gathered(outer, EMBEDDING)
        layer = jax.checkpoint(functools.partial(self._layer, part), prevent_cse=False)
        stacked = layers, jnp.array(self.geometry["windows"])
        x, _ = lax.scan(layer, self._embed(table, part["tokens"]), stacked)
        hidden = lax.all_gather(self._norm(outer[NORM], x), "tensor", tiled=True)
        return self._score(self._gathered(outer, HEAD) if HEAD in outer else table, hidden, part)
