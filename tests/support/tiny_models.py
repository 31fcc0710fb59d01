"""Small seeded models in Hugging Face's layout, and safetensors files.

    from support.tiny_models import write_model
    folder = write_model(tmp_path / "model", "qwen3", config={"num_hidden_layers": 1})

The tokenizer has one token for each byte, whose id is the byte, then the three special tokens.
"""

import itertools
import json
import math
import random
import re
import struct
from pathlib import Path
from typing import NamedTuple

FAMILIES = ("llama", "qwen2", "qwen3", "gpt2")
MIXTURES = ("qwen3_moe", "mixtral", "granitemoe")
DENSE_FAMILIES = (*FAMILIES, "gemma3_text")
ALL_FAMILIES = (*DENSE_FAMILIES, *MIXTURES)  # that transformers has too
PIPELINE = "pipeline_moe"
END_OF_TEXT, TURN_START, TURN_END = 256, 257, 258
CALL_TOKEN = 259  # in the vocabulary, but not in the tokenizer
SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
VOCAB = 261  # As in real models, the last ids are padding that the tokenizer lacks.
CONTEXT = 600
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# No size is a multiple of 16, so that every kernel meets a remainder.
ROTARY = {
    "hidden_size": 60,
    "intermediate_size": 75,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-3,
    "rope_theta": 500.0,
}
EXPERTS = {**ROTARY, "intermediate_size": 21, "num_local_experts": 5, "num_experts_per_tok": 2}
CONFIGS = {
    "llama": {"architectures": ["LlamaForCausalLM"], **ROTARY, "tie_word_embeddings": True},
    "qwen2": {"architectures": ["Qwen2ForCausalLM"], **ROTARY, "tie_word_embeddings": False},
    "qwen3": {
        "architectures": ["Qwen3ForCausalLM"],
        **ROTARY,
        "head_dim": 18,
        "tie_word_embeddings": True,
    },
    "gpt2": {
        "architectures": ["GPT2LMHeadModel"],
        "n_embd": 45,
        "n_layer": 2,
        "n_head": 3,
        "n_positions": CONTEXT,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-3,
    },
    "qwen3_moe": {
        "architectures": ["Qwen3MoeForCausalLM"],
        **ROTARY,
        "head_dim": 18,
        "moe_intermediate_size": 21,
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "norm_topk_prob": True,
    },
    "mixtral": {"architectures": ["MixtralForCausalLM"], **EXPERTS},
    "granitemoe": {
        "architectures": ["GraniteMoeForCausalLM"],
        **EXPERTS,
        "embedding_multiplier": 1.5,
        "attention_multiplier": 0.4,
        "residual_multiplier": 0.8,
        "logits_scaling": 1.3,
        "tie_word_embeddings": True,
    },
    "gemma3_text": {
        "architectures": ["Gemma3ForCausalLM"],
        **ROTARY,
        "hidden_act": None,
        "head_dim": 18,
        "query_pre_attn_scalar": 11,
        "sliding_window": 21,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 40.0,
        "tie_word_embeddings": True,
    },
    PIPELINE: {
        **ROTARY,
        "num_hidden_layers": 3,
        "moe_intermediate_size": 21,
        "num_experts": 5,
        "num_experts_per_tok": 3,
        "dense_delay": 1,
        "expert_delay": 2,
    },
}
STORED_NAMES = {"f32": "F32", "f16": "F16", "bf16": "BF16", "i8": "I8"}
STRUCT_CODES = {"f32": "f", "f16": "e", "bf16": "H", "i8": "b"}
TORCH_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    values: list[float]  # row after row
    dtype: str = "f32"


def encode(tensor: Tensor) -> bytes:
    values = tensor.values
    if tensor.dtype == "bf16":
        words = struct.unpack(f"<{len(values)}I", struct.pack(f"<{len(values)}f", *values))
        values = [(word + 0x7FFF + (word >> 16 & 1)) >> 16 for word in words]
    return struct.pack(f"<{len(values)}{STRUCT_CODES[tensor.dtype]}", *values)


def decode(data: bytes, shape, dtype: str) -> Tensor:
    count = math.prod(shape)
    values = struct.unpack(f"<{count}{STRUCT_CODES[dtype]}", data)
    if dtype == "bf16":
        values = struct.unpack(f"<{count}f", struct.pack(f"<{count}I", *(v << 16 for v in values)))
    return Tensor(tuple(shape), list(values), dtype)


