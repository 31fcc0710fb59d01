"""Tokenizers in GGUF files against llama.cpp.

$HEADRACE_LLAMA_CPP names a program that runs the tool of llama.cpp named by its first argument.
"""

import json
import os
import random
import re
import struct
import subprocess
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from text.text_cases import ADD_SPECIAL, MARK, ask

from text import text_cases as cases

LLAMA_CPP = os.environ.get("HEADRACE_LLAMA_CPP")
FAMILIES = cases.families()
SOURCE = "".join(p.read_text() for p in sorted(Path(__file__).parents[2].glob("src/text/*.c")))
pytestmark = pytest.mark.skipif(not LLAMA_CPP, reason="HEADRACE_LLAMA_CPP is not set")


def packed(value, in_array=False):
    """The GGUF type and the bytes of a value."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        items = [packed(item, True) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(b for _, b in items)
    formats = {bool: (7, "?"), float: (6, "<f"), int: (5, "<i") if in_array else (4, "<I")}
    kind, layout = formats[type(value)]
    return kind, struct.pack(layout, value)


def write_gguf(path, metadata):
    entries = {"general.architecture": "llama", **metadata}
    data = b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries))
    for key, value in entries.items():
        kind, body = packed(value)
        data += packed(key)[1] + struct.pack("<I", kind) + body
    path.write_bytes(data + bytes(-len(data) % 32))


def llama_tokens(path, text):
    command = [LLAMA_CPP, "llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return json.loads(done.stdout)


def texts(metadata):
    """Random text, less what docs/text.md says that llama.cpp reads differently."""
    tokens, types = (metadata[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type"))
    ordinary = {token for token, type_ in zip(tokens, types, strict=True) if type_ == 1}
    avoided = {"'ſ", "\x04"} | (ordinary & {"</s>", "<|endoftext|>", "<|im_end|>"})
    mixed = random.Random(7).choices([p for p in cases.PIECES if p not in avoided], k=20000)
    source = re.sub("|".join(map(re.escape, avoided)), "?", SOURCE)
    return [unicodedata.normalize("NFC", "".join(mixed)), source, " a" + " " * 100]


def compare(tmp_path, metadata, *openings):
    path = tmp_path / "tokenizer.gguf"
    write_gguf(path, metadata)
    for text in texts(metadata):
        wanted = llama_tokens(path, text)
        for opening in openings:
            ours = ask({"open": opening}, {"text": text, "flags": ADD_SPECIAL})[1]["tokens"]
            differing = [i for i, (a, b) in enumerate(zip(ours, wanted, strict=False)) if a != b]
            at = max(differing[0] - 3, 0) if differing else -8
            spelt = [
                [metadata["tokenizer.ggml.tokens"][i] for i in ids[at:][:8]]
                for ids in (ours, wanted)
            ]
            assert not differing and len(ours) == len(wanted), spelt


def export(folder):
    size = ask({"open": folder})[0]["size"]
    return ask({"open": folder}, {"gguf": size + 3})[1]


@pytest.mark.parametrize(
    "family",
    "gpt2 smol granite3 granite4 llama3 qwen3 mixtral llama2_no_prefix gemma3".split(),
)
def test_built_tokenizers(family, tmp_path):
    folder = cases.write_folder(tmp_path, FAMILIES[family])
    metadata = export(folder)
    compare(tmp_path, metadata, folder, metadata)


@pytest.mark.parametrize(
    "model",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "openai-community/gpt2",
    ],
)
def test_real_tokenizers(model, tmp_path):
    folder = snapshot_download(model, allow_patterns=["config.json", "tokenizer*", "special_*"])
    metadata = export(folder)
    compare(tmp_path, metadata, folder, metadata)


@pytest.mark.parametrize(
    "pre",
    "smollm refact starcoder llama3 llama-v3 smaug-bpe deepseek-r1-qwen".split(),
)
def test_other_names_of_patterns(pre, tmp_path):
    metadata = export(cases.write_folder(tmp_path, FAMILIES["llama3"]))
    metadata["tokenizer.ggml.pre"] = pre
    del metadata["tokenizer.ggml.add_bos_token"]
    compare(tmp_path, metadata, metadata)


@pytest.mark.parametrize("gemma", [False, True])
def test_pieces_as_llama_cpp_converts_them(gemma, tmp_path):
    """Llama 2's runs of spaces share the lowest score. Gemma's are added tokens of real spaces."""
    learnt = [piece for piece in cases.train_pieces() if MARK * 2 not in piece]
    learnt = [piece for piece in learnt if piece not in ("<s>", "</s>")]
    runs = [(" " if gemma else MARK) * count for count in range(2, 17)]
    rows = [
        *[("<unk>", 0.0, 2), ("<s>", 0.0, 3), ("</s>", 0.0, 3)],
        *((f"<0x{byte:02X}>", 0.0, 6) for byte in range(256)),
        *((piece, -float(rank), 1) for rank, piece in enumerate(learnt)),
        *((run, -1e9, 4 if gemma else 1) for run in runs),
    ]
    keys = dict(
        zip(["tokens", "scores", "token_type"], map(list, zip(*rows, strict=True)), strict=True)
    )
    keys |= {"model": "llama", **({"add_space_prefix": False} if gemma else {})}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    compare(tmp_path, metadata, metadata)
