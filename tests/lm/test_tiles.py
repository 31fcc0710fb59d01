"""`convert` and `inspect`, and .tiles files as a MODEL. test_tiles_damage.c damages them."""

import json
import math
import random
import shutil
import struct
from unittest.mock import ANY

import pytest
from lm.tile_files import inspect, table
from support import tiny_models as tiny

from lm import model_cases as cases

TOKENS = cases.random_tokens(20)
QUANTS = ("f32", "bf16", "q8", "q4")
DOWN = "model.layers.1.mlp.down_proj.weight"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    return {family: tiny.write_model(root / family, family) for family in tiny.ALL_FAMILIES}


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders["qwen2"], tmp_path / "model")


@pytest.fixture
def convert(headrace, tmp_path):
    def run(model, *args, name="model.tiles"):
        headrace("convert", model, "-o", tmp_path / name, *args)
        return tmp_path / name

    return run


def score(headrace, model, *args, **options):
    return cases.score(headrace, model, TOKENS, *args, **options)


def q4_bytes(rows, cols):
    return math.ceil(rows / 16) * 16 * math.ceil(cols / 32) * 18


@pytest.mark.parametrize("quant", QUANTS)
@pytest.mark.parametrize("family", tiny.ALL_FAMILIES)
def test_a_file_scores_with_the_bits_of_its_folder(headrace, folders, convert, family, quant):
    file = convert(folders[family], "--quant", quant)
    assert score(headrace, file) == score(headrace, folders[family], "--quant", quant)


@pytest.mark.parametrize("family", ["llama", "gpt2", "granitemoe"])
def test_a_file_converts_as_its_folder_does(folders, convert, family):
    direct = convert(folders[family], "--quant=q8", "--threads=1", name="direct.tiles")
    assert convert(convert(folders[family]), "--quant=q8").read_bytes() == direct.read_bytes()


def test_mixed_stored_types_are_kept(headrace, folder, convert):
    tensors = tiny.read_safetensors(folder / "model.safetensors")
    draw = random.Random(1)
    mixed = {n: t._replace(dtype=draw.choice(["f32", "f16", "bf16"])) for n, t in tensors.items()}
    tiny.write_safetensors(folder / "model.safetensors", mixed)
    file = convert(folder)
    assert {name: entry[0] for name, entry in table(file).items()} == {
        name: tensor.dtype if len(tensor.shape) == 2 else "f32" for name, tensor in mixed.items()
    }
    expected = score(headrace, folder)
    for way in "map", "copy":
        assert score(headrace, file, env={"HEADRACE_TILES": way}) == expected
    done = headrace("score", file, env={"HEADRACE_TILES": "fast"}, status=2)
    assert "HEADRACE_TILES is 'fast', but must be map or copy" in done.stderr


