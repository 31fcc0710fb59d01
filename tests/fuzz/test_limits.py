"""Input past a limit of docs/limits.md is refused by name, within a cap on memory."""

import gzip
import json
import struct

import pytest
from conftest import BUILD, ROOT, run
from support.go_records import varint
from support.tiny_models import model_config, write_model

MIB = 1 << 20
NETWORK = ROOT / "examples" / "go-9x9.safetensors"
# AddressSanitizer reserves terabytes of addresses.
SANITIZED = "HEADRACE_SANITIZE:STRING=address" in (BUILD / "CMakeCache.txt").read_text()
CONFIG = "model: a/b\nenv: {name: calculator}\ntemplate_args:\n"
# 14 MB, which would take over 1 GiB once parsed.
DENSE = "[" + "[]," * 3_000_000 + "{}," * 1_500_000 + "0]"


@pytest.fixture
def capped(tmp_path):
    """Runs a program in tmp_path. The cap on CPU time only ends what would take hours."""

    def run_capped(*command, program="headrace", mib=400, redirect="", **options):
        cap = "" if SANITIZED else f"ulimit -v {mib * 1024} && "
        script = f'{cap}ulimit -t 60 && exec "$@" {redirect}'
        return run("sh", "-c", script, "sh", BUILD / program, *command, cwd=tmp_path, **options)

    return run_capped


@pytest.fixture
def refusal(capped):
    return lambda *command, **options: capped(*command, status=2, **options).stderr


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


