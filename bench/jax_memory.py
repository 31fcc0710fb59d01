#!/usr/bin/env python3
"""Compiles the JAX learner's step for Llama-3-70B's geometry, and gives its memory by XLA.

All weights train, by AdamW in bf16 with f32 masters, on sequences of 4,096 tokens. The devices are
virtual and the shapes abstract: it is compiled, for the CPU, and not run.

  bench/jax_memory.py --data 8 --tensor 8
"""

import argparse
import json
import math
import os
import sys
from typing import Any

from programs import ROOT, positive

LAYERS, HIDDEN, FFN, VOCAB, HEADS, KV_HEADS, HEAD_DIM = 80, 8192, 28672, 128256, 64, 8, 128
GIB, LIMIT_GIB = 2**30, 32


def tensor_shapes() -> dict[str, list[int]]:
    layer = {
        **{f"{name}_layernorm": [HIDDEN] for name in ("input", "post_attention")},
        **{f"self_attn.{p}_proj": [HIDDEN, HIDDEN] for p in "qo"},
        **{f"self_attn.{p}_proj": [KV_HEADS * HEAD_DIM, HIDDEN] for p in "kv"},
        **{f"mlp.{p}_proj": [FFN, HIDDEN] for p in ("gate", "up")},
        "mlp.down_proj": [HIDDEN, FFN],
    }
    shapes = {
        f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()
    }
    shapes |= {
        "model.embed_tokens": [VOCAB, HIDDEN],
        "lm_head": [VOCAB, HIDDEN],
        "model.norm": [HIDDEN],
    }
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def make_plan() -> dict[str, Any]:
    geometry: dict[str, Any] = {"hidden": HIDDEN, "ffn": FFN, "vocab": VOCAB, "kv_heads": KV_HEADS}
    geometry |= {"head_dim": HEAD_DIM, "epsilon": 1e-5, "head_norms": False, "gelu": False}
    geometry["frequencies"] = [5e5 ** (-i / HEAD_DIM) for i in range(0, HEAD_DIM, 2)]
    geometry["windows"] = [0] * LAYERS
    method = {"ratio": "token", "clip": "objective", "importance": "truncate"}
    bounds = {"clip_low": 0.2, "clip_high": 0.2, "importance_min": 0, "importance_max": 2}
    learn: dict[str, Any] = {
        "precision": "bf16",
        "batch": 64,
    }
    learn |= {"optimizer": "adamw", "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
    learn |= {"weight_decay": 0.01, "grad_clip": 1}
    model = {"geometry": geometry, "tensors": tensor_shapes(), "lora": None}
    return {
        "settings": {f"learn.{key}": value for key, value in learn.items()}
        | {"rollout.group_size": 8},
        "tensors": tensor_shapes(),
        "model": model | {"method": {**method, **bounds, "kl_coef": 0, "entropy_coef": 0}},
    }


def measure(args: argparse.Namespace) -> dict[str, float]:
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={args.data * args.tensor}"
    sys.path.insert(0, str(ROOT / "python"))
    import jax
    from headrace.jax.policy_trainer import PolicyTrainer
    from headrace.jax.trainer import make_mesh

    def held(tree: Any) -> float:
        sizes = (
            math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize
            for x in jax.tree.leaves(tree)
        )
        return float(sum(sizes) / GIB)

    def peak(program: Any) -> float:
        use = program.memory_analysis()
        inputs_and_outputs = use.argument_size_in_bytes + use.output_size_in_bytes
        return float((inputs_and_outputs - use.alias_size_in_bytes + use.temp_size_in_bytes) / GIB)

    plan = make_plan()
    trainer = PolicyTrainer(plan, make_mesh(args.data, args.tensor))
    gradient, update = peak(trainer.compile_part(args.tokens)), peak(trainer.compile_apply())
    # The copies are those that are being published, in bf16, and checkpointed.
    state, copies = held(trainer.abstract_state), 1.5 * held(trainer.abstract)
    return {
        "billions": sum(map(math.prod, plan["tensors"].values())) / 1e9,
        "gradient_program_gib": gradient,
        "optimizer_state_gib": state,
        "update_program_gib": update,
        "copies_gib": copies,
        "peak_gib": max(gradient + state, update) + copies,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=positive, default=8)
    parser.add_argument("--tensor", type=positive, default=8)
    parser.add_argument("--tokens", type=positive, default=4096, help="a power of two")
    result = measure(parser.parse_args())
    print(json.dumps({"compiled_not_run": True} | {key: round(x, 2) for key, x in result.items()}))
    sys.exit(result["peak_gib"] > LIMIT_GIB)


if __name__ == "__main__":
    main()
