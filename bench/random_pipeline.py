"""A large pipeline_moe with random weights, made in seconds. Its output is noise."""

import json
import math
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import progress, run
from weights_file import bf16_header

Config = dict[str, Any]
Shape = tuple[int, ...]

# The high byte of a bf16 value, without its sign. With a random low byte they give about 0.018 and
# 4.7. Embeddings must outweigh what the blocks add, or all tokens would choose the same experts.
SMALL, LARGE = 0x3C, 0x40
ONE = b"\x80\x3f"
OFFSETS = 1 << 22


def pipeline_config(layers: int, dense_width: int, experts: int, expert_width: int) -> Config:
    return {
        "model_type": "pipeline_moe",
        "vocab_size": 8192,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": False,
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": layers,
        "intermediate_size": dense_width,
        "num_experts": experts,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": expert_width,
        "dense_delay": 1,
        "expert_delay": 2,
    }


def modules(config: Config) -> Iterator[tuple[str, Shape]]:
    hidden = config["hidden_size"]

    def feed_forward(scope: str, width: int) -> Iterator[tuple[str, Shape]]:
        yield f"{scope}.gate_proj", (width, hidden)
        yield f"{scope}.up_proj", (width, hidden)
        yield f"{scope}.down_proj", (hidden, width)

    yield "model.embed_tokens", (config["vocab_size"], hidden)
    yield "lm_head", (config["vocab_size"], hidden)
    yield "model.norm", (hidden,)
    for layer in range(config["num_hidden_layers"]):
        scope = f"model.layers.{layer}"
        for norm in ("input", "post_attention", "pre_experts"):
            yield f"{scope}.{norm}_layernorm", (hidden,)
        for part in "qkvo":
            yield f"{scope}.self_attn.{part}_proj", (hidden, hidden)
        yield from feed_forward(f"{scope}.mlp", config["intermediate_size"])
        yield f"{scope}.mlp.gate", (config["num_experts"], hidden)
        for expert in range(config["num_experts"]):
            yield from feed_forward(
                f"{scope}.mlp.experts.{expert}", config["moe_intermediate_size"]
            )


def experts_share(config: Config) -> float:
    """Of all the weights."""
    sizes = {name: math.prod(shape) for name, shape in modules(config)}
    return sum(size for name, size in sizes.items() if ".experts." in name) / sum(sizes.values())


def random_values(draw: random.Random, count: int, high_byte: int) -> memoryview:
    values = bytearray(draw.randbytes(2 * count))
    values[1::2] = values[1::2].translate(bytes(byte & 0x80 | high_byte for byte in range(256)))
    return memoryview(values)


def write_weights(path: Path, config: Config) -> None:
    """Matrices are windows into one block of random values."""
    sizes = {name: 2 * math.prod(shape) for name, shape in modules(config)}
    draw = random.Random(0)
    block = random_values(draw, max(sizes.values()) // 2 + OFFSETS, SMALL)
    with path.open("wb") as file:
        file.write(bf16_header({f"{name}.weight": shape for name, shape in modules(config)}))
        for name, size in sizes.items():
            if name.endswith("norm"):
                file.write(ONE * (size // 2))
            elif name.endswith("embed_tokens"):
                file.write(random_values(draw, size // 2, LARGE))
            else:
                file.write(block[2 * draw.randrange(OFFSETS) :][:size])


def pipeline_file(headrace: Path, folder: Path, config: Config, quant: str) -> Path:
    """The .tiles file in `folder`, which is made unless it is there."""
    keys = "num_hidden_layers", "intermediate_size", "num_experts", "moe_intermediate_size"
    file = folder / f"pipeline-{'-'.join(str(config[key]) for key in keys)}-{quant}.tiles"
    if not file.exists():
        progress(f"making {file}")
        with tempfile.TemporaryDirectory(dir=folder) as source:
            Path(source, "config.json").write_text(json.dumps(config))
            write_weights(Path(source, "model.safetensors"), config)
            run([headrace, "convert", source, f"--quant={quant}", "-o", file])
    return file
