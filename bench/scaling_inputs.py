"""The inputs of scaling.py. Each function writes one of a given size to the current folder."""

import gzip
import itertools
import json
import math
import shutil
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from programs import ROOT, Command

LETTERS = "abcdefghijklmnopqrstuvwxyz"
PROSE = "The mill's 12 wheels turned, and café owners said 世界!\n"
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
NETWORK = ROOT / "examples" / "go-9x9.safetensors"


class Job(NamedTuple):
    command: Command
    stdin: str = ""
    status: int = 0
    shows: str = ""  # in its output


def write(name: str, content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    Path(name).write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    return name


def spellings(count: int) -> list[str]:
    """Each longer one is an earlier one and a letter."""
    every = ("".join(w) for n in range(1, 9) for w in itertools.product(LETTERS, repeat=n))
    return list(itertools.islice(every, count))


def tokenize(request: Any, tokens: int = 1000, added: int = 0, template: str = TEMPLATE) -> Job:
    tokenizer = json.loads((ROOT / "examples" / "blank" / "tokenizer.json").read_text())
    merged = spellings(tokens)[len(LETTERS) :]
    tokenizer["model"]["vocab"].update({word: 259 + i for i, word in enumerate(merged)})
    tokenizer["model"]["merges"] = [[word[:-1], word[-1]] for word in merged]
    tokenizer["added_tokens"] += [{"content": f"<unused{i}>"} for i in range(added)]
    write("tokenizer.json", json.dumps(tokenizer))
    config = {"tokenizer_class": "Qwen2Tokenizer", "chat_template": template}
    write("tokenizer_config.json", json.dumps(config))
    return Job(["headrace", "tokenize", "."], json.dumps(request))


def text_of(piece: str) -> Callable[[int], Job]:
    return lambda size: tokenize({"text": piece * (size // len(piece.encode()))})


def chat(count: int, template: str = TEMPLATE) -> Job:
    return tokenize({"messages": [{"role": "user", "content": PROSE}] * count}, template=template)


def variables(count: int) -> Job:
    return chat(1, "".join(f"{{% set v{i} = {i} %}}{{{{ v{i // 2} }}}}" for i in range(count)))


def safetensors(experts: int) -> Job:
    layers, width = 16, 32
    config = {"model_type": "qwen3_moe", "vocab_size": 259, "num_hidden_layers": layers}
    config |= {"hidden_size": width, "head_dim": width, "moe_intermediate_size": width}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1, "tie_word_embeddings": True}
    write("config.json", json.dumps(config | {"num_experts": experts // layers}))
    shutil.copy(ROOT / "examples" / "blank" / "tokenizer.json", ".")
    norms = ["input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm"]
    layer = {name: [width] for name in norms} | {"mlp.gate": [experts // layers, width]}
    layer |= {f"self_attn.{name}_proj": [width, width] for name in "qkvo"}
    for expert, name in itertools.product(range(experts // layers), ("gate", "up", "down")):
        layer[f"mlp.experts.{expert}.{name}_proj"] = [width, width]
    shapes = {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}
    header, end = {}, 0
    for name, shape in (shapes | {"embed_tokens": [259, width], "norm": [width]}).items():
        place = [end, end := end + 2 * math.prod(shape)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": place}
    write("model.safetensors", counted(json.dumps(header)) + bytes(end))
    return Job(["headrace", "score", "."])


def tiles(experts: int) -> Job:
    safetensors(experts)
    subprocess.run(["headrace", "convert", ".", "-o", "a.tiles"], check=True, capture_output=True)
    return Job(["headrace", "score", "a.tiles"])


def counted(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf(count: int) -> Job:
    values = {
        "model": struct.pack("<I", 8) + counted("llama"),
        "tokens": struct.pack("<IIQ", 9, 8, count) + b"".join(map(counted, spellings(count))),
        "scores": struct.pack(f"<IIQ{count}f", 9, 6, count, *range(0, -count, -1)),
        "token_type": struct.pack(f"<IIQ{count}i", 9, 5, count, *[1] * count),
    }
    pairs = b"".join(counted(f"tokenizer.ggml.{key}") + value for key, value in values.items())
    file = write("a.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, len(values)) + pairs)
    return Job(["headrace", "tokenize", file], '{"text": "a"}')


def config(keys: int) -> Job:
    lines = "".join(f"  key{i}: [*a, {i}]\n" for i in range(keys))
    text = f"model: a/b\nenv: {{name: calculator}}\ntemplate_args:\n  a: &a {{b: c}}\n{lines}"
    return Job(["headrace", "config", write("a.yaml", text)])


def rows(name: str, text: str) -> Job:
    data = [f"data={write(name, text)}", "task=sft", "model=a/b"]
    return Job(["data_rows", "print", "train", 0, 0, 1, *data])


def columns(count: int) -> Job:
    return rows("a.csv", f"{','.join(spellings(count))}\n" + f"{','.join('1' * count)}\n" * 10)


def reply(count: int) -> Job:
    write("reply", json.dumps({"id": 0, "messages": [{"role": "user", "content": PROSE}] * count}))
    calls = '{"call": "reset", "id": 0, "seed": 0}\n{"call": "poll", "wait": 60}\n'
    script = "read -r _; cat reply; echo; read -r _"
    return Job(["env_driver", ".", 60, "sh", "-c", script], calls, shows="wheels")


def target(name: str, content: str | bytes) -> Job:
    """For what no command reads from a file."""
    return Job(["fuzz_targets", name, write("input", content)])


def guarded(count: int) -> Job:
    tokenize(None)
    files = [Path(name).read_text() for name in ("tokenizer.json", "tokenizer_config.json")]
    return target("tokenizer", "\n%%\n".join([*files, "<|im_end|><|im_    " * count]))


def request(count: int) -> Job:
    call = {"id": "1", "type": "function", "function": {"name": "a", "arguments": '{"a": 1}'}}
    message = {"role": "assistant", "content": PROSE, "tool_calls": [call]}
    return target("api", json.dumps({"messages": [message] * count}))


def field(tag: int, data: bytes) -> bytes:
    size = len(data)
    return bytes([tag, *(size >> shift & 127 | 128 for shift in (0, 7, 14)), size >> 21]) + data


def group(tokens: int) -> Job:
    each = tokens // 8
    arrays = {0x12: b"\x05" * each, 0x1A: b"\1" * each, 0x22: bytes(4 * each), 0x2A: bytes(each)}
    episode = b"".join(field(tag, data) for tag, data in arrays.items())
    return target("records", b"e" + field(0x1A, episode) * 8 + b"\x78\x01")


def positions(text: str | bytes, status: int = 0) -> Job:
    return Job(["headrace", "go", "positions", write("a.sgf", text)], status=status)


def game(moves: int) -> str:
    points = (f"{LETTERS[i % 19]}{LETTERS[i // 19 * 2]}" for i in range(moves))
    return "(;RE[B+R]" + "".join(f";{'BW'[i % 2]}[{p}]" for i, p in enumerate(points)) + ")"


def examples(games: int) -> Job:
    command = ["headrace", "go", "positions", write("a.sgf", game(100) * games), "-o", "a.pb"]
    subprocess.run(command, check=True, capture_output=True)
    return Job(["headrace", "go", "positions", "a.pb"])


def gtp(commands: str) -> Job:
    return Job(["headrace", "go", "gtp", NETWORK, "--threads=1"], commands)


def leela(blocks: int) -> Job:
    wide, points = 64, 361
    counts = [18 * 9 * wide, wide, wide, wide] + [9 * wide * wide, wide, wide, wide] * 2 * blocks
    counts += [2 * wide, 2, 2, 2, 2 * points * (points + 1), points + 1]
    counts += [wide, 1, 1, 1, 256 * points, 256, 256, 1]
    file = write("a.gz", "1\n" + "".join("0.0123 " * count + "\n" for count in counts))
    return Job(["headrace", "go", "gtp", file, "--threads=1"])


ROW = json.dumps({"prompt": PROSE, "completion": PROSE})
CALL = '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'
ANSWERS = '\n%%\n{"answer": [1, "a", [1]]}'

# A name, the size at 1x, and the function.
CASES: list[tuple[str, int, Callable[[int], Job]]] = [
    ("safetensors, {} experts", 1024, safetensors),
    ("Tile file, {} experts", 1024, tiles),
    ("GGUF, {} tokens", 32_000, gguf),
    ("Tokenizer, {} tokens", 50_000, lambda n: tokenize({"text": "a"}, tokens=n)),
    ("Tokenizer, {} added tokens", 6000, lambda n: tokenize({"text": "<unused" * n}, added=n)),
    ("Text, {} bytes of prose", 200_000, text_of(PROSE)),
    ("Text, one word of {} bytes", 200_000, text_of("ab")),
    ("Text, {} spaces", 200_000, text_of(" ")),
    ("Text, {} bytes of accents", 200_000, text_of("\u0301\u0323")),
    ("Template, {} messages", 2000, chat),
    ("Message that spells {} special tokens", 2000, guarded),
    ("Template, {} variables", 200, variables),
    ("Tool calls, {}", 2000, lambda n: target("toolcall", CALL * n)),
    ("Tool calls, {} left open", 20_000, lambda n: target("toolcall", '<tool_call>{"a' * n)),
    ("Config, {} keys with aliases", 2000, config),
    ("JSON Lines, {} rows", 50_000, lambda n: rows("a.jsonl", f"{ROW}\n" * n)),
    (
        "JSON array, gzipped, {} rows",
        50_000,
        lambda n: rows("a.json.gz", f"[{ROW}{f',{ROW}' * n}]"),
    ),
    ("CSV, a cell of {} lines", 50_000, lambda n: rows("a.csv", f'a,b\n1,"{PROSE * n}"\n')),
    ("CSV, {} columns", 5000, columns),
    ("Environment's reply, {} messages", 5000, reply),
    ("Answer, {} open brackets", 20_000, lambda n: target("replies", r"\boxed{[" * n + ANSWERS)),
    ("API request, {} messages", 1000, request),
    ("Group's record, {} tokens", 200_000, group),
    ("Training examples, {} games", 5, examples),
    ("SGF, {} games", 200, lambda n: positions(game(150) * n)),
    (
        "SGF, {} nested variations",
        50_000,
        lambda n: positions(game(9)[:-1] + "(;" * n + ")" * (n + 1)),
    ),
    ("SGF, {} games cut short", 20_000, lambda n: positions(game(9) + "(;GM[" * n)),
    ("GTP, {} moves played and undone", 500, lambda n: gtp("play b pass\n" * n + "undo\n" * n)),
    ("Leela Zero, {} blocks", 4, leela),
]
