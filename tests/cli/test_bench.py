"""`headrace bench`. It fails unless the engine computed one row for each token that it counted."""

import json
import math
import random

import pytest
from support.tiny_models import (
    CONTEXT,
    FAMILIES,
    VOCAB,
    read_safetensors,
    write_adapter,
    write_model,
    write_safetensors,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def bench(headrace):
    def run(folder, **options):
        flags = [f"--{name}={value}" for name, value in {"threads": 2, **options}.items()]
        result = json.loads(headrace("bench", folder, *flags, "--json").stdout)
        assert result["prefill_tps"] > 0 and result["decode_tps"] > 0
        assert all(result[name] == options[name] for name in options.keys() - {"adapter"})
        return result

    return run


def scale_tensor(folder, name, factor):
    tensors = read_safetensors(folder / "model.safetensors")
    tensors[name].values[:] = [value * factor for value in tensors[name].values]
    write_safetensors(folder / "model.safetensors", tensors)


def test_defaults_and_text(headrace, model):
    lines = headrace("bench", model).stdout.splitlines()
    assert lines[0].startswith("prefill") and lines[0].endswith("tokens/s (128 tokens)")
    assert lines[1].startswith("decode") and lines[1].endswith("tokens/s (1 x 32 tokens)")


@pytest.mark.parametrize("family", FAMILIES)
def test_needs_no_tokenizer(bench, tmp_path, family):
    write_model(tmp_path, family)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    bench(tmp_path, prompt=9, generate=5, parallel=3, quant="q8")


def test_with_an_adapter(bench, model, tmp_path):
    bench(model, prompt=9, generate=5, parallel=3, adapter=write_adapter(tmp_path, model))


def test_streams_that_sample_alike_are_each_computed(bench, tmp_path):
    write_model(tmp_path)
    scale_tensor(tmp_path, "model.norm.weight", 1000)  # so that sampling is all but greedy
    bench(tmp_path, prompt=4, generate=8, parallel=16)


def test_stop_tokens_end_no_stream(bench, tmp_path):
    write_model(tmp_path, config={"vocab_size": 4, "eos_token_id": [0, 1, 2, 3], "bos_token_id": 0})
    bench(tmp_path, prompt=4, generate=8, parallel=4)


def sizes():
    draw = random.Random(1).randint
    edges = [(1, 1, 1), (32, 32, 2), (33, 33, 2), (CONTEXT - 3, 2, 2), (5, 3, VOCAB)]
    return edges + [(draw(1, 300), draw(1, 70), draw(1, 12)) for _ in range(8)]


@pytest.mark.parametrize(("prompt", "generate", "parallel"), sizes())
def test_sizes_around_pages_steps_and_limits(bench, model, prompt, generate, parallel):
    bench(model, prompt=prompt, generate=generate, parallel=parallel)


@pytest.mark.parametrize("tied", [True, False])
def test_bytes_are_the_weights_that_a_token_passes_through(bench, tmp_path, tied):
    sizes = {"hidden_size": 96, "intermediate_size": 64, "vocab_size": 64, "num_hidden_layers": 1}
    write_model(tmp_path, config={**sizes, "tie_word_embeddings": tied})
    matrices = 2 * 96 * 96 + 2 * 32 * 96 + 3 * 64 * 96 + 64 * 96
    norms = 3 * 96 * 4
    for quant, size, cached_size in ("f32", 4, 4), ("bf16", 2, 4), ("q8", 34 / 32, 2):
        result = bench(tmp_path, prompt=2, generate=2, parallel=2, quant=quant)
        assert result["bytes_per_token"] == matrices * size + norms
        assert result["cache_bytes_per_token"] == 2 * 32 * cached_size


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prompt 0", "--prompt is '0'"),
        ("--generate many", "--generate is 'many'"),
        ("--parallel -1", "--parallel is '-1'"),
        (f"--prompt {CONTEXT - 2} --generate 2", f"the model's context of {CONTEXT}"),
        (f"--parallel {VOCAB + 1}", f"must be at most {VOCAB}"),
    ],
)
def test_bad_sizes_are_refused(headrace, model, flags, message):
    done = headrace("bench", model, *flags.split(), status=2)
    assert message in done.stderr and not done.stdout


def test_damaged_weights_give_no_figures(headrace, tmp_path):
    write_model(tmp_path)
    scale_tensor(tmp_path, "model.norm.weight", math.nan)
    done = headrace("bench", tmp_path, status=2)
    assert "not finite" in done.stderr and not done.stdout
