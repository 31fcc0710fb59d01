"""GGUF files, and the tiny models as llama.cpp's converter would write them.

metadata, tensors = convert(config, tiny_models.model_tensors(config, stacked=True))
write_gguf(path, metadata, tensors)
"""

import io
import math
import random
import re
import struct
from pathlib import Path
from typing import NamedTuple

from support import tiny_models
from support.tiny_models import Tensor

# By name: the number, the values and bytes of a block, and where in it the f16 scales are.
TYPES = {
    "F32": (0, 1, 4, ()),
    "F16": (1, 1, 2, ()),
    "BF16": (30, 1, 2, ()),
    "Q4_0": (2, 32, 18, (0,)),
    "Q4_1": (3, 32, 20, (0, 2)),
    "Q5_0": (6, 32, 22, (0,)),
    "Q5_1": (7, 32, 24, (0, 2)),
    "Q8_0": (8, 32, 34, (0,)),
    "Q2_K": (10, 256, 84, (80, 82)),
    "Q3_K": (11, 256, 110, (108,)),
    "Q4_K": (12, 256, 144, (0, 2)),
    "Q5_K": (13, 256, 176, (0, 2)),
    "Q6_K": (14, 256, 210, (208,)),
}
SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
ARCHITECTURES = {"mixtral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}
MODULES = {
    "embed_tokens|wte": "token_embd",
    "wpe": "position_embd",
    "norm|ln_f": "output_norm",
    "lm_head": "output",
    "input_layernorm|ln_1": "attn_norm",
    "post_attention_layernorm|pre_feedforward_layernorm|ln_2": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    r"self_attn\.([qkv])_proj": r"attn_\1",
    r"self_attn\.([qk])_norm": r"attn_\1_norm",
    r"attn\.c_attn": "attn_qkv",
    r"self_attn\.o_proj|attn\.c_proj": "attn_output",
    r"mlp\.(gate|up|down)_proj": r"ffn_\1",
    r"mlp\.c_fc": "ffn_up",
    r"mlp\.c_proj": "ffn_down",
    r"mlp\.gate|block_sparse_moe\.router": "ffn_gate_inp",
    r"\w+\.experts\.(gate_up|down)_proj": r"ffn_\1_exps",
}


class Stored(NamedTuple):
    shape: tuple[int, ...]  # rows first
    type: str | int
    data: bytes


class Typed(NamedTuple):
    """A metadata value of a chosen type, given as its bytes."""

    kind: int
    data: bytes


def packed(value, whole=4):
    if isinstance(value, Typed):
        return value
    if isinstance(value, str):
        return Typed(STRING, struct.pack("<Q", len(value.encode())) + value.encode())
    if isinstance(value, list):
        items = [packed(item, whole=5) for item in value]
        head = struct.pack("<IQ", items[0].kind if items else STRING, len(items))
        return Typed(ARRAY, head + b"".join(item.data for item in items))
    kind = {bool: 7, float: 6, int: whole}[type(value)]
    return Typed(kind, struct.pack("<" + SCALARS[kind], value))


def gguf_bytes(metadata, tensors, version=3):
    """The header and the data. A value of None leaves a key or a tensor out."""
    metadata = {key: value for key, value in metadata.items() if value is not None}
    tensors = {name: tensor for name, tensor in tensors.items() if tensor}
    alignment = metadata.get("general.alignment") or 32
    head = bytearray(b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(metadata)))
    body = bytearray()
    for key, value in metadata.items():
        head += packed(key).data + struct.pack("<I", packed(value).kind) + packed(value).data
    for name, (shape, kind, data) in tensors.items():
        number = TYPES[kind][0] if kind in TYPES else kind
        layout = f"<I{len(shape)}QIQ"
        head += packed(name).data + struct.pack(layout, len(shape), *shape[::-1], number, len(body))
        body += data + bytes(-len(data) % alignment)
    return bytes(head + bytes(-len(head) % alignment)), bytes(body)


def write_gguf(path, metadata, tensors, **options):
    Path(path).write_bytes(b"".join(gguf_bytes(metadata, tensors, **options)))
    return path


