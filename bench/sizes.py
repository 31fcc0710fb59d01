#!/usr/bin/env python3
"""The learner's rate and memory by model size, with random weights in real geometries.

Each size trains by LoRA over q8 on rows of 256 tokens (`sft`), and the small ones also in full.
--long instead runs both roles on Qwen2.5-0.5B's geometry with episodes of 4,096 tokens, which part
after a few, with and without recomputation.

  bench/sizes.py TOKENIZER_FOLDER --sizes 135M 0.5B
"""

import argparse
import json
import math
import os
import random
import shutil
import struct
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from programs import make_parser, positive, print_table, progress
from training import LETTERS_ENV, Run, story, token_rows, train, write_rows
from weights_file import bf16_header

LONG = 4096
MOST_IN_FULL = 0.6e9


class Geometry(NamedTuple):
    model_type: str
    num_hidden_layers: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int


SIZES = {
    "135M": Geometry("llama", 30, 576, 1536, 9, 3, 49152),  # SmolLM2
    "0.5B": Geometry("qwen2", 24, 896, 4864, 14, 2, 151936),  # Qwen2.5, as are the rest
    "1.5B": Geometry("qwen2", 28, 1536, 8960, 12, 2, 151936),
    "3B": Geometry("qwen2", 36, 2048, 11008, 16, 2, 151936),
}


def tensor_shapes(size: Geometry) -> dict[str, list[int]]:
    hidden, ffn = size.hidden_size, size.intermediate_size
    keys = hidden // size.num_attention_heads * size.num_key_value_heads
    layer = {"input_layernorm.weight": [hidden], "post_attention_layernorm.weight": [hidden]}
    for name, rows in (("q", hidden), ("k", keys), ("v", keys), ("o", hidden)):
        layer[f"self_attn.{name}_proj.weight"] = [rows, hidden]
        if size.model_type == "qwen2" and name != "o":
            layer[f"self_attn.{name}_proj.bias"] = [rows]
    layer |= {f"mlp.{name}_proj.weight": [ffn, hidden] for name in ("gate", "up")}
    layer["mlp.down_proj.weight"] = [hidden, ffn]
    shapes = {"model.embed_tokens.weight": [size.vocab_size, hidden], "model.norm.weight": [hidden]}
    for i in range(size.num_hidden_layers):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return shapes


def bf16(value: float) -> bytes:
    return struct.pack("<f", value)[2:]


def write_model(folder: Path, size: Geometry, tokenizer: Path) -> int:
    """Returns the number of weights."""
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tokenizer / name, folder)
    config = size._asdict() | {"tie_word_embeddings": True, "max_position_embeddings": 8192}
    (folder / "config.json").write_text(json.dumps(config))
    rng = random.Random(1)
    noise = b"".join(bf16(rng.gauss(0, 0.02)) for _ in range(1_000_003))
    shapes = tensor_shapes(size)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(bf16_header(shapes))
        for name, shape in shapes.items():
            values, length = bf16(1) if "norm" in name else noise, 2 * math.prod(shape)
            file.write((values * (length // len(values) + 1))[:length])
    return sum(map(math.prod, shapes.values()))


def row_of(name: str, how: str, run: Run, rate: float) -> dict[str, Any]:
    row = {"size": name, "how": how, "tokens_per_s": rate, "peak_gib": run.peak_mib / 1024}
    progress(str(row))
    return row


def measure_size(args: argparse.Namespace, name: str, folder: Path) -> list[dict[str, Any]]:
    weights = write_model(folder / "model", SIZES[name], args.tokenizer)
    data = write_rows(folder / "rows.jsonl", token_rows([256] * 8))
    ways: dict[str, dict[str, Any]] = {"LoRA over q8": {"quant": "q8"}}
    if weights < MOST_IN_FULL:
        ways["In full"] = {"lora_rank": 0}
    rows = []
    for how, learn in ways.items():
        config = {
            "task": "sft",
            "model": "model",
            "data": str(data),
            "rollout": {"max_length": 256},
        }
        run = train(
            args.headrace,
            folder,
            config | {"learn": {"steps": 3, "batch": 2, **learn}},
            args.threads,
        )
        rows.append(row_of(name, how, run, run.tokens_per_s()))
    return rows


def measure_long(args: argparse.Namespace, folder: Path) -> list[dict[str, Any]]:
    write_model(folder / "model", SIZES["0.5B"], args.tokenizer)
    rng, turn = random.Random(1), 32
    task = {"prompt": story(rng, 8), "reply": story(rng, LONG - 2 * turn - 40)}
    config = {
        "model": "model",
        "data": str(write_rows(folder / "tasks.jsonl", [task])),
        "env": LETTERS_ENV,
        "rollout": {"group_size": 2, "max_tokens": turn, "max_length": LONG},
    }
    rows = []
    for recompute in ("never", "always"):
        learn = {"steps": 1, "batch": 1, "max_staleness": 0, "recompute": recompute}
        run = train(args.headrace, folder, config | {"learn": learn}, args.threads)
        how = f"Episodes of {run.total('tokens') / 2:.0f} tokens, recompute: {recompute}"
        rows.append(row_of("0.5B", how, run, run.total("tokens") / run.status["learner"]["busy_s"]))
    return rows


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("tokenizer", type=Path, help="SmolLM2-135M-Instruct's folder")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    rows = []
    for name in ["0.5B"] if args.long else args.sizes:
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            rows += measure_long(args, folder) if args.long else measure_size(args, name, folder)
    if args.json:
        print(json.dumps(rows))
    else:
        forms = ("{size}", "{how}", "{tokens_per_s:.0f}", "{peak_gib:.2f}")
        body = [[form.format_map(row) for form in forms] for row in rows]
        print_table([["Size", "Training", "Tokens/s", "Peak GiB"], *body])


if __name__ == "__main__":
    main()