def test_a_tensor_of_many_pieces(headrace, folders, convert, tmp_path):
    folder = shutil.copytree(folders["llama"], tmp_path / "model")
    vocab, data = 40_001, (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    values = bytearray(random.Random(2).randbytes(vocab * 60 * 4))
    values[3::4] = b"\x3c" * (vocab * 60)
    span = [len(data) - start, len(data) - start + len(values)]
    header["model.embed_tokens.weight"] |= {"shape": [vocab, 60], "data_offsets": span}
    text = json.dumps(header).encode()
    parts = struct.pack("<Q", len(text)), text, data[start:], values
    (folder / "model.safetensors").write_bytes(b"".join(parts))
    tiny.write_json(folder / "config.json", tiny.model_config("llama", {"vocab_size": vocab}))

    file = convert(folder)
    _, offset, size = table(file)["model.embed_tokens.weight"]
    stored = bytearray(file.read_bytes())
    for row in range(0, vocab, 1000):
        at = offset + (row // 16 * 60 * 16 + row % 16) * 4
        assert stored[at : at + 4] == values[row * 240 :][:4]
    tokens = [vocab - 1, 20_000, 3]
    expected = cases.score(headrace, folder, tokens)
    assert cases.score(headrace, file, tokens, env={"HEADRACE_TILES": "copy"}) == expected
    stored[offset + size - 1] ^= 1
    file.write_bytes(stored)
    assert "checksum of tensor model.embed_tokens" in headrace("inspect", file, status=2).stderr


def test_the_file_holds_the_tokenizer_the_template_and_the_stop_tokens(headrace, folder, convert):
    (folder / "chat_template.jinja").write_text("Say: " + tiny.TEMPLATE)
    stop = cases.generate(headrace, folder, "Hi")["tokens"][2]
    tiny.write_json(folder / "generation_config.json", {"eos_token_id": [stop]})
    rows = [{"text": "é<|im_end|>"}, {"messages": [{"role": "user", "content": "Hi"}]}]

    def answers(model):
        return (
            cases.generate(headrace, model, "Hi"),
            cases.answers(headrace, "tokenize", model, rows),
        )

    expected, file = answers(folder), convert(folder)
    shutil.rmtree(folder)
    assert expected[0]["tokens"][-1] == stop and expected[1][1]["text"].startswith("Say: ")
    assert answers(file.rename(file.with_name("no extension"))) == expected


def test_an_adapter_applies_to_a_file(headrace, folder, convert, tmp_path):
    adapter = "--adapter", tiny.write_adapter(tmp_path / "adapter", folder)
    file = convert(folder, "--quant=q4")
    assert score(headrace, file, *adapter) == score(headrace, folder, "--quant=q4", *adapter)


def test_a_model_without_a_tokenizer_takes_token_ids(headrace, folder, tmp_path):
    (folder / "tokenizer.json").unlink()
    file = tmp_path / "new folder" / "model.tiles"
    done = headrace("convert", folder, "-o", file, "--json")
    assert "will have no tokenizer" in done.stderr
    assert json.loads(done.stdout) == {
        "file": str(file),
        "bytes": file.stat().st_size,
        "quant": "f32",
    }
    assert score(headrace, file) == score(headrace, folder)
    assert "without a tokenizer" in headrace("generate", file, "--prompt=a", status=2).stderr


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_q4_keeps_the_tables_in_q8(folders, convert, family):
    types = {
        name: entry[0] for name, entry in table(convert(folders[family], "--quant=q4")).items()
    }
    projections = {f"{module}.weight" for module in tiny.projections(tiny.model_config(family))}
    assert {name for name in types if types[name] == "q4"} == projections
    assert list(types.values()).count("q8") == 2


@pytest.mark.parametrize("stored", ["q8", "q4"])
def test_a_quantised_file_stays_as_it_is(headrace, folder, convert, stored):
    file = convert(folder, "--quant", stored)
    for quant in QUANTS:
        done = headrace("convert", file, "--quant", quant, "-o", file.with_name("again.tiles"))
        assert (f"stays {stored} and does not become {quant}" in done.stderr) == (quant != stored)
        assert file.with_name("again.tiles").read_bytes() == file.read_bytes()


def test_convert_refuses_a_bad_destination_and_leaves_nothing(headrace, folder, tmp_path):
    (tmp_path / "taken.tiles").mkdir()
    for args, words in (
        ([], "-o FILE.tiles is missing"),
        (["-o"], "-o needs a value: -o FILE.tiles"),
        (["-o", "model.gguf"], "must end in .tiles"),
        (["-o", "taken.tiles"], "is a folder"),
    ):
        assert words in headrace("convert", folder, *args, cwd=tmp_path, status=2).stderr
    done = headrace("convert", "lost.tiles", "-o", "new.tiles", cwd=tmp_path, status=2)
    assert "cannot read lost.tiles" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"model", "taken.tiles"}


def test_a_failed_write_keeps_the_old_file(headrace, folder, convert, tmp_path):
    file = convert(folder, "--quant=q8")
    before = file.read_bytes()
    limited = "-c", 'ulimit -f 100; exec "$@"', "sh", *headrace.args
    done = headrace.func("sh", *limited, "convert", folder, "-o", file, status=1)
    assert f"cannot write {file}" in done.stderr
    assert file.read_bytes() == before and not list(tmp_path.glob("*.partial"))


def test_every_command_refuses_damaged_weights(headrace, folder, convert):
    file = convert(folder)
    data = bytearray(file.read_bytes())
    data[table(file)[DOWN][1]] ^= 1
    file.write_bytes(data)
    copy = "convert", "-o", file.with_name("copy.tiles")
    for command in ["inspect"], ["score"], ["generate", "--prompt=a"], ["bench"], copy:
        message = headrace(*command, file, status=2).stderr
        assert f"{file} is damaged: the checksum of tensor {DOWN} is wrong" in message


def test_inspect_counts_what_the_model_holds(headrace, folder, convert):
    report, file = inspect(headrace, folder, "--quant=q8"), convert(folder, "--quant=q8")
    tensors, entries = tiny.read_safetensors(folder / "model.safetensors"), table(file)
    measured = dict.fromkeys(["memory_bytes_per_s", "expected_decode_tps"], ANY)
    assert inspect(headrace, file) == report | measured | {"format": "tiles", "verified": True}
    assert report["pipeline"] is None and report["disk"] is None
    assert report["geometry"].items() >= {"layers": 2, "hidden": 60, "kv_heads": 2}.items()
    assert report["parameters"] == sum(math.prod(tensor.shape) for tensor in tensors.values())
    assert report["types"]["q8"]["tensors"] == 16
    assert report["weight_bytes"] == sum(size for _, _, size in entries.values())
    embedding = entries["model.embed_tokens.weight"][2]
    assert report["bytes_per_token"] == pytest.approx(report["weight_bytes"] - embedding, rel=0.01)
    shorter = inspect(headrace, file, "--length=100")
    assert report["memory_bytes"] - shorter["memory_bytes"] > 400 * report["cache_bytes_per_token"]
    assert "every checksum is right" in headrace("inspect", file).stdout


@pytest.mark.parametrize("family", tiny.MIXTURES)
def test_experts_are_aligned_and_only_the_chosen_count(headrace, folders, convert, family):
    file = convert(folders[family], "--quant=q4")
    report, entries = inspect(headrace, file), table(file)
    experts, chosen = (report["geometry"][key] for key in ("experts", "chosen_experts"))
    gates = [entries[name] for name in entries if ".experts." in name and "gate_proj" in name]
    assert len(gates) >= experts > chosen > 0
    assert all(offset % 4096 == 0 for _, offset, _ in gates)
    hidden, ffn = (report["geometry"][key] for key in ("hidden", "expert_ffn"))
    expert = 2 * q4_bytes(ffn, hidden) + q4_bytes(hidden, ffn)
    idle = len(gates) // experts * (experts - chosen) * expert
    table_bytes = 0 if report["geometry"]["tied"] else entries["model.embed_tokens.weight"][2]
    everything = sum(type_["bytes"] for type_ in report["types"].values())
    assert report["bytes_per_token"] == everything - table_bytes - idle


SYNCHRONOUS = {"learn.steps": 2, "learn.max_staleness": 0, "rollout.quant": "f32"}


@pytest.mark.parametrize("rank", [4, 0])
def test_training_from_a_file_is_training_from_its_folder(headrace, toy, convert, rank):
    settings = SYNCHRONOUS | {"learn.lora_rank": rank}
    plain = toy(settings)
    file = convert(plain.model)
    before, tiled = file.read_bytes(), toy(settings | {"model": str(file)})
    for run in plain, tiled:
        run.train()
        headrace("export", run.folder, "--merge", "--to", run.home / "merged")
    assert tiled.weights() == plain.weights() and file.read_bytes() == before
    answers = [cases.generate(headrace, run.home / "merged", "Hi") for run in (plain, tiled)]
    assert answers[0] == answers[1]


def test_a_quantised_file_trains_only_an_adapter(toy, folder, convert):
    file = convert(folder, "--quant=q4")
    run = toy(SYNCHRONOUS | {"model": str(file), "rollout.quant": "q4"})
    assert "is quantised, but learn.lora_rank 0" in run.train("learn.lora_rank=0", status=2)
    run.train()
    assert [line["importance_weight"] for line in run.metrics()] == pytest.approx([1, 1], abs=0.05)