def write_safetensors(path, tensors: dict[str, Tensor]) -> None:
    header, body = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, tensor in tensors.items():
        start = len(body)
        body += encode(tensor)
        header[name] = {
            "dtype": STORED_NAMES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": [start, len(body)],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)


def read_header(data) -> dict[str, tuple[dict, slice]]:
    """Each tensor's entry in the header of a safetensors file, and where its bytes are."""
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: (entry, slice(*(start + offset for offset in entry["data_offsets"])))
        for name, entry in json.loads(bytes(data[8:start])).items()
        if name != "__metadata__"
    }


def read_safetensors(path) -> dict[str, Tensor]:
    data = Path(path).read_bytes()
    return {
        name: decode(data[span], entry["shape"], entry["dtype"].lower())
        for name, (entry, span) in read_header(data).items()
    }


def random_tensor(seed: str, shape, spread: float, mean: float = 0, dtype="f32") -> Tensor:
    """Uniform values with this standard deviation. Python keeps random() the same for ever."""
    draw, width = random.Random(seed).random, spread * math.sqrt(12)
    values = [mean + (draw() - 0.5) * width for _ in range(math.prod(shape))]
    return Tensor(tuple(shape), values, dtype)


def model_config(family: str, config: dict | None = None) -> dict:
    """The family's config.json with `config` laid over it. A value of None removes a key."""
    tokens = {"vocab_size": VOCAB, "bos_token_id": END_OF_TEXT, "eos_token_id": TURN_END}
    merged = {"model_type": family, **CONFIGS[family], **tokens, **(config or {})}
    return {key: value for key, value in merged.items() if value is not None}


def expert_count(config: dict) -> int:
    return config.get("num_experts", config.get("num_local_experts", 0))


def block_count(config: dict) -> int:
    """How many layers have weights of their own."""
    return config.get("num_blocks", config["num_hidden_layers"])


def sparse_layers(config: dict) -> list[int]:
    layers = range(block_count(config) if expert_count(config) else 0)
    step, dense = config.get("decoder_sparse_step", 1), config.get("mlp_only_layers", [])
    return [i for i in layers if (i + 1) % step == 0 and i not in dense]


