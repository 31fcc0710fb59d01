"""The loss and gradient of a GRPO step, against the values that PyTorch and PEFT recorded."""

import pytest
from support import tiny_models as tiny

from lm import model_cases as cases

GROUPS = cases.step_groups()
SMALL = cases.small_bucket(GROUPS)
PLANS = {
    "whole": {},
    "scalar": {"env": cases.ISAS["scalar"]},
    "split": {"bucket": SMALL},
    "recompute": {"recompute": True},
    "split-recompute": {"bucket": SMALL + 50, "recompute": True},
}
STEPS = [*cases.TRAINED_MODELS, *(f"lora {name}" for name in cases.TRAINED_ADAPTERS)]


def write(folder, name):
    if name.startswith("lora "):
        return cases.write_adapted(folder, name.removeprefix("lora "))
    return cases.write_model(folder, name), None


def check(figures, gradient, expected, tolerance=cases.FINGERPRINT_TOLERANCE):
    assert 0.1 < expected["figures"]["capped_share"] < 0.9
    ours = {key: figures[key] for key in expected["figures"]}
    assert ours == pytest.approx(expected["figures"], rel=1e-3)
    tensors = cases.file_fingerprints(gradient).items()
    errors = {
        name: cases.fingerprint_error(found, wanted)
        for (name, found), wanted in zip(tensors, expected["tensors"], strict=True)
    }
    assert not {name: e for name, e in errors.items() if not e < tolerance}


@pytest.mark.parametrize("name", STEPS)
def test_gradient_is_pytorchs_under_every_plan(tool, tmp_path, name):
    model, adapter = write(tmp_path, name)
    for plan in PLANS.values():
        result = cases.policy_gradient(tool, tmp_path, model, adapter, GROUPS, **plan)
        check(*result, cases.expected("tiny")[f"step {name}"])


@pytest.mark.parametrize("name", ["step", "step lora"])
def test_gradient_of_the_real_model(headrace, tool, tmp_path, real_model, name):
    def encode(text):
        return cases.answers(headrace, "tokenize", real_model, [{"text": text}])[0]["tokens"]

    groups, adapter, plan = cases.step_groups(encode), None, {}
    if name == "step lora":
        adapter = cases.write_real_adapter(tmp_path, real_model)
        plan = {"quant": "bf16", "recompute": True, "bucket": cases.small_bucket(groups)}
    figures, gradient = cases.policy_gradient(tool, tmp_path, real_model, adapter, groups, **plan)
    # Over 30 layers, rounding in f32 alone reaches the tighter tolerance of the tiny models.
    check(figures, gradient, cases.expected("real")[name], cases.GRADIENT_TOLERANCE)
    gradient.unlink()  # half a gigabyte


def test_prefixes_are_computed_once_and_a_small_bucket_splits_groups(tool, tmp_path):
    model = tiny.write_model(tmp_path)
    prefixes = {
        (group["temperature"], *episode["tokens"][:end])
        for group in GROUPS
        for episode in group["episodes"]
        for end in range(1, len(episode["tokens"]))
        if any(episode["mask"][end:]) and not episode["failed"]
    }
    whole, _ = cases.policy_gradient(tool, tmp_path, model, None, GROUPS)
    split, _ = cases.policy_gradient(tool, tmp_path, model, None, GROUPS, bucket=SMALL)
    assert (whole["batches"], whole["rows"]) == (1, len(prefixes))
    assert split["batches"] > len(GROUPS)


@pytest.mark.parametrize("name", ["qwen3", "gpt2", "lora qwen2"])
def test_threads_and_recomputing_change_no_bit(tool, tmp_path, name):
    model, adapter = write(tmp_path, name)
    results = {
        cases.policy_gradient(tool, tmp_path, model, adapter, GROUPS, **plan)[1].read_bytes()
        for plan in ({"threads": 1}, {"threads": 3}, {"recompute": True})
    }
    assert len(results) == 1


@pytest.mark.parametrize("failures", [0, 2, 3])
def test_a_group_without_two_different_rewards_teaches_nothing(tool, tmp_path, failures):
    episodes = [
        {**episode, "reward": 9 if index < failures else 1, "failed": index < failures}
        for index, episode in enumerate(GROUPS[1]["episodes"])
    ]
    groups = [{"temperature": 1, "episodes": episodes}]
    figures, path = cases.policy_gradient(tool, tmp_path, tiny.write_model(tmp_path), None, groups)
    assert figures["loss"] == 0
    assert not any(any(tensor.values) for tensor in tiny.read_safetensors(path).values())


@pytest.mark.parametrize(
    "config", [{"vocab_size": tiny.TURN_END}, {"max_position_embeddings": SMALL}]
)
def test_episodes_that_do_not_fit_the_model_are_refused(tool, tmp_path, config):
    model = tiny.write_model(tmp_path, config=config)
    assert "another model" in cases.policy_gradient(tool, tmp_path, model, None, GROUPS, status=1)


def test_an_episode_longer_than_the_bucket_is_refused(tool, tmp_path):
    model = tiny.write_model(tmp_path)
    error = cases.policy_gradient(tool, tmp_path, model, None, GROUPS, bucket=SMALL - 1, status=2)
    assert "does not fit" in error
