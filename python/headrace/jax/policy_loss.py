"""The policy loss of docs/methods.md, for one lane. The batch brings advantages and shares."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from headrace.jax.slots import Arrays

Method = Mapping[str, Any]


def _importance(method: Method, gap: Array) -> tuple[Array, Array]:
    if method["importance"] == "off":
        return jnp.ones_like(gap), jnp.zeros_like(gap, bool)
    ratio, low, high = jnp.exp(gap), method["importance_min"], method["importance_max"]
    capped = (ratio < low) | (ratio > high)
    is_dropped = capped & (method["importance"] == "mask")
    return jnp.where(is_dropped, 0, jnp.clip(ratio, low, high)), capped


def token_losses(
    method: Method, part: Arrays, now: Array, old: Array, log_ratio: Array, reference: Array
) -> tuple[Array, Arrays]:
    """Each target's loss, before its share, and figures to average. Only `now` has a gradient."""
    advantage, gap = part["advantages"], old - part["logprobs"]
    weight, capped = _importance(method, gap)
    ratio = jnp.exp(log_ratio + now - lax.stop_gradient(now))
    low, high = 1 - method["clip_low"], 1 + method["clip_high"]
    if method["clip"] == "weight":
        clipped = ratio > high
        losses = -weight * advantage * lax.stop_gradient(jnp.minimum(ratio, high)) * now
    else:
        clipped = ((advantage > 0) & (ratio > high)) | ((advantage < 0) & (ratio < low))
        losses = -weight * advantage * jnp.where(clipped, jnp.clip(ratio, low, high), ratio)
    figures = {
        "importance_weight": weight,
        "capped_share": capped,
        "clip_share": clipped,
        "logprob_gap": jnp.abs(gap),
    }
    if method["kl_coef"] > 0:
        behind = (reference - now) * part["mask"]
        figures["kl"] = jnp.expm1(behind) - behind
        losses += method["kl_coef"] * figures["kl"]
    return losses, figures