def projections(config: dict) -> dict[str, tuple[int, int]]:
    """The outputs and inputs of each projection but experts, by the name of its module."""
    if config["model_type"] == "gpt2":
        scope, layers, hidden = "transformer.h", config["n_layer"], config["n_embd"]
        ffn = config.get("n_inner", 4 * hidden)
        sizes = {
            "attn.c_attn": (3 * hidden, hidden),
            "attn.c_proj": (hidden, hidden),
            "mlp.c_fc": (ffn, hidden),
            "mlp.c_proj": (hidden, ffn),
        }
    else:
        scope, layers, hidden = "model.layers", block_count(config), config["hidden_size"]
        heads, ffn = config["num_attention_heads"], config["intermediate_size"]
        head_dim = config.get("head_dim", hidden // heads)
        keys = config.get("num_key_value_heads", heads) * head_dim
        sizes = {
            "self_attn.q_proj": (heads * head_dim, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, heads * head_dim),
            "mlp.gate_proj": (ffn, hidden),
            "mlp.up_proj": (ffn, hidden),
            "mlp.down_proj": (hidden, ffn),
        }
    only_experts = [] if config["model_type"] == PIPELINE else sparse_layers(config)
    return {
        f"{scope}.{i}.{name}": size
        for i in range(layers)
        for name, size in sizes.items()
        if not (i in only_experts and name.startswith("mlp."))
    }


def has_bias(config: dict, module: str) -> bool:
    if config["model_type"] == "qwen2":
        return module.endswith(("q_proj", "k_proj", "v_proj"))
    key = "mlp_bias" if ".mlp." in module else "attention_bias"
    return config["model_type"] == "gpt2" or config.get(key, False)


def norms(config: dict) -> dict[str, int]:
    if config["model_type"] == "gpt2":
        names = [f"h.{i}.ln_{n}" for i in range(config["n_layer"]) for n in (1, 2)] + ["ln_f"]
        return {f"transformer.{name}": config["n_embd"] for name in names}
    sizes = dict.fromkeys(["input_layernorm", "post_attention_layernorm"], config["hidden_size"])
    if config["model_type"] == "gemma3_text":
        sizes |= {
            f"{side}_feedforward_layernorm": config["hidden_size"] for side in ("pre", "post")
        }
    if config["model_type"] in ("qwen3", "qwen3_moe", "gemma3_text"):
        sizes |= dict.fromkeys(["self_attn.q_norm", "self_attn.k_norm"], config["head_dim"])
    if config["model_type"] == PIPELINE:
        sizes["pre_experts_layernorm"] = config["hidden_size"]
    layers = range(block_count(config))
    inner = {f"model.layers.{i}.{name}": size for i in layers for name, size in sizes.items()}
    return {**inner, "model.norm": config["hidden_size"]}


def mixture_tensors(config: dict, seed: str, dtype: str, stacked: bool) -> dict[str, Tensor]:
    """One layer's, as the family was published, or `stacked` as transformers 5 holds them."""
    family, hidden, count = config["model_type"], config["hidden_size"], expert_count(config)
    ffn = config.get("moe_intermediate_size", config["intermediate_size"])

    def matrix(name, rows, cols):
        return random_tensor(f"{seed} {name}", (rows, cols), 1.2 / math.sqrt(cols), dtype=dtype)

    shapes = {"gate_proj": (ffn, hidden), "up_proj": (ffn, hidden), "down_proj": (hidden, ffn)}
    experts = [{p: matrix(f"{i} {p}", *shape) for p, shape in shapes.items()} for i in range(count)]
    router = matrix("router", count, hidden)

    def stack(*parts):
        rows, cols = shapes[parts[0]]
        values = [value for expert in experts for part in parts for value in expert[part].values]
        return Tensor((count, len(parts) * rows, cols), values, dtype)

    if stacked or family == "granitemoe":
        if not stacked:
            scope, names = (
                "block_sparse_moe",
                "router.layer.weight input_linear.weight output_linear.weight",
            )
        elif family == "granitemoe":
            scope, names = (
                "block_sparse_moe",
                "router.weight experts.gate_up_proj experts.down_proj",
            )
        else:
            scope, names = "mlp", "gate.weight experts.gate_up_proj experts.down_proj"
        tensors = router, stack("gate_proj", "up_proj"), stack("down_proj")
        return {f"{scope}.{name}": t for name, t in zip(names.split(), tensors, strict=True)}
    scope, parts = (
        ("block_sparse_moe", ("w1", "w3", "w2")) if family == "mixtral" else ("mlp", shapes)
    )
    return {f"{scope}.gate.weight": router} | {
        f"{scope}.experts.{i}.{part}.weight": tensor
        for i, expert in enumerate(experts)
        for part, tensor in zip(parts, expert.values(), strict=True)
    }


def model_tensors(
    config: dict, seed: int = 0, dtype: str = "f32", stacked=False
) -> dict[str, Tensor]:
    """Weights under which activations, attention scores and logits all spread by 1 or 2."""
    tensors, gpt2 = {}, config["model_type"] == "gpt2"
    hidden = config["n_embd" if gpt2 else "hidden_size"]

    def add(name, shape, spread, mean=0):
        tensors[name] = random_tensor(f"{seed} {name}", shape, spread, mean, dtype)

    table = (config["vocab_size"], hidden), 2 / math.sqrt(hidden)
    add("transformer.wte.weight" if gpt2 else "model.embed_tokens.weight", *table)
    if gpt2:
        add("transformer.wpe.weight", (config["n_positions"], hidden), 0.2)
    if not config.get("tie_word_embeddings", gpt2):
        add("lm_head.weight", *table)
    for module, (outputs, inputs) in projections(config).items():
        shape = (inputs, outputs) if gpt2 else (outputs, inputs)
        add(f"{module}.weight", shape, 1.2 / math.sqrt(inputs))
        if has_bias(config, module):
            add(f"{module}.bias", (outputs,), 0.3)
    for layer in sparse_layers(config):
        mixture = mixture_tensors(config, f"{seed} {layer}", dtype, stacked)
        tensors |= {f"model.layers.{layer}.{name}": tensor for name, tensor in mixture.items()}
    for module, size in norms(config).items():
        # Gemma adds 1. Its blocks must outweigh its scaled embedding, or it would repeat one token.
        gemma_mean = 3 if ".post_" in module else 0
        add(
            f"{module}.weight",
            (size,),
            0.2,
            gemma_mean if config["model_type"] == "gemma3_text" else 1,
        )
        if gpt2:
            add(f"{module}.bias", (size,), 0.2)
    return tensors


def write_json(path: Path, value) -> None:
    path.write_text(json.dumps(value, indent=1))


def write_tokenizer(folder: Path) -> None:
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    spare = itertools.count(0x100)
    vocab = {chr(byte if byte in printable else next(spare)): byte for byte in range(256)}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": id_, "content": content, "special": True, **flags}
            for id_, content in enumerate(SPECIAL_TOKENS, END_OF_TEXT)
        ],
        "normalizer": None,
        "pre_tokenizer": {**level, "use_regex": True},
        "post_processor": None,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    write_json(folder / "tokenizer.json", definition)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    write_json(folder / "tokenizer_config.json", {**settings, "chat_template": TEMPLATE})


