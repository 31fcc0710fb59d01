"""Mixtures whose experts are so wide that a cap evicts them, and ways to run them under one."""

import json
import math
import random
import re
import struct
from pathlib import Path

from support import tiny_models as tiny

from lm import model_cases as cases

READS = "blocking", "unguessed", "overlapped"
PART_NAMES = "gate_proj", "up_proj", "down_proj"
# The high byte of an f32 value, without its sign. They spread by 0.018, 0.07 and 0.29.
SMALL, MIDDLING, LARGE = 0x3C, 0x3D, 0x3E
OFFSETS = 1 << 16


class Values:
    """Random tensors as windows into a block of bytes, which is far faster than drawing each."""

    def __init__(self, most: int):
        self.draw = random.Random(0)
        self.block = bytearray(self.draw.randbytes(4 * (most + OFFSETS)))

    def take(self, shape, high_byte: int) -> tuple[tuple[int, ...], bytes]:
        start = 4 * self.draw.randrange(OFFSETS)
        data = self.block[start : start + 4 * math.prod(shape)]
        data[3::4] = data[3::4].translate(bytes(byte & 0x80 | high_byte for byte in range(256)))
        return shape, data


def write_raw(path: Path, tensors) -> None:
    header, end = {}, 0
    for name, (shape, data) in tensors.items():
        start, end = end, end + len(data)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *(d for _, d in tensors.values())])


def write_wide(headrace, folder: Path, family: str, config=None, *, width=700, quant="f32") -> Path:
    """Returns the .tiles file, in the model's folder. An expert has 720 x width bytes."""
    key = "moe_intermediate_size" if "num_experts" in tiny.CONFIGS[family] else "intermediate_size"
    narrow = tiny.model_config(family, {"num_hidden_layers": 4, **(config or {}), key: 1})
    values = Values(2 * width * narrow["hidden_size"] * (1 + 4 * (family == "granitemoe")))
    tensors = {}
    for name, tensor in tiny.model_tensors(narrow).items():
        if ".experts." in name or "put_linear" in name:
            shape = tuple(size * width if size <= 2 else size for size in tensor.shape)
            tensors[name] = values.take(shape, SMALL if shape[-1] == width else LARGE)
        else:
            tensors[name] = tensor.shape, tiny.encode(tensor)
    folder.mkdir(parents=True, exist_ok=True)
    tiny.write_json(folder / "config.json", {**narrow, key: width})
    tiny.write_tokenizer(folder)
    write_raw(folder / "model.safetensors", tensors)
    headrace("convert", folder, "--quant", quant, "-o", folder / "model.tiles")
    (folder / "model.safetensors").unlink()
    return folder / "model.tiles"


def write_experts_adapter(folder: Path, file: Path, rank=2) -> Path:
    """On the routers and every expert of a qwen3_moe or a pipeline from write_wide."""
    config = json.loads((file.parent / "config.json").read_text())
    hidden, width, count = (
        config[k] for k in ("hidden_size", "moe_intermediate_size", "num_experts")
    )
    sizes = dict(zip(PART_NAMES, [(width, hidden), (width, hidden), (hidden, width)], strict=True))
    modules = {f"experts.{i}.{part}": size for i in range(count) for part, size in sizes.items()}
    values, tensors = Values(rank * width), {}
    for layer in tiny.sparse_layers(config):
        for module, (outputs, inputs) in {**modules, "gate": (count, hidden)}.items():
            name = f"base_model.model.model.layers.{layer}.mlp.{module}"
            tensors[f"{name}.lora_A.weight"] = values.take((rank, inputs), MIDDLING)
            tensors[f"{name}.lora_B.weight"] = values.take((outputs, rank), MIDDLING)
    folder.mkdir(exist_ok=True)
    write_raw(folder / "adapter_model.safetensors", tensors)
    settings = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank}
    tiny.write_json(folder / "adapter_config.json", settings)
    return folder


def expert_offsets(file: Path) -> list[int]:
    """Where each expert begins in the file."""
    with file.open("rb") as opened:
        weights, _, size = struct.unpack_from("<3Q", opened.read(48), 24)
        opened.seek(4096 + weights)
        entries = struct.iter_unpack("<120s8s2i2Q", opened.read(size))
    return [4096 + offset for name, *_, offset, _ in entries if b".experts." in name][::3]


def least_in(refusal: str) -> int:
    found = re.search(r"--memory is too small: the least that works is (\d+)MB", refusal)
    assert found, refusal
    return int(found[1])


def least_cap(headrace, *command, **options) -> int:
    """In MB, as the command's refusal of a smaller one names it. A long row may raise it."""
    cap = least_in(headrace(*command, "--memory=1MB", status=2, **options).stderr)
    while options.get("stdin"):
        done = headrace(*command, f"--memory={cap}MB", status=None, **options)
        if done.returncode == 0:
            break
        cap = least_in(done.stderr)
    return cap


def token_rows(*lengths: int) -> str:
    rows = ({"tokens": cases.random_tokens(n, seed)} for seed, n in enumerate(lengths))
    return cases.json_lines(rows)


def generate_command(file: Path, prompt_bytes=300) -> list:
    prompt = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyz ,.", k=prompt_bytes))
    return [
        "generate",
        file,
        "--prompt",
        prompt,
        "--max-tokens=12",
        "--temperature=1",
        "--seed=3",
        "--json",
    ]


def reads_of_bench(headrace, file: Path, reads: str, *options) -> dict:
    """At the least cap, unless the options give another."""
    command = "bench", file, "--prompt=2", "--generate=12", "--json", *options
    if not any(str(option).startswith("--memory") for option in options):
        command += (f"--memory={least_cap(headrace, *command)}MB",)
    return json.loads(headrace(*command, env={"HEADRACE_READS": reads}).stdout)["disk"]


def check_same_bits(headrace, command, stdin=None, spare_mb=(0,), ways=READS) -> str:
    """Runs it in memory, and under caps that are so far above the least. Returns the output."""
    expected, least = (
        headrace(*command, stdin=stdin).stdout,
        least_cap(headrace, *command, stdin=stdin),
    )
    assert "logprobs" in expected
    for spare in spare_mb:
        for reads in ways:
            cap, env = f"--memory={least + spare}MB", {"HEADRACE_READS": reads}
            done = headrace(*command, cap, stdin=stdin, env=env, timeout=60)
            assert done.stdout == expected, f"{reads}, {spare} MB above the least"
    return expected
