"""PEFT and transformers load what `export` writes, and score as we do."""

import json
import warnings

import pytest
import torch
from peers.model_reference import load, logprobs
from peft import AutoPeftModelForCausalLM
from support.tiny_models import ALL_FAMILIES, MIXTURES, encode_text
from transformers import AutoTokenizer

TOKENS = encode_text("<|im_start|>user\nAdd 2 and 3.<|im_end|>")


def ours(run, *model):
    done = run.headrace("score", *model, "--quant=f32", stdin=json.dumps({"tokens": TOKENS}))
    return json.loads(done.stdout)["logprobs"]


def theirs(model):
    with torch.no_grad():
        return pytest.approx(logprobs(model, TOKENS).tolist(), abs=1e-3)


def export(run, name, *args):
    run.export(name, *args)
    return run.home / name


@pytest.mark.parametrize("targets", ["all-linear", "some"])
@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_lora(toy, family, targets):
    if targets == "some":
        targets = ["c_attn", "mlp.c_proj"] if family == "gpt2" else ["k_proj", "up_proj"]
        targets = ["k_proj"] if family in MIXTURES else targets
    run = toy({"learn.lora_targets": targets, "learn.lora_alpha": 5.5}, family=family, dtype="bf16")
    run.train()
    adapter = export(run, "adapter")
    expected = ours(run, run.model, "--adapter", adapter)
    assert expected != pytest.approx(ours(run, run.model), abs=0.05)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # how PEFT reports missing tensors
        assert expected == theirs(load(run.model, adapter))
    assert expected == theirs(load(export(run, "merged", "--merge")))
    # This finds the base model by itself.
    found = AutoPeftModelForCausalLM.from_pretrained(
        adapter, dtype=torch.float32, experts_implementation="eager"
    )
    assert expected == theirs(found.eval())


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_all_weights(toy, family, dtype):
    run = toy({"learn.lora_rank": 0, "learn.lr": 0.001}, family=family)
    run.train()
    whole = export(run, "whole", "--dtype", dtype)
    assert ours(run, whole) != pytest.approx(ours(run, run.model), abs=0.05)
    assert ours(run, whole) == theirs(load(whole))
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    tokenizer = AutoTokenizer.from_pretrained(whole)
    assert tokenizer.apply_chat_template(messages, tokenize=False) == "ab<|im_end|>"