def encode_text(text: str) -> list[int]:
    """What that tokenizer makes of a text."""
    parts = re.split("(" + "|".join(map(re.escape, SPECIAL_TOKENS)) + ")", text)
    ids = {token: [id_] for id_, token in enumerate(SPECIAL_TOKENS, END_OF_TEXT)}
    return [id_ for part in parts for id_ in ids.get(part, part.encode())]


def write_shards(folder: Path, tensors: dict[str, Tensor], shards: int) -> None:
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = dict(zip(tensors, itertools.cycle(files)))
    for file in files:
        write_safetensors(folder / file, {n: t for n, t in tensors.items() if places[n] == file})
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})


def write_model(
    folder, family="llama", *, config=None, seed=0, dtype="f32", shards=1, stacked=False
) -> Path:
    """Writes a whole model folder and returns it. `config` is as for model_config."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = model_config(family, {"torch_dtype": TORCH_NAMES[dtype], **(config or {})})
    write_json(folder / "config.json", config)
    write_tokenizer(folder)
    tensors = model_tensors(config, seed, dtype, stacked)
    if shards > 1:
        write_shards(folder, tensors, shards)
    else:
        write_safetensors(folder / "model.safetensors", tensors)
    return folder


def make_talker(model: Path, favoured: list[int], call: str) -> Path:
    """Makes an untied model say the `favoured` tokens at random. CALL_TOKEN is the text `call`."""
    tensors = read_safetensors(model / "model.safetensors")
    embedding, head = tensors["model.embed_tokens.weight"], tensors["lm_head.weight"]
    count, width = head.shape
    embedding.values[::width] = [100] * count
    head.values[:] = [0] * (count * width)
    for token in favoured:
        head.values[token * width] = 10
    write_safetensors(model / "model.safetensors", tensors)
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    added.append({**added[0], "id": CALL_TOKEN, "content": call, "special": False})
    write_json(model / "tokenizer.json", tokenizer)
    return model


def write_adapter(folder, model, *, rank=5, alpha=7, targets=None, seed=0, options=None) -> Path:
    """Writes a PEFT adapter for the folder `model`, with neither A nor B zero.

    `targets` are ends of module names, by default all. `options` go into adapter_config.json.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = json.loads((Path(model) / "config.json").read_text())
    modules, tensors = projections(config), {}
    targets = targets or sorted({module.rpartition(".")[2] for module in modules})
    for module, (outputs, inputs) in modules.items():
        if any(f".{module}".endswith(f".{target}") for target in targets):
            halves = ("A", (rank, inputs), 1 / math.sqrt(inputs)), ("B", (outputs, rank), 0.1)
            for half, shape, spread in halves:
                name = f"base_model.model.{module}.lora_{half}.weight"
                tensors[name] = random_tensor(f"{seed} {name}", shape, spread)
    write_safetensors(folder / "adapter_model.safetensors", tensors)
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": rank,
        "lora_alpha": alpha,
        "target_modules": targets,
        "fan_in_fan_out": config["model_type"] == "gpt2",
    }
    write_json(folder / "adapter_config.json", {**settings, **(options or {})})
    return folder
