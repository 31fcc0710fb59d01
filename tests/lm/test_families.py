"""What is peculiar to mixtures of experts and to Gemma 3. test_score.py has their scores."""

import json

import pytest
from support import tiny_models as tiny

from lm import model_cases as cases

TOKENS = cases.TINY_TOKENS


def edit_tensors(model, change):
    path = model / "model.safetensors"
    tiny.write_safetensors(path, change(tiny.read_safetensors(path)))


@pytest.mark.parametrize("family", tiny.MIXTURES)
def test_every_way_to_store_experts_gives_the_same_bits(headrace, tmp_path, family):
    published = tiny.write_model(tmp_path / "published", family)
    stacked = tiny.write_model(tmp_path / "stacked", family, stacked=True, shards=2)
    tiles = tmp_path / "model.tiles"
    headrace("convert", stacked, "--quant", "q8", "-o", tiles)
    one, two, three = (
        cases.score(headrace, model, TOKENS, "--quant", "q8", "--threads", threads)
        for model, threads in ((published, 1), (stacked, 2), (tiles, 5))
    )
    assert one == two == three


@pytest.mark.parametrize(
    ("family", "config", "complaint"),
    [
        ("qwen3_moe", {"moe_intermediate_size": 20}, "experts.0.gate_proj.weight is 21 x 60, but"),
        ("granitemoe", {"intermediate_size": 20}, "input_linear.weight is 210 x 60 over all"),
        ("mixtral", {"num_local_experts": 4}, "block_sparse_moe.gate.weight is 5 x 60, but"),
        ("qwen3_moe", {"mlp_only_layers": [1]}, "has no tensor model.layers.1.mlp.gate_proj"),
    ],
)
def test_experts_that_do_not_fit_the_config(headrace, tmp_path, family, config, complaint):
    tiny.write_json(
        tiny.write_model(tmp_path, family) / "config.json", tiny.model_config(family, config)
    )
    assert complaint in headrace("score", tmp_path, status=2).stderr


def test_a_token_reads_only_its_experts_and_routers_stay_f32(headrace, tmp_path):
    sizes = {"hidden_size": 96, "intermediate_size": 32, "vocab_size": 64, "num_hidden_layers": 1}
    tiny.write_model(tmp_path, "mixtral", config={**sizes, "num_local_experts": 16})
    matrices = 2 * 96 * 96 + 2 * 32 * 96 + 2 * 3 * 32 * 96 + 64 * 96
    found = json.loads(headrace("inspect", tmp_path, "--quant", "q8", "--json").stdout)
    assert found["bytes_per_token"] == matrices * 34 / 32 + (3 + 16) * 96 * 4
    assert (
        found["geometry"].items() >= {"experts": 16, "chosen_experts": 2, "expert_ffn": 32}.items()
    )


def make_multimodal(model, prefix):
    text = json.loads((model / "config.json").read_text())
    outer = {"model_type": "gemma3", "eos_token_id": [text.pop("eos_token_id")]}
    tiny.write_json(model / "config.json", {**outer, "text_config": text, "vision_config": {}})
    vision = {"vision_tower.patch_embedding.weight": tiny.Tensor((1, 1, 2, 2), [1, 2, 3, 4])}
    edit_tensors(
        model, lambda old: vision | {prefix + n.removeprefix("model."): t for n, t in old.items()}
    )


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_the_text_model_of_a_multimodal_checkpoint(headrace, tmp_path, prefix):
    model = tiny.write_model(tmp_path, "gemma3_text")
    alone = cases.score(headrace, model, TOKENS)
    make_multimodal(model, prefix)
    assert cases.score(headrace, model, TOKENS) == alone


def test_a_multimodal_checkpoint_trains_and_merges_into_a_text_model(headrace, toy):
    run = toy(family="gemma3_text")
    make_multimodal(run.model, "language_model.model.")
    run.train()
    adapter, merged = run.home / "adapter", run.home / "merged"
    headrace("export", run.folder, "--to", adapter)
    headrace("export", run.folder, "--to", merged, "--merge")
    names = tiny.read_safetensors(adapter / "adapter_model.safetensors")
    assert all(name.startswith("base_model.model.model.language_model.layers.") for name in names)
    config = json.loads((merged / "config.json").read_text())
    assert (config["model_type"], config["eos_token_id"]) == ("gemma3_text", [tiny.TURN_END])
    adapted = cases.score(headrace, run.model, TOKENS, "--adapter", adapter)
    assert cases.worst_gap(adapted, cases.score(headrace, run.model, TOKENS)) > 0.05
    assert cases.worst_gap(adapted, cases.score(headrace, merged, TOKENS)) < cases.LOGPROB_TOLERANCE


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({}, "text_config is missing"),
        ({"text_config": {}, "quantization_config": {"bits": 4}}, "quantization_config"),
        ({"text_config": {"head_dim": 0}}, "head_dim"),
    ],
)
def test_a_multimodal_config_that_cannot_be_followed(headrace, tmp_path, config, named):
    tiny.write_json(tmp_path / "config.json", {"model_type": "gemma3", **config})
    assert named in headrace("score", tmp_path, status=2).stderr


def test_activations_beyond_f16_do_not_overflow_beside_an_f16_cache(headrace, tmp_path):
    """Gemma 3's feed-forward blocks and residual stream go far past 65,504."""

    def enlarge(name, tensor):
        large = "post_" in name or "pre_feedforward" in name
        return tensor._replace(values=[value * 1e5 for value in tensor.values]) if large else tensor

    model = tiny.write_model(tmp_path, "gemma3_text")
    edit_tensors(model, lambda old: {name: enlarge(name, tensor) for name, tensor in old.items()})
    exact, q8 = (cases.score(headrace, model, TOKENS, "--quant", quant) for quant in ("f32", "q8"))
    assert cases.worst_gap(exact, q8) < 0.5


def test_layer_types_cannot_exempt_a_layer_where_all_share_one_window(headrace, tmp_path):
    config = {"sliding_window": 9, "layer_types": cases.LAYER_TYPES}
    tiny.write_json(tmp_path / "config.json", tiny.model_config("mixtral", config))
    assert "window is in every layer" in headrace("score", tmp_path, status=2).stderr