def read_gguf(path):
    """The metadata and the tensors."""
    file = io.BytesIO(Path(path).read_bytes())

    def take(layout):
        return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))

    def value(kind):
        if kind == ARRAY:
            kind, count = take("IQ")
            return [value(kind) for _ in range(count)]
        return file.read(*take("Q")).decode() if kind == STRING else take(SCALARS[kind])[0]

    _, _, tensor_count, key_count = take("4sIQQ")
    metadata = {value(STRING): value(*take("I")) for _ in range(key_count)}
    entries = [
        (value(STRING), take(f"{take('I')[0]}Q")[::-1], *take("IQ")) for _ in range(tensor_count)
    ]
    data, tensors = file.getvalue()[file.tell() + -file.tell() % 32 :], {}
    for name, shape, number, offset in entries:
        kind = next(kind for kind in TYPES if TYPES[kind][0] == number)
        size = math.prod(shape) // TYPES[kind][1] * TYPES[kind][2]
        tensors[name] = Stored(shape, kind, data[offset : offset + size])
    return metadata, tensors


def random_blocks(kind, shape, seed="", scale=0.001):
    """Random bits under finite scales of either sign."""
    _, length, size, scales = TYPES[kind]
    draw, data = random.Random(f"{seed} {kind}").random, bytearray()
    for _ in range(math.prod(shape) // length):
        block = bytearray(int(draw() * 256) for _ in range(size))
        for place in scales:
            struct.pack_into("<e", block, place, (2 * draw() - 1) * scale)
        data += block
    return Stored(tuple(shape), kind, bytes(data))


def store(tensor: Tensor, kind: str) -> Stored:
    """Q8_0 and Q4_0 round to the nearest multiple of a block's largest value over 127 or -8."""
    if not kind.startswith("Q"):
        return Stored(tensor.shape, kind, tiny_models.encode(tensor._replace(dtype=kind.lower())))
    data = bytearray()
    for start in range(0, len(tensor.values), 32):
        block = tensor.values[start : start + 32]
        scale = max(map(abs, block)) / 127 if kind == "Q8_0" else max(block, key=abs) / -8
        steps = [round(value / scale) for value in block]
        nibbles = [min(step + 8, 15) for step in steps]
        data += struct.pack("<e", scale)
        if kind == "Q8_0":
            data += struct.pack("32b", *steps)
        else:
            data += bytes(nibbles[i] | nibbles[i + 16] << 4 for i in range(16))
    return Stored(tensor.shape, kind, bytes(data))


def gguf_name(name, gemma):
    pattern = r"(?:model\.|transformer\.)?(?:(?:layers|h)\.(\d+)\.)?(.*?)(?:\.(weight|bias))?"
    layer, module, kind = re.fullmatch(pattern, name).groups()
    modules = {"post_attention_layernorm": "post_attention_norm"} if gemma else {}
    for theirs, ours in {**modules, **MODULES}.items():
        if match := re.fullmatch(theirs, module):
            return f"{f'blk.{layer}.' if layer else ''}{match.expand(ours)}.{kind or 'weight'}"
    raise KeyError(name)


def interleaved(tensor, head_dim):
    """Each head's first half of rows alternates with its second."""
    width, rows = len(tensor.values) // tensor.shape[0], []
    for head in range(0, tensor.shape[0], head_dim):
        for row in range(head, head + head_dim // 2):
            rows += [row, row + head_dim // 2]
    values = [value for row in rows for value in tensor.values[row * width : (row + 1) * width]]
    return tensor._replace(values=values)


def half_of_each(stack, index):
    count, rows, cols = stack.shape
    size = rows // 2 * cols
    starts = range(index * size, len(stack.values), 2 * size)
    values = [value for start in starts for value in stack.values[start : start + size]]
    return Tensor((count, rows // 2, cols), values)


def head_dim_of(config):
    return config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])


def convert_tensors(config, tensors):
    family, converted = config["model_type"], {}
    for name, tensor in tensors.items():
        name = gguf_name(name, family == "gemma3_text")
        if family in ("llama", "mixtral", "granitemoe") and re.search(r"attn_[qk]\.", name):
            tensor = interleaved(tensor, head_dim_of(config))
        if family == "gemma3_text" and "norm" in name:
            tensor = tensor._replace(values=[value + 1 for value in tensor.values])
        if family == "gpt2" and name.startswith("blk") and len(tensor.shape) == 2:
            width = tensor.shape[1]
            columns = [value for column in range(width) for value in tensor.values[column::width]]
            tensor = Tensor(tensor.shape[::-1], columns)
        if "gate_up" in name:
            for index, part in enumerate(("gate", "up")):
                converted[name.replace("gate_up", part)] = half_of_each(tensor, index)
        else:
            converted[name] = tensor
    return converted


def convert_config(config):
    get, gpt2 = config.get, config["model_type"] == "gpt2"
    linear = get("rope_scaling", {}).get("rope_type") == "linear"
    keys = {
        "block_count": get("num_hidden_layers", get("n_layer")),
        "context_length": get("max_position_embeddings", get("n_positions")),
        "embedding_length": get("hidden_size", get("n_embd")),
        "feed_forward_length": 4 * get("n_embd") if gpt2 else get("intermediate_size"),
        "attention.head_count": get("num_attention_heads", get("n_head")),
        "attention.head_count_kv": get("num_key_value_heads"),
        "attention.key_length": get("head_dim"),
        "attention.value_length": get("head_dim"),
        "attention.layer_norm_rms_epsilon": get("rms_norm_eps"),
        "attention.layer_norm_epsilon": get("layer_norm_epsilon"),
        "attention.sliding_window": get("sliding_window"),
        "attention.sliding_window_pattern": get("sliding_window_pattern"),
        "attention.scale": get("attention_multiplier"),
        "rope.freq_base": get("rope_theta"),
        "rope.freq_base_swa": get("rope_local_base_freq"),
        "rope.scaling.type": "linear" if linear else None,
        "rope.scaling.factor": config["rope_scaling"]["factor"] if linear else None,
        "expert_count": tiny_models.expert_count(config) or None,
        "expert_used_count": get("num_experts_per_tok"),
        "expert_feed_forward_length": get("moe_intermediate_size"),
        "embedding_scale": get("embedding_multiplier"),
        "residual_scale": get("residual_multiplier"),
        "logit_scale": get("logits_scaling"),
    }
    name = ARCHITECTURES.get(config["model_type"], config["model_type"])
    own = {f"{name}.{key}": value for key, value in keys.items() if value is not None}
    return {"general.architecture": name, **own, "tokenizer.ggml.model": "none"}


def llama3_divisors(config):
    rope, head_dim, divisors = config["rope_scaling"], head_dim_of(config), []
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    for i in range(0, head_dim, 2):
        wavelength = 2 * math.pi * config["rope_theta"] ** (i / head_dim)
        turns = rope["original_max_position_embeddings"] / wavelength
        kept = min(1, max(0, (turns - low) / (high - low)))
        divisors.append(1 / (kept + (1 - kept) / rope["factor"]))
    return Tensor((len(divisors),), divisors)


def convert(config, tensors, kind="F32"):
    """The metadata, without a tokenizer, and the tensors. Experts must be stacked."""
    converted = convert_tensors(config, tensors)
    if config.get("rope_scaling", {}).get("rope_type") == "llama3":
        converted["rope_freqs.weight"] = llama3_divisors(config)
    exact = re.compile("ffn_gate_inp|position_embd")
    return convert_config(config), {
        name: store(tensor, kind if len(tensor.shape) > 1 and not exact.search(name) else "F32")
        for name, tensor in converted.items()
    }


LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR = {"rope_type": "linear", "factor": 3.0}
# By name, a family and changes to its config. Together they use all that GGUF can say.
CASES = {
    "llama": ("llama", {}),
    "llama3": ("llama", {"rope_scaling": LLAMA3, "head_dim": 16, "tie_word_embeddings": False}),
    "llama_biases": ("llama", {"attention_bias": True, "mlp_bias": True, "rope_scaling": LINEAR}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    "gpt2": ("gpt2", {}),
    "gemma3": ("gemma3_text", {"query_pre_attn_scalar": 18, "rope_scaling": LINEAR}),
    "mixtral": ("mixtral", {}),
    "qwen3_moe": ("qwen3_moe", {}),
    "granitemoe": ("granitemoe", {}),
}
