"""GGUF files as models: each scores as the same weights do in a folder, or is refused."""

import functools
import json
import random
import statistics
import struct
import zlib

import pytest
from support import gguf_files, tiny_models
from support.gguf_files import CASES, Stored, Typed, gguf_bytes, random_blocks, write_gguf

TOKENS = tiny_models.encode_text("<|im_start|>The mill wheel turns while water comes.")
BLOCKS = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "head_dim": 8}
SMALL = {**BLOCKS, "num_hidden_layers": 1}
# Of `random_blocks(kind, (20, 512))` as the gguf package decodes them; tests/peers checks these.
CHECKSUMS = {
    "Q4_0": 0xF8D23851,
    "Q4_1": 0x274466BA,
    "Q5_0": 0x83A374AC,
    "Q5_1": 0x454475A5,
    "Q8_0": 0xE4A9D26E,
    "Q2_K": 0xBC2118C0,
    "Q3_K": 0x62DF3969,
    "Q4_K": 0x74889851,
    "Q5_K": 0x12868AEF,
    "Q6_K": 0x3251A844,
}


@pytest.fixture
def score(headrace):
    def scored(model, *flags, status=0):
        line = json.dumps({"tokens": TOKENS})
        done = headrace("score", model, "--threads=1", *flags, stdin=line, status=status)
        done.logprobs = done.returncode == 0 and json.loads(done.stdout)["logprobs"]
        return done

    return scored


def both(tmp_path, family, changes, kind="F32", dtype="f32"):
    """A folder and a GGUF file."""
    config = tiny_models.model_config(family, changes)
    tensors = tiny_models.model_tensors(config, dtype=dtype, stacked=True)
    tensors = {
        name: tiny_models.decode(tiny_models.encode(tensor), tensor.shape, dtype)
        for name, tensor in tensors.items()
    }
    tiny_models.write_json(tmp_path / "config.json", config)
    tiny_models.write_safetensors(tmp_path / "model.safetensors", tensors)
    return tmp_path, write_gguf(tmp_path / "m.gguf", *gguf_files.convert(config, tensors, kind))


@functools.cache
def small(family="llama", kind="F32"):
    config = tiny_models.model_config(family, SMALL)
    return gguf_files.convert(config, tiny_models.model_tensors(config, stacked=True), kind)


def changed(tmp_path, metadata=None, tensors=None, family="llama", **options):
    keys, stored = small(family)
    path = tmp_path / "changed.gguf"
    return write_gguf(path, keys | (metadata or {}), stored | (tensors or {}), **options)


@pytest.mark.parametrize("case", CASES)
def test_every_architecture(tmp_path, score, case):
    folder, file = both(tmp_path, *CASES[case])
    # Only rope_freqs and Gemma's norms pass through another rounding.
    error = 1e-4 if case in ("llama3", "gemma3") else 0
    assert score(file).logprobs == pytest.approx(score(folder).logprobs, rel=0, abs=error)


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_halves_are_exact(tmp_path, score, kind):
    folder, file = both(tmp_path, "llama", SMALL, kind, kind.lower())
    assert score(file).logprobs == score(folder).logprobs


@pytest.mark.parametrize(
    ("family", "changes"),
    [("llama", SMALL), ("mixtral", SMALL), ("gpt2", {"n_embd": 32, "n_head": 2, "n_layer": 1})],
)
def test_q8_0_is_our_q8(tmp_path, score, family, changes):
    folder, file = both(tmp_path, family, changes, "Q8_0")
    if family == "gpt2":  # --quant rounds the positions too
        metadata, tensors = gguf_files.read_gguf(file)
        positions = tiny_models.read_safetensors(folder / "model.safetensors")
        rounded = gguf_files.store(positions["transformer.wpe.weight"], "Q8_0")
        write_gguf(file, metadata, tensors | {"position_embd.weight": rounded})
    done = score(file)
    assert done.stderr == ""
    assert done.logprobs == score(folder, "--quant=q8").logprobs


def distance(scores, others):
    return statistics.median(abs(a - b) for a, b in zip(scores, others, strict=True))


def as_q8_0(stored):
    """A Q4_0 tensor with the same values."""
    data = b""
    for scale, nibbles in struct.iter_unpack("2s16s", stored.data):
        steps = [(byte >> shift & 15) - 8 for shift in (0, 4) for byte in nibbles]
        data += scale + struct.pack("32b", *steps)
    return Stored(stored.shape, "Q8_0", data)


