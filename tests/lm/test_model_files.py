"""Model folders that are unusual, unsupported or damaged."""

import json
import math
import random
import shutil

import pytest
from support import tiny_models as tiny

from lm import model_cases as cases

ROW = '{"tokens": [1, 2, 3]}\n'
DOWN, NORM = "model.layers.1.mlp.down_proj.weight", "model.norm.weight"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {family: tiny.write_model(root / family, family) for family in tiny.FAMILIES}


@pytest.fixture
def model(pristine, tmp_path):
    return shutil.copytree(pristine["llama"], tmp_path / "model")


def refusal(headrace, model):
    """The one-line message, which both commands must give."""
    scoring = headrace("score", model, stdin=ROW, status=2)
    generating = headrace("generate", model, "--prompt", "a", status=2)
    assert scoring.stdout == generating.stdout == ""
    assert scoring.stderr == generating.stderr and scoring.stderr.count("\n") == 1
    return scoring.stderr


def change_tensors(model, change):
    tensors = change(tiny.read_safetensors(model / "model.safetensors"))
    tiny.write_safetensors(model / "model.safetensors", {n: t for n, t in tensors.items() if t})


def check_scores(headrace, model, name):
    ours = cases.score(headrace, model, cases.TINY_TOKENS)
    assert cases.worst_gap(ours, cases.expected("tiny")[f"score {name}"]) < cases.LOGPROB_TOLERANCE


@pytest.mark.parametrize("model_type", ["mamba", "Llama", None, 7])
def test_an_unsupported_family_is_refused_with_the_list(headrace, model, model_type):
    tiny.write_json(model / "config.json", tiny.model_config("llama", {"model_type": model_type}))
    message = refusal(headrace, model)
    assert "config.json: model_type is" in message
    assert all(family in message for family in (*tiny.ALL_FAMILIES, tiny.PIPELINE))


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("llama", "quantization_config", {"quant_method": "gptq"}),
        ("llama", "rope_interleaved", True),
        ("llama", "is_causal", False),
        ("llama", "hidden_act", "relu"),
        ("llama", "partial_rotary_factor", 0.5),
        *(
            ("llama", key, rope)
            for key in ("rope_scaling", "rope_parameters")
            for rope in (
                {"rope_type": "yarn", "factor": 4.0},
                {"type": "dynamic", "factor": 2.0},
                {"rope_type": "linear"},
                {"rope_type": "llama3", "factor": 8.0},
                {"rope_type": 3},
                {"full_attention": {"rope_type": "linear", "factor": 2.0}},
                "linear",
            )
        ),
        ("llama", "use_sliding_window", True),
        ("qwen2", "use_sliding_window", 1),
        ("mixtral", "sliding_window", 0),
        ("mixtral", "num_local_experts", 0),
        ("mixtral", "num_experts_per_tok", 6),
        ("qwen3_moe", "num_experts", 10**6),
        ("qwen3_moe", "decoder_sparse_step", 0),
        *(("qwen3_moe", "mlp_only_layers", value) for value in (1, [-1], ["0"])),
        ("qwen3_moe", "norm_topk_prob", 1),
        ("granitemoe", "logits_scaling", 0),
        *((tiny.PIPELINE, "dense_delay", value) for value in (-1, 17, "1")),
        *((tiny.PIPELINE, "expert_delay", value) for value in (1.5, 2**40, True)),
        *((tiny.PIPELINE, "routing", value) for value in ("early", 1)),
        *((tiny.PIPELINE, "num_blocks", value) for value in (0, 4)),
        (tiny.PIPELINE, "mlp_only_layers", [0]),
        ("llama", "num_blocks", 2),
        (tiny.PIPELINE, "num_experts", 0),
        (tiny.PIPELINE, "moe_intermediate_size", None),
        ("llama", "dense_delay", 1),
        ("qwen3_moe", "expert_delay", 2),
        ("gemma3_text", "attn_logit_softcapping", 50.0),
        ("gemma3_text", "final_logit_softcapping", 30.0),
        ("gemma3_text", "use_bidirectional_attention", True),
        ("gemma3_text", "sliding_window_pattern", 0),
        ("gemma3_text", "layer_types", ["sliding_attention"]),
        ("gemma3_text", "layer_types", ["sliding_attention", "chunked_attention"]),
        ("gemma3_text", "rope_scaling", {"rope_type": "yarn", "factor": 4.0}),
        ("gemma3_text", "rope_parameters", {"rope_type": "linear", "factor": 2.0}),
        ("gemma3_text", "rope_parameters", {"sliding_attention": {"rope_type": "yarn"}}),
        ("qwen3", "layer_types", ["full_attention", "sliding_attention"]),
        ("gpt2", "activation_function", "gelu"),
        ("gpt2", "add_cross_attention", True),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "scale_attn_weights", False),
        *(("llama", "hidden_size", value) for value in (None, 0, -60, 60.5, "60", 2**40)),
        ("llama", "num_hidden_layers", 10**6),
        ("llama", "num_key_value_heads", 4),
        ("llama", "head_dim", 9),
        ("llama", "rms_norm_eps", -1),
        ("llama", "rope_theta", "high"),
        ("llama", "attention_bias", "true"),
        ("llama", "tie_word_embeddings", 1),
        ("gpt2", "n_head", 4),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused_by_key(headrace, tmp_path, family, key, value):
    tiny.write_json(tmp_path / "config.json", tiny.model_config(family, {key: value}))
    assert key in refusal(headrace, tmp_path).partition("config.json: ")[2]


