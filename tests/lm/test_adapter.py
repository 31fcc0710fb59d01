"""`--adapter`, against the values that PEFT recorded, and with adapters that cannot be used."""

import pytest
from support import tiny_models as tiny

from lm import model_cases as cases

FIRST = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("model"))


def refusal(headrace, model, adapter):
    return headrace("score", model, "--adapter", adapter, status=2).stderr


@pytest.mark.parametrize("name", cases.ADAPTERS)
def test_scores_and_greedy_tokens_are_those_of_peft(headrace, tmp_path, name):
    (model, adapter), theirs = cases.write_adapted(tmp_path, name), cases.expected("tiny")
    for env in cases.ISAS.values():
        ours = cases.score(headrace, model, cases.TINY_TOKENS, "--adapter", adapter, env=env)
        assert cases.worst_gap(ours, theirs[f"score lora {name}"]) < cases.LOGPROB_TOLERANCE
        answer = cases.generate(headrace, model, cases.TINY_PROMPT, "--adapter", adapter, env=env)
        assert answer["tokens"] == theirs[f"greedy lora {name}"]


@pytest.mark.parametrize("start", [True, False, "gaussian", "eva", "orthogonal"])
def test_options_that_change_no_result_are_accepted(headrace, model, tmp_path, start):
    off = {"bias": "none", "use_dora": False, "rank_pattern": {}, "modules_to_save": None}
    options = {**off, "lora_dropout": 0.1, "init_lora_weights": start}
    adapter = tiny.write_adapter(tmp_path, model, options=options)
    ours = cases.score(headrace, model, cases.TINY_TOKENS, "--adapter", adapter)
    theirs = cases.expected("tiny")["score lora llama"]
    assert cases.worst_gap(ours, theirs) < cases.LOGPROB_TOLERANCE


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("peft_type", "IA3"),
        ("use_dora", True),
        ("use_qalora", True),
        ("rank_pattern", {"q_proj": 2}),
        ("alpha_pattern", {"q_proj": 2}),
        ("bias", "all"),
        ("lora_bias", True),
        ("modules_to_save", ["lm_head"]),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("target_parameters", ["mlp.experts"]),
        ("trainable_token_indices", [3]),
        ("alora_invocation_tokens", [3]),
        ("arrow_config", {"top_k": 2}),
        *(("init_lora_weights", v) for v in ("pissa", "pissa_niter_4", "olora", "corda", "loftq")),
        *(("r", value) for value in (0, 5.5, 2000, "5")),
        *(("lora_alpha", value) for value in ("16", None, 1e300)),
    ],
)
def test_an_unsupported_option_is_refused_by_name(headrace, model, tmp_path, key, value):
    adapter = tiny.write_adapter(tmp_path, model, options={key: value})
    assert f"adapter_config.json: {key} " in refusal(headrace, model, adapter)


@pytest.mark.parametrize(
    ("family", "config"),
    [("gpt2", {}), ("llama", {"num_hidden_layers": 3}), ("llama", {"intermediate_size": 76})],
)
def test_an_adapter_of_another_model_is_refused(headrace, model, tmp_path, family, config):
    tiny.write_json(tmp_path / "config.json", tiny.model_config(family, config))
    adapter = tiny.write_adapter(tmp_path, tmp_path)
    assert "adapter_model.safetensors: tensor base_model." in refusal(headrace, model, adapter)


@pytest.mark.parametrize("half", ["A", "B"])
def test_half_a_pair_is_refused(headrace, model, tmp_path, half):
    path = tiny.write_adapter(tmp_path, model) / "adapter_model.safetensors"
    tensors = tiny.read_safetensors(path)
    del tensors[f"{FIRST}.lora_{half}.weight"]
    tiny.write_safetensors(path, tensors)
    assert FIRST in refusal(headrace, model, tmp_path)


def test_missing_and_empty_files_are_refused(headrace, model, tmp_path):
    assert "adapter_config.json" in refusal(headrace, model, tmp_path)
    path = tiny.write_adapter(tmp_path, model) / "adapter_model.safetensors"
    tiny.write_safetensors(path, {})
    assert "adapter_model.safetensors holds no" in refusal(headrace, model, tmp_path)
    path.unlink()
    assert "adapter_model.safetensors" in refusal(headrace, model, tmp_path)
