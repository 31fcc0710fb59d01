"""pipeline_moe through every command. tests/peers/test_pipeline_peer.py checks its arithmetic."""

import json
import math
import shutil

import pytest
from api.serving import serve
from lm.tile_files import inspect, table
from support import row_runs
from support import tiny_models as tiny
from support.runs import edit_json

from lm import model_cases as cases

TOKENS = cases.random_tokens(20)
SHARED = {"family": tiny.PIPELINE, "config": {"num_blocks": 2}}
FULL = {"learn.lora_rank": 0}
EVERYTHING = {"learn.lora_targets": ["all-linear", "experts", "router"]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("pipeline"), **SHARED)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def score(headrace, model, *args, **options):
    return cases.score(headrace, model, TOKENS, *args, **options)


def test_it_pretrains_from_a_config_and_exports_the_documented_tensors(headrace, toy):
    keys = FULL | {"learn.steps": 6, "learn.batch": 1, "rollout.max_length": 24}
    run = row_runs.make(toy, "pretrain", [{"text": "weir " * 40}], keys, **SHARED)
    documented = tiny.read_safetensors(run.model / "model.safetensors")
    (run.model / "model.safetensors").unlink()
    run.train()
    run.export("out")
    written = tiny.read_safetensors(run.home / "out/model.safetensors")
    assert {n: t.shape for n, t in written.items()} == {n: t.shape for n, t in documented.items()}
    logprobs = cases.score(headrace, run.home / "out", tiny.encode_text("weir " * 4))
    assert sum(logprobs) / len(logprobs) > -math.log(tiny.VOCAB) / 2
    assert all(line["balance_loss"] > 0 for line in run.metrics())
    edit_json(run.model / "config.json", expert_delay=1)
    assert "its model was" in run.train("learn.steps=7", status=2)


def test_it_fine_tunes_and_exports_an_adapter_but_no_gguf(headrace, toy):
    keys = {"learn.steps": 2, "learn.quant": "f32"}
    run = row_runs.make(toy, "sft", row_runs.rows_for("sft"), keys, **SHARED)
    run.train()
    complaint = run.export("out", "--gguf", status=2).stderr
    assert "a pipeline_moe model cannot be written as GGUF" in complaint
    assert not (run.home / "out").exists()
    run.export("out")
    modules = tiny.projections(json.loads((run.model / "config.json").read_text()))
    names = {f"base_model.model.{m}.lora_{half}.weight" for m in modules for half in "AB"}
    assert tiny.read_safetensors(run.home / "out/adapter_model.safetensors").keys() == names
    adapted = score(headrace, run.model, "--adapter", run.home / "out")
    assert cases.worst_gap(adapted, score(headrace, run.model)) > 0.05


def test_it_runs_rl_merges_and_resumes_only_under_its_own_settings(headrace, toy):
    keys = EVERYTHING | {"learn.steps": 2, "learn.max_staleness": 0, "rollout.quant": "f32"}
    run = toy(keys, **SHARED)
    run.train()
    assert [line["logprob_gap_max"] for line in run.metrics()] == [0, 0]
    run.export("out", "--merge", "--dtype=f32")
    adapter = tiny.write_adapter(run.home / "adapter", run.model, rank=4, alpha=8)
    (adapter / "adapter_model.safetensors").write_bytes(run.weights())
    adapted = score(headrace, run.model, "--adapter", adapter)
    assert cases.worst_gap(adapted, score(headrace, run.model)) > 0.05
    assert cases.worst_gap(adapted, score(headrace, run.home / "out")) < cases.LOGPROB_TOLERANCE

    path = run.model / "config.json"
    config = json.loads(path.read_text())
    others = {"dense_delay": 2, "expert_delay": 1, "routing": "after_dense", "num_hidden_layers": 4}
    for key, value in others.items():
        tiny.write_json(path, config | {key: value})
        assert "its model was" in run.train("learn.steps=3", status=2), key
    tiny.write_json(path, config | {"routing": "before_dense"})
    run.train("learn.steps=3")
    run.check_records(3)


def test_it_converts_and_serves(headrace, build, original, tmp_path):
    file = tmp_path / "model.tiles"
    headrace("convert", original, "--quant=q4", "-o", file)
    assert score(headrace, file) == score(headrace, original, "--quant=q4")
    wanted = cases.generate(headrace, original, "Hi", "--quant=q4")
    with serve(build, file) as server:
        reply = server.chat("Hi", temperature=0, max_tokens=cases.GREEDY_TOKENS)
    assert reply.choices[0].message.content == wanted["text"]


def test_an_unknown_schedule_is_refused(headrace, original):
    done = headrace("generate", original, "--prompt=a", env={"HEADRACE_SCHEDULE": "x"}, status=2)
    assert "HEADRACE_SCHEDULE is 'x', but must be fused or serial" in done.stderr


@pytest.mark.parametrize("dense_delay", [0, 1])
def test_a_file_lies_in_the_order_of_use(headrace, folder, dense_delay):
    edit_json(folder / "config.json", dense_delay=dense_delay)
    headrace("convert", folder, "-o", folder / "model.tiles")
    entries = table(folder / "model.tiles")
    start = ["input_layernorm", *(f"self_attn.{part}_proj" for part in "qkv")]
    dense, output = ["post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj"], "self_attn.o_proj"
    middle = [*dense, output] if dense_delay else [output, *dense]
    experts = [f"mlp.experts.{i}.{part}_proj" for i in range(5) for part in ("gate", "up", "down")]
    block = [*start, *middle, "mlp.down_proj", "pre_experts_layernorm", "mlp.gate", *experts]
    order = ["model.embed_tokens", "model.norm", "lm_head"]
    order += [f"model.layers.{number}.{module}" for number in range(2) for module in block]
    assert sorted(entries, key=lambda name: entries[name][1]) == [f"{m}.weight" for m in order]


def test_inspect_keeps_the_two_kinds_of_bytes_apart(headrace, tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 128, "vocab_size": 64, "num_blocks": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 3}
    sizes |= {"num_experts": 16, "num_experts_per_tok": 5, "moe_intermediate_size": 32}
    tiny.write_model(tmp_path, tiny.PIPELINE, config=sizes)
    # Of one layer, at 4 bytes a weight, and each with its norm.
    attention = 4 * (32 + 2 * 32 * 32 + 2 * 16 * 32)
    dense = 4 * (32 + 3 * 128 * 32)
    experts = 4 * (32 + 16 * 32 + 5 * 3 * 32 * 32)
    parts = {"attention": 3 * attention, "dense": 3 * dense, "experts": 3 * experts}
    parts["head"] = 4 * (32 + 64 * 32)
    slowest = {(0, 0): experts, (0, 1): dense, (1, 2): dense / 2, (3, 3): experts / 4}
    for (d, e), critical in (slowest | {(3, 5): attention}).items():
        edit_json(tmp_path / "config.json", dense_delay=d, expert_delay=e)
        report = inspect(headrace, tmp_path)
        assert report["bytes_per_token_by_part"] == parts
        assert report["bytes_per_token"] == sum(parts.values())
        assert report["critical_path_bytes"] == 3 * critical
        assert report["expected_decode_tps"] > 0
        settings = {"dense_delay": d, "expert_delay": e, "routing": "before_dense", "blocks": 2}
        assert report["pipeline"] == settings
    text = headrace("inspect", tmp_path).stdout
    assert "dense delay 3, expert delay 5" in text and "not bytes read" in text