@pytest.mark.parametrize("family", ["llama", "mixtral"])
def test_q4_0_scores_as_its_values_do(tmp_path, score, family):
    metadata, tensors = small(family, "Q4_0")
    wide = {name: as_q8_0(t) if t.type == "Q4_0" else t for name, t in tensors.items()}
    done = score(write_gguf(tmp_path / "q4.gguf", metadata, tensors))
    expected = score(write_gguf(tmp_path / "q8.gguf", metadata, wide)).logprobs
    assert done.stderr == ""
    # A q4 product rounds its inputs more coarsely. test_blocks_decode shows the weights exact.
    assert distance(done.logprobs, expected) < 0.06
    assert distance(done.logprobs, score(changed(tmp_path, family=family)).logprobs) > 0.12


@pytest.mark.parametrize("kind", [kind for kind in gguf_files.TYPES if kind.startswith("Q")])
def test_blocks_decode(tmp_path, tool, kind):
    file = write_gguf(tmp_path / "blocks.gguf", {}, {"t": random_blocks(kind, (20, 512))})
    tool("gguf_values", file, tmp_path / "values")
    assert zlib.crc32((tmp_path / "values").read_bytes()) == CHECKSUMS[kind]


def test_other_blocks_become_q8_with_one_notice(tmp_path, score, tool):
    def widened(stored):
        tool("gguf_values", write_gguf(tmp_path / "t.gguf", {}, {"t": stored}), tmp_path / "values")
        return Stored(stored.shape, "F32", (tmp_path / "values").read_bytes())

    wider = {"llama.feed_forward_length": 256}
    tensors = {
        "blk.0.ffn_gate.weight": random_blocks("Q4_1", (256, 32), scale=0.03),
        "blk.0.ffn_up.weight": random_blocks("Q5_0", (256, 32), scale=0.03),
        "blk.0.ffn_down.weight": random_blocks("Q6_K", (32, 256), scale=0.0001),
    }
    done = score(changed(tmp_path, wider, tensors))
    assert done.stderr.count("\n") == 1
    assert "converting Q6_K, Q4_1, Q5_0 to q8 (3 of 11 tensors)" in done.stderr
    exact = changed(tmp_path, wider, {name: widened(t) for name, t in tensors.items()})
    assert distance(done.logprobs, score(exact).logprobs) < 0.03


def test_what_changes_nothing_is_accepted(tmp_path, score):
    expected = score(changed(tmp_path)).logprobs
    harmless = {
        "general.alignment": 256,
        "split.count": Typed(2, b"\1\0"),
        "llama.block_count": Typed(10, struct.pack("<Q", 1)),
        "llama.rope.freq_base": Typed(12, struct.pack("<d", 500)),
        "llama.rope.scaling.type": "none",
        "llama.rope.scaling.factor": 4.0,
        "llama.attention.causal": True,
        "llama.expert_count": 0,
        "llama.expert_used_count": 0,
        "general.name": Typed(8, struct.pack("<Q", 3) + b"\xff\0a"),
        "general.tags": [],
        "other.nan": float("nan"),
    }
    file = changed(tmp_path, harmless, version=2).rename(tmp_path / "sha256-1f")
    assert score(file).logprobs == expected


VECTOR = Stored((32,), "F32", bytes(128))


