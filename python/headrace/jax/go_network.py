"""The Go networks and their losses, as docs/go/network.md describes them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from headrace.jax.slots import Arrays

Shape = Mapping[str, Any]

KOMI_PLANE, BLACK_PLANE = 15, 16


def forward(shape: Shape, weights: Arrays, planes: Array, komi: Array, dtype: Any) -> Arrays:
    """From a bit for each plane of each point, to the logits of each head, in f32."""
    size = shape["size"]

    def dense(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def conv(name: str, x: Array) -> Array:
        kernel = weights[f"{name}.weight"].reshape(-1, 3, 3, x.shape[-1]).astype(dtype)
        boards = x.reshape(len(x), size, size, -1).astype(dtype)
        out = lax.conv_general_dilated(
            boards, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
        )
        return out.reshape(len(x), size * size, -1) + weights[f"{name}.bias"]

    def pool(x: Array) -> Array:
        highest = jnp.take_along_axis(x, x.argmax(1, keepdims=True), 1)[:, 0]
        return jnp.concatenate([x.mean(1), highest], 1)

    relu = jax.nn.relu
    seen = (planes[..., None] >> jnp.arange(weights["stem.weight"].shape[1] // 9) & 1).astype(
        jnp.float32
    )
    x = relu(conv("stem", seen.at[..., KOMI_PLANE].set(komi) if shape["fast"] else seen))
    for block in range(shape["blocks"]):
        inner = relu(conv(f"blocks.{block}.conv1", x))
        if f"blocks.{block}.pool.weight" in weights:
            x += dense(f"blocks.{block}.pool", pool(inner))[:, None]
        x = relu(x + conv(f"blocks.{block}.conv2", inner))
    if not shape["fast"]:
        policy = dense("policy", relu(dense("policy_planes", x)).mT.reshape(len(x), -1))
        value = dense("value", relu(dense("hidden", relu(dense("value_plane", x))[..., 0])))
        side = 2 * seen[:, :1, BLACK_PLANE] - 1 if shape["value_for_black"] else 1
        return {"policy": policy, "value": value * side, "lead": jnp.zeros_like(value)}
    summary = relu(dense("summary", x))
    overall = dense("globals", relu(dense("hidden", pool(summary))))
    moves = dense("moves", relu(dense("local", x) + dense("context", pool(summary))[:, None]))
    return {
        "policy": jnp.concatenate([moves[..., 0], overall[:, 2:3]], 1),
        "reply": jnp.concatenate([moves[..., 1], overall[:, 3:4]], 1),
        "value": overall[:, 0:1],
        "lead": overall[:, 1:2],
        "ownership": dense("ownership", summary)[..., 0],
    }


def losses(shape: Shape, logits: Arrays, part: Arrays) -> Arrays:
    """Each head's, as a mean over the positions."""

    def of_moves(head: str) -> Array:
        return jnp.asarray(optax.softmax_cross_entropy(logits[head], part[head]))

    def two_sided(head: str) -> Array:
        each = optax.sigmoid_binary_cross_entropy(2 * logits[head], (1 + part[head]) / 2)
        return jnp.mean(each, 1)

    policy, value, reply, area = part["weights"].T
    each = {"policy": policy * of_moves("policy")}
    if shape["fast"]:
        lead = optax.huber_loss(logits["lead"], part["lead"] / (2 * shape["size"]))[:, 0]
        each |= {"value": value * two_sided("value"), "reply": reply * of_moves("reply")}
        each |= {"lead": area * lead, "ownership": area * two_sided("ownership")}
    else:
        each["value"] = value * (jnp.tanh(logits["value"]) - part["value"])[:, 0] ** 2
    return {head: values.mean() for head, values in each.items()}
