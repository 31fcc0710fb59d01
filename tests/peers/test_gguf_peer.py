"""GGUF files against llama.cpp and the gguf package.

$HEADRACE_LLAMA_CPP names a program that runs the tool of llama.cpp named by its first argument.
"""

import argparse
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import gguf
import numpy as np
import pytest
from lm.test_gguf import CHECKSUMS
from support import gguf_files, tiny_models
from support.gguf_files import CASES

BENCH = Path(__file__).parents[2] / "bench"
LLAMA_CPP = os.environ.get("HEADRACE_LLAMA_CPP")
needs_llama_cpp = pytest.mark.skipif(not LLAMA_CPP, reason="HEADRACE_LLAMA_CPP is not set")
BRIEF = {"learn.steps": 1, "learn.batch": 1, "learn.lr": 0.05}
CHUNK, CHUNKS = 96, 3
EXACT = 3e-3  # llama.cpp looks GELU up in a table of f16
TEXT = "The race brings 40 litres a second to the wheel, and the stones turn. " * 5
WIDE = {
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_hidden_layers": 1,
}


def llama(*words):
    command = [LLAMA_CPP, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]


def their_scores(file):
    """The log-probabilities of the tokens in the second half of each chunk of the text."""
    text, saved = file.with_suffix(".txt"), file.with_suffix(".logits")
    text.write_text(TEXT)
    flags = ["-fa", "off", "-ctk", "f32", "-ctv", "f32", "-t", 1, "--save-all-logits", saved]
    llama("llama-perplexity", "-m", file, "-f", text, "-c", CHUNK, "--chunks", CHUNKS, *flags)
    tokens = np.fromfile(saved, "<i4", CHUNKS * CHUNK, offset=20).reshape(CHUNKS, CHUNK)
    assert bytes(tokens.ravel().tolist()) == TEXT.encode()[: tokens.size]
    # A position has a step, a floor, and for each token its steps above the floor.
    width = tiny_models.VOCAB + tiny_models.VOCAB % 2
    layout = [("step", "<f4"), ("floor", "<f4"), ("steps", "<u2", width)]
    rows = np.fromfile(saved, layout, offset=20 + tokens.nbytes)
    scored = tokens[:, CHUNK // 2 + 1 :].ravel()
    return rows["floor"] + rows["step"] * rows["steps"][np.arange(len(rows)), scored]


def our_scores(headrace, *model):
    chunks = [list(TEXT.encode()[i * CHUNK : (i + 1) * CHUNK]) for i in range(CHUNKS)]
    lines = "".join(json.dumps({"tokens": chunk}) + "\n" for chunk in chunks)
    scores = headrace("score", *model, stdin=lines).stdout.splitlines()
    return np.concatenate([json.loads(line)["logprobs"][CHUNK // 2 :] for line in scores])


def distance(scores, others):
    """Not the largest, as llama.cpp saves the least likely tokens at its floor."""
    return np.quantile(np.abs(scores - others), 0.9)


def export(run, name, *flags):
    run.export(name, *flags)
    return run.home / name


@pytest.mark.parametrize("kind", CHECKSUMS)
def test_recorded_checksums(kind):
    blocks = np.frombuffer(gguf_files.random_blocks(kind, (20, 512)).data, np.uint8)
    values = gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind])
    assert zlib.crc32(values.tobytes()) == CHECKSUMS[kind]


@needs_llama_cpp
@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_computes_what_was_trained(toy, headrace, case):
    family, config = CASES[case]
    mixture = family in tiny_models.MIXTURES
    targets = ["all-linear", *(("experts", "router") if mixture else ())]
    run = toy(BRIEF | {"learn.lora_targets": targets}, family=family, config=config)
    run.train()
    if mixture:
        expected = our_scores(headrace, export(run, "merged", "--merge", "--dtype=f32"))
    else:
        expected = our_scores(headrace, run.model, "--adapter", export(run, "adapter"))
    assert distance(expected, our_scores(headrace, run.model)) > 0.3
    assert distance(their_scores(export(run, "m.gguf", "--dtype=f32")), expected) < EXACT
    assert distance(their_scores(export(run, "m.gguf")), expected) < 0.02


@needs_llama_cpp
def test_llama_cpp_computes_what_we_import(toy, headrace):
    run = toy(BRIEF)
    run.train()
    exported = gguf_files.read_gguf(export(run, "m.gguf"))[0]
    tokenizer = {key: value for key, value in exported.items() if key.startswith("tokenizer.")}
    for case, (family, changes) in CASES.items():
        config = tiny_models.model_config(family, changes)
        weights = tiny_models.model_tensors(config, stacked=True)
        metadata, tensors = gguf_files.convert(config, weights)
        file = gguf_files.write_gguf(run.home / f"{case}.gguf", metadata | tokenizer, tensors)
        assert distance(our_scores(headrace, file), their_scores(file)) < EXACT, case


@needs_llama_cpp
def test_every_type_of_llama_quantize(toy, headrace, tool):
    run = toy(BRIEF, config=WIDE)
    run.train()
    source, file, values = export(run, "f32.gguf", "--dtype=f32"), run.home / "q", run.home / "out"
    for kind in gguf_files.TYPES:
        llama("llama-quantize", "--pure", source, file, kind, 1)
        tensors = sorted(gguf.GGUFReader(file).tensors, key=lambda tensor: tensor.name)
        assert kind in {tensor.tensor_type.name for tensor in tensors}
        expected = np.concatenate([gguf.dequantize(t.data, t.tensor_type).ravel() for t in tensors])
        tool("gguf_values", file, values)
        assert np.array_equal(np.fromfile(values, np.float32), expected), kind
        assert distance(our_scores(headrace, file), their_scores(file)) < 0.15, kind
        if kind in ("F16", "BF16", "Q8_0"):
            ours = export(run, "own.gguf", f"--dtype={kind.lower().removesuffix('_0')}")
            assert gguf_files.read_gguf(ours)[1] == gguf_files.read_gguf(file)[1]
    llama("llama-quantize", "--pure", source, file, "IQ4_NL", 1)
    assert "IQ4_NL is not supported" in headrace("score", file, status=2).stderr
    llama("llama-gguf-split", "--split-max-tensors", 5, source, run.home / "part")
    for part in sorted(run.home.glob("part-*"))[:2]:
        assert "split files are not supported" in headrace("score", part, status=2).stderr


@needs_llama_cpp
def test_llama_server_renders_as_the_run_did(toy, headrace, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    from export_gguf import ask, llama_server

    template = tmp_path / "own.jinja"
    opening = "{{ note.inner.text }}{% if not enable_thinking %} Be brief.{% endif %}"
    template.write_text(opening + tiny_models.TEMPLATE)
    arguments = {"enable_thinking": False, "note": {"none": None, "inner": {"text": 'a "b" \\ é'}}}
    settings = {"chat_template": str(template), "template_args": arguments, "learn.bucket": 1024}
    run = toy(BRIEF | settings | {"rollout.max_length": 200})
    run.train()
    file, chat = export(run, "m.gguf"), {"messages": [{"role": "user", "content": "Hi"}]}
    with llama_server(argparse.Namespace(llama_cpp=LLAMA_CPP, threads=1), file) as url:
        prompt = ask(f"{url}/apply-template", chat)["prompt"]
    assert prompt == 'a "b" \\ é Be brief.<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n'


@needs_llama_cpp
def test_llama_cpp_keeps_the_held_out_success_that_training_won(toy, headrace, build):
    rows = [{"prompt": f"{a}{b}0"} for a in "mill race" for b in "wheel"]
    settings = {"learn.steps": 60, "learn.max_staleness": 0, "rollout.max_tokens": 1}
    settings |= {"rollout.group_size": 16, "eval.episodes": 8, "eval.data": "held.jsonl"}
    run = toy(settings, env={"reward": "toy", "turns": 1}, rows=rows)
    run.write_rows("held.jsonl", [{"prompt": f"{a}{b}0"} for a in "dust" for b in "on"])
    run.train()
    programs = ["--headrace", *headrace.args, "--held-out", build / "tests" / "held_out"]
    flags = ["--episodes=8", "--threads=1", "--json"]
    done = headrace.func(sys.executable, BENCH / "export_gguf.py", run.folder, *programs, *flags)
    untrained, trained, f16, q8 = (row["solved"] for row in json.loads(done.stdout))
    assert trained >= untrained + 4 and f16 == trained and abs(q8 - trained) <= 1