@pytest.mark.parametrize(
    ("family", "metadata", "tensors", "cause"),
    [
        ("llama", {"general.architecture": "mamba"}, {}, '"mamba", but the supported arch'),
        ("llama", {"general.architecture": None}, {}, "general.architecture is missing"),
        ("llama", {"general.type": "adapter"}, {}, "general.type is adapter"),
        ("llama", {"general.alignment": 24}, {}, "general.alignment"),
        ("llama", {"split.count": 3}, {}, "split.count is 3"),
        ("llama", {"llama.rope.scaling.type": "yarn"}, {}, 'llama.rope.scaling.type is "yarn"'),
        ("llama", {"llama.rope.dimension_count": 4}, {}, "llama.rope.dimension_count is 4"),
        ("llama", {"llama.attention.value_length": 4}, {}, "llama.attention.value_length is 4"),
        ("llama", {"llama.attention.causal": False}, {}, "llama.attention.causal is false"),
        ("llama", {"llama.attention.clamp_kqv": 8.0}, {}, "llama.attention.clamp_kqv is 8.0"),
        ("llama", {"llama.attention.head_count": [4]}, {}, "llama.attention.head_count is [4]"),
        ("llama", {"llama.attention.head_count": 0}, {}, "llama.attention.head_count is 0"),
        ("llama", {"llama.embedding_length": None}, {}, "llama.embedding_length is missing"),
        ("llama", {"llama.block_count": 900}, {}, "llama.block_count is 900"),
        ("llama", {"llama.block_count": 2}, {}, "no tensor blk.1.attn_norm.weight"),
        ("llama", {"llama.feed_forward_length": 64}, {}, "is 32 x 32, but"),
        ("llama", {"x": [[1]]}, {}, "key x: arrays of arrays"),
        ("llama", {"x": Typed(9, struct.pack("<IQ", 0, 2**62))}, {}, "key x: the file is cut off"),
        ("llama", {"x": Typed(13, b"")}, {}, "no value has the type 13"),
        ("llama", {}, {"token_embd.weight": None}, "no tensor token_embd.weight"),
        ("llama", {}, {"blk.0.attn_q_norm.weight": VECTOR}, "attn_q_norm.weight has no place"),
        ("llama", {}, {"rope_freqs.weight": VECTOR}, "rope_freqs.weight does not fit"),
        ("llama", {}, {"rope_freqs.weight": Stored((4,), "F32", bytes(16))}, "positive numbers"),
        ("llama", {}, {"t": Stored((256,), 23, bytes(136))}, "tensor t: the type IQ4_XS is not"),
        ("llama", {}, {"t": Stored((256,), 99, b"")}, "the type number 99"),
        ("llama", {}, {"t": Stored((33,), "Q8_0", b"")}, "not whole blocks of Q8_0"),
        ("llama", {}, {"t": Stored((2**30,) * 4, "F32", b"")}, "it gives a size of"),
        ("llama", {}, {"t": Stored((1,) * 5, "F32", b"")}, "5 dimensions"),
        ("llama", {}, {"s": Stored((32,), "F32", bytes(32)), "t": VECTOR}, "t is at offset"),
        ("mixtral", {"llama.expert_count": 4}, {}, "llama.expert_count is 4"),
        ("mixtral", {"llama.expert_gating_func": 2}, {}, "llama.expert_gating_func is 2"),
        ("mixtral", {}, {"blk.0.ffn_up_exps.weight": VECTOR}, "not a stack of 5"),
        ("granitemoe", {"granitemoe.rope.scaling.finetuned": False}, {}, "finetuned is false"),
        ("gemma3_text", {"gemma3.final_logit_softcapping": 30.0}, {}, "softcapping is 30.0"),
    ],
)
def test_refusals_name_the_cause(tmp_path, score, family, metadata, tensors, cause):
    file = changed(tmp_path, metadata, tensors, family)
    message = score(file, status=2).stderr
    assert cause in message
    assert str(file) in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"<html>Not found</html>", "does not start with the letters GGUF"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"GGUF\1\0\0\0" + data[8:], "GGUF version 1"),
        (lambda data: b"GGUF\0\0\0\3" + data[8:], "big-endian"),
        (lambda data: data[:-1], "cut off: tensor output_norm.weight"),
        (lambda data: data.replace(b"attn_k.", b"attn_q."), "blk.0.attn_q.weight twice"),
        (lambda data: data.replace(b"context_length", b"rope.freq_base"), "this key twice"),
    ],
)
def test_damage_is_named(tmp_path, score, damage, cause):
    file = changed(tmp_path)
    file.write_bytes(damage(file.read_bytes()))
    assert cause in score(file, status=2).stderr


def test_every_cut_is_refused(tmp_path, score):
    head, body = gguf_bytes(*small("mixtral", "Q4_0"))
    draw, file = random.Random(1).randrange, tmp_path / "cut.gguf"
    for size in [draw(1, len(head)) for _ in range(20)] + [len(head), len(head) + draw(len(body))]:
        file.write_bytes((head + body)[:size])
        assert "cut off" in score(file, status=2).stderr, size


@pytest.mark.parametrize("family", ["mixtral", "gemma3_text"])
def test_flipped_bits_never_crash(tmp_path, score, family):
    head, body = gguf_bytes(*small(family, "Q4_0"))
    draw, file = random.Random(family).randrange, tmp_path / "flipped.gguf"
    statuses = []
    for _ in range(40):
        flipped = bytearray(head)
        flipped[draw(len(head))] ^= 1 << draw(8)
        file.write_bytes(flipped + body)
        done = score(file, status=None)
        assert done.returncode == 0 or done.stderr.startswith("error: "), done.stderr
        statuses.append(done.returncode)
    assert set(statuses) <= {0, 1, 2}
    assert statuses.count(2) > 20