def write_sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def change_json(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


@pytest.mark.parametrize(
    ("file", "command", "limit"),
    [
        ("a.yaml", ["config", "a.yaml"], "a YAML file may have at most 1 MiB"),
        ("a.sgf", ["go", "eval", NETWORK, "a.sgf"], "an SGF file may have at most 64 MiB"),
        ("model/config.json", ["inspect", "model"], "a JSON file may have at most 256 MiB"),
        ("model/tokenizer.json", ["tokenize", "model"], "a JSON file may have at most 256 MiB"),
        ("model/chat_template.jinja", ["tokenize", "model"], "a template may have at most 1 MiB"),
    ],
)
def test_a_huge_file_is_refused_unread(refusal, model, tmp_path, file, command, limit):
    write_sparse(tmp_path / file, b"", 1 << 32)
    assert f"{file} has 4294967296 bytes, but {limit}; check that" in refusal(*command)


def test_an_endless_file_is_refused(refusal):
    assert "/dev/zero goes on past 1048576 bytes" in refusal("config", "/dev/zero")


def test_a_file_at_the_limit_is_read(capped, refusal, tmp_path):
    (tmp_path / "a.yaml").write_text(CONFIG.ljust(MIB, "#"))
    capped("config", "a.yaml")
    (tmp_path / "a.yaml").write_text(CONFIG.ljust(MIB + 1, "#"))
    assert "has 1048577 bytes" in refusal("config", "a.yaml")


@pytest.mark.parametrize(
    ("command", "words"),
    [("tokenize", "standard input:1: this row is over 64 MiB"), ("chat", "message is over 64 MiB")],
)
def test_an_endless_line_is_refused(refusal, model, command, words):
    threads = ["--threads=1"] * (command == "chat")
    assert words in refusal(command, model, *threads, redirect="</dev/zero")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"  a: &a {'x' * 500_000}\n  b: [{'*a,' * 5000}]", "more than 16 MiB of text"),
        (
            f"  ? {'x' * 500_000}\n  : {{{','.join(f'k{i}' for i in range(5000))}}}",
            "more than 16 MiB of text",
        ),
        ("  a: " + "[" * 500_000, "more than 64 levels"),
    ],
    ids=["aliases", "keys", "depth"],
)
def test_a_config_cannot_expand_without_bound(refusal, tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(CONFIG + text)
    message = refusal("config", "a.yaml")
    assert "a.yaml:" in message and words in message


def test_a_run_does_not_save_a_config_that_it_could_not_resume_from(headrace, model, tmp_path):
    text = CONFIG.replace("a/b", "./model") + f"  a: &a {'x' * 600_000}\n  b: *a"
    (tmp_path / "a.yaml").write_text(text)
    message = headrace("train", tmp_path / "a.yaml", "learn.steps=1", status=2).stderr
    assert "config.yaml would have 12" in message and "at most 1 MiB" in message


@pytest.mark.parametrize("file", ["tokenizer.json", "model.safetensors"])
def test_dense_json_is_refused_before_it_is_parsed(refusal, model, file):
    data = f'{{"a":{DENSE}}}'.encode()
    (model / file).write_bytes(struct.pack("<Q", len(data)) * ("json" not in file) + data)
    message = refusal("score", model, "--threads=1", stdin='{"text":"ab"}')
    assert file in message and "of memory, and the most is 1024" in message


def test_a_huge_header_is_refused_unread(refusal, model):
    write_sparse(model / "model.safetensors", struct.pack("<Q", 300 * MIB), 301 * MIB)
    message = refusal("inspect", model, mib=600)
    assert "model.safetensors has a header of 314572800 bytes, but the most is 256 MiB" in message


def test_a_gguf_header_has_only_so_many_entries(refusal, tmp_path):
    array_of_bytes = struct.pack("<Q", 1) + b"a" + struct.pack("<IIQ", 9, 0, 9_000_000)
    write_sparse(
        tmp_path / "a.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + array_of_bytes, 10 * MIB
    )
    assert "over 8388608 entries, which is the most" in refusal("inspect", "a.gguf")


def test_an_index_lists_only_so_many_shards(refusal, model):
    (model / "model.safetensors").rename(model / "a")
    names = {str(i): "./" * i + "a" for i in range(1025)}
    (model / "a").write_bytes(struct.pack("<Q", 2) + b"{}")
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    assert "index.json lists more than 1024 files" in refusal("inspect", model)


def test_a_config_cannot_claim_millions_of_tensors(refusal, model):
    config = model_config("mixtral", {"num_hidden_layers": 1024, "num_local_experts": 4096})
    (model / "config.json").write_text(json.dumps(config))
    message = refusal("inspect", model)
    assert "config.json: num_local_experts is 4096 in each of 1024 layers" in message


def replace(content):
    return {"type": "Replace", "pattern": {"String": "a"}, "content": content}


def split(pattern):
    return {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"normalizer": replace("a" * 9)}, "a Replace that inserts 9 bytes"),
        ({"normalizer": {"type": "Prepend", "prepend": "a" * 9}}, "a Prepend that inserts 9"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "a" * 9}}, "Metaspace that"),
        (
            {"normalizer": {"type": "Sequence", "normalizers": [replace("a" * 8)] * 2}},
            "64 times as long",
        ),
        (
            {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [split("b")] * 50_000}},
            "more than 32 steps",
        ),
        ({"added_tokens": [{"content": "a" * 1025}]}, "an added token has 1025 bytes"),
        ({"pre_tokenizer": split("(a|aa)+$"), "decoder": None}, "match limit exceeded"),
    ],
)
def test_a_tokenizer_cannot_multiply_its_work(refusal, model, members, words):
    change_json(model / "tokenizer.json", **members)
    change_json(model / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    message = refusal("tokenize", model, stdin=json.dumps({"text": "a" * 39 + "b"}))
    assert "tokenizer.json" in message and words in message


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("x" * (MIB + 1), "has 1048577 bytes, but a template may have at most 1 MiB"),
        ("{{" + "(" * 50_000 + ")" * 50_000 + "}}", "nested over 1000 deep"),
        ("{{ 'x' * 2 ** 40 }}", "over 64 MiB of text"),
        ("{{ [0] * 2 ** 24 }}", "over 256 MiB of memory"),
    ],
    ids=["size", "depth", "text", "memory"],
)
def test_a_template_cannot_take_all_memory(refusal, model, template, words):
    change_json(model / "tokenizer_config.json", chat_template=template)
    (model / "chat_template.jinja").unlink(missing_ok=True)
    row = {"messages": [{"role": "user", "content": "a"}]}
    assert words in refusal("tokenize", model, stdin=json.dumps(row))