def test_keys_that_are_off_and_a_config_as_editors_save_it(headrace, model):
    off = {"rope_scaling": None, "use_sliding_window": False, "sliding_window": 4, "head_dim": None}
    config = {**tiny.model_config("llama"), **off, "layer_types": ["full_attention"] * 2}
    text = json.dumps(config, indent=1)
    (model / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    check_scores(headrace, model, "llama")


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
@pytest.mark.parametrize("text", ["", '{"model_type": "lla', "[]"])
def test_a_config_that_is_no_json_object(headrace, model, file, text):
    (model / file).write_text(text)
    assert file in refusal(headrace, model)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_missing_file(headrace, model, file):
    (model / file).unlink()
    assert file in refusal(headrace, model)


def test_a_cut_off_file(headrace, model):
    path, rng = model / "model.safetensors", random.Random(0)
    whole = path.read_bytes()
    body = 8 + int.from_bytes(whole[:8], "little")
    edges = [0, 1, 7, 8, 9, body - 1, body, body + 1, 4096, len(whole) - 1]
    for length in edges + rng.sample(range(body), 8) + rng.sample(range(len(whole)), 12):
        path.write_bytes(whole[:length])
        assert "model.safetensors is cut off" in refusal(headrace, model), length


def test_a_damaged_header_never_crashes(headrace, model):
    path, rng = model / "model.safetensors", random.Random(1)
    whole = path.read_bytes()
    digits = [i for i in range(int.from_bytes(whole[:8], "little")) if whole[i : i + 1].isdigit()]
    for place in [*range(8), *rng.sample(digits, 50)]:
        path.write_bytes(whole[:place] + bytes([rng.choice(b'0189-.e"]')]) + whole[place + 1 :])
        done = headrace("score", model, stdin=ROW, status=None)
        assert done.returncode == 0 or (done.returncode == 2 and path.name in done.stderr), place


def test_a_git_lfs_pointer(headrace, model):
    (model / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(headrace, model)


def test_shards_come_from_the_index_and_all_must_be_there(headrace, tmp_path):
    model = tiny.write_model(tmp_path, shards=3)
    (model / "model-00004-of-00003.safetensors").write_text("left over")
    check_scores(headrace, model, "llama")
    (model / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors" in refusal(headrace, model)


@pytest.mark.parametrize("places", [None, {}, {NORM: 1}, {NORM: "../model/moved.safetensors"}])
def test_a_bad_index(headrace, model, places):
    (model / "model.safetensors").rename(model / "moved.safetensors")
    tiny.write_json(model / "model.safetensors.index.json", {"weight_map": places})
    assert "model.safetensors.index.json" in refusal(headrace, model)


@pytest.mark.parametrize(
    ("name", "tensor", "complaint"),
    [
        (DOWN, None, "has no tensor"),
        (NORM, None, "has no tensor"),
        (DOWN, tiny.Tensor((75, 60), [0] * 4500), "is 75 x 60, but the config calls for 60 x 75"),
        (NORM, tiny.Tensor((59,), [0] * 59), "the config calls for"),
        (NORM, tiny.Tensor((60,), [0] * 59), "fills its 236 bytes"),
        (NORM, tiny.Tensor((), [0]), "not a vector or matrix"),
        (DOWN, tiny.Tensor((1, 60, 75), [0] * 4500), "not a vector or matrix"),
        (DOWN, tiny.Tensor((60, 75), [0] * 4500, "i8"), "has type I8"),
    ],
)
def test_a_bad_tensor_is_named(headrace, model, name, tensor, complaint):
    change_tensors(model, lambda tensors: {**tensors, name: tensor})
    message = refusal(headrace, model)
    assert name in message and complaint in message


def test_an_untied_model_needs_its_head(headrace, model):
    tiny.write_json(model / "config.json", tiny.model_config("llama", cases.UNTIED))
    assert "has no tensor lm_head.weight" in refusal(headrace, model)


def test_a_stored_head_that_differs_is_used_though_the_config_ties_it(headrace, tmp_path):
    model = tiny.write_model(tmp_path, "qwen2")
    tiny.write_json(model / "config.json", tiny.model_config("qwen2", cases.TIED))
    check_scores(headrace, model, "qwen2")


def test_a_stored_copy_of_the_embedding_stays_tied(tool, model):
    change_tensors(model, lambda old: {**old, "lm_head.weight": old["model.embed_tokens.weight"]})
    _, gradient = cases.policy_gradient(tool, model, model, None, cases.step_groups())
    assert "lm_head.weight" not in tiny.read_header(gradient.read_bytes())


def test_gpt2_as_it_was_published_has_no_prefix_and_stores_its_masks(headrace, tmp_path):
    mask = {"h.0.attn.bias": tiny.Tensor((1, 1, 2, 2), [1, 0, 1, 1])}
    model = tiny.write_model(tmp_path, "gpt2")
    change_tensors(model, lambda old: mask | {n.partition(".")[2]: t for n, t in old.items()})
    check_scores(headrace, model, "gpt2")


@pytest.mark.parametrize("quant", ["f32", "bf16", "q8"])
def test_weights_that_are_not_numbers(headrace, model, quant):
    damaged = tiny.Tensor((60, 75), [math.nan] + [0.1] * 4499)
    change_tensors(model, lambda tensors: {**tensors, DOWN: damaged})
    for words in (["score"], ["generate", "--prompt", "a"]):
        done = headrace(*words, model, "--quant", quant, stdin=ROW, status=2)
        assert "not finite" in done.stderr