@pytest.mark.parametrize(
    ("file", "pieces", "words"),
    [
        ("a.jsonl", [f'{{"a":{DENSE}}}'], "this row is too large: its JSON would take 1"),
        ("a.jsonl", ['{"a":' + "[" * MIB], "maximum parsing depth"),
        ("a.jsonl.gz", ['{"a":"', *["x" * MIB] * 1024], "this row is over 64 MiB"),
        ("a.csv", ["a" + "," * 8 * MIB], "this row has 8388609 cells, but the most is 65536"),
    ],
    ids=["values", "depth", "bytes", "cells"],
)
def test_a_row_cannot_take_all_memory(refusal, tmp_path, file, pieces, words):
    write_pieces(tmp_path / file, pieces)
    data = [f"data={file}", "task=sft", "model=a/b"]
    message = refusal("print", "train", 0, 0, 1, *data, program="tests/data_rows")
    assert f"{file}:1: " in message and words in message


def write_pieces(path, pieces):
    """Members of gzip may follow one another, so a piece that repeats is packed once."""
    pack = gzip.compress if path.suffix == ".gz" else bytes
    packed = {piece: pack(piece.encode()) for piece in set(pieces)}
    path.write_bytes(b"".join(packed[piece] for piece in pieces))


def test_a_dense_reply_fails_only_its_episode(capped, tmp_path):
    (tmp_path / "reply").write_text(f'{{"id":0,"messages":{DENSE}}}\n')
    calls = '{"call":"reset","id":0,"seed":0}\n{"call":"poll","wait":100}\n'
    script = "read -r _; cat reply; read -r _"
    done = capped(".", 100, "sh", "-c", script, program="tests/env_driver", stdin=calls)
    assert "the reply is too large: its JSON would take 1" in done.stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(" + ";B[]" * 10_001 + ")", "column 40003: a game may have at most 10000 moves"),
        ("(;TR" + "[]" * 16 * MIB + ")", "the main line has more than 1048576 values"),
    ],
    ids=["moves", "values"],
)
def test_a_game_has_an_end(refusal, tmp_path, text, words):
    (tmp_path / "a.sgf").write_text(text)
    message = refusal("go", "eval", NETWORK, "a.sgf")
    assert "a.sgf: line 1, " in message and words in message


def test_gtp_refuses_a_move_too_many_and_goes_on(capped):
    done = capped(
        "go", "gtp", NETWORK, "--threads=1", mib=1024, stdin="play b pass\n" * 10_001 + "undo\n"
    )
    assert done.stdout.endswith(
        "= \n\n? a game may have at most 10000 moves; start another\n\n= \n\n"
    )


def test_games_that_are_cut_short_do_not_each_search_the_whole_file(capped, tmp_path):
    write_sparse(tmp_path / "a.sgf", b"(;SZ[9]RE[B+R];B[aa])" + b"(;GM[" * 100_000, 100 * MIB)
    assert "never closed" in capped("go", "positions", "a.sgf").stderr


def test_a_huge_example_is_left_out(capped, tmp_path):
    write_sparse(tmp_path / "a.pb", varint(2 * MIB), 3 * MIB)
    done = capped("go", "positions", "a.pb", status=None)
    assert "it has 2097152 bytes, but the most is 1048576" in done.stderr


def test_a_network_must_have_the_tensors_that_it_claims(refusal, tmp_path):
    data = NETWORK.read_bytes()
    header = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    metadata = header["__metadata__"] | {"blocks": "128", "channels": "1024"}
    text = json.dumps({"__metadata__": metadata}).encode()
    (tmp_path / "a.net").write_bytes(struct.pack("<Q", len(text)) + text)
    assert "a.net has no tensor" in refusal("go", "gtp", "a.net", "--threads=1")


def test_a_leela_line_has_an_end(refusal, tmp_path):
    write_pieces(tmp_path / "a.gz", ["1\n", *["1 " * MIB] * 10])
    message = refusal("go", "gtp", "a.gz", "--threads=1")
    assert "a.gz:2: the line is longer than any tensor of 1024 channels" in message


@pytest.mark.heavy
@pytest.mark.slow
def test_a_leela_file_has_an_end(refusal, tmp_path):
    write_pieces(tmp_path / "a.gz", ["1\n", *["1 " * MIB + "\n"] * 1000])
    message = refusal("go", "gtp", "a.gz", "--threads=1", mib=1400)
    assert "a.gz:258: the file has more than 268435456 values" in message
