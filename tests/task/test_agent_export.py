"""What `export` writes is what was trained. tests/peers/test_export.py loads it elsewhere."""

import json

import pytest
from support import runs
from support.runs import json_lines, sampled
from support.tiny_models import FAMILIES, TEMPLATE, read_safetensors, write_model

TRAINING = {
    "learn.steps": 3,
    "learn.checkpoint_every": 1,
    "learn.max_staleness": 0,
    "rollout.quant": "f32",
}


def export(run, name, *args):
    run.export(name, "--threads=1", *args)
    return run.home / name


def check_scores(run, step, *model, tolerance=1e-4):
    """The model scores the episodes that the weights of `step` played as the actor did."""
    episodes = [episode for episode in run.episodes() if episode["step"] == step + 1]
    rows = "".join(json.dumps({"tokens": episode["tokens"]}) + "\n" for episode in episodes)
    scores = json_lines(run.headrace("score", *model, stdin=rows).stdout)
    assert episodes
    for episode, score in zip(episodes, scores, strict=True):
        ours = sampled({**episode, "logprobs": [0, *score["logprobs"]]}, "logprobs")
        assert ours == pytest.approx(sampled(episode, "logprobs"), abs=tolerance)


def dtypes(path):
    return {tensor.dtype for tensor in read_safetensors(path).values()}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_adapter_and_the_merged_model_score_as_the_actor_did(toy, family):
    run = toy(TRAINING | {"learn.lora_alpha": 5}, family=family, dtype="bf16", shards=2)
    run.train()
    check_scores(run, 2, run.model, "--quant=f32", "--adapter", export(run, "a", "--checkpoint=2"))
    check_scores(run, 2, export(run, "merged", "--checkpoint=2", "--merge"))
    with pytest.raises(AssertionError):
        check_scores(run, 2, export(run, "merged", "--merge"), tolerance=0.01)


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_a_fully_trained_run_gives_a_whole_model(toy, family):
    run = toy(TRAINING | {"learn.lora_rank": 0, "learn.lr": 0.001}, family=family)
    run.train()
    whole = export(run, "whole", "--checkpoint=2")
    check_scores(run, 2, whole)
    names = {path.name for path in run.model.iterdir()} | {"headrace-export.json"}
    assert {path.name for path in whole.iterdir()} == names
    run.train(f"model={whole}", "--fresh", "learn.steps=1")


def test_bf16(toy):
    run = toy(TRAINING)
    run.train()
    adapter = export(run, "adapter", "--dtype=bf16", "--checkpoint=2")
    merged = export(run, "merged", "--dtype=bf16", "--checkpoint=2", "--merge")
    assert dtypes(adapter / "adapter_model.safetensors") == {"bf16"}
    assert dtypes(merged / "model.safetensors") == {"bf16"}
    assert json.loads((merged / "config.json").read_text())["torch_dtype"] == "bfloat16"
    check_scores(run, 2, run.model, "--adapter", adapter, tolerance=0.2)
    check_scores(run, 2, merged, tolerance=0.2)


def test_the_template_is_the_one_that_trained(toy, headrace):
    def rendered():
        question = json.dumps({"messages": [{"role": "user", "content": "hi"}]})
        merged = export(run, "merged", "--merge")
        return json.loads(headrace("tokenize", merged, stdin=question).stdout)["text"]

    run = toy({"learn.steps": 1, "rollout.max_length": 128})
    template = run.home / "own.jinja"
    template.write_text("#" + TEMPLATE)
    run.train(f"chat_template={template}")
    assert rendered().startswith("#<|im_start|>")
    run.train("--fresh")
    assert rendered() == "hi"


def test_mistakes_are_refused(toy, headrace):
    run = toy(TRAINING)
    run.train()
    adapter, merged = export(run, "adapter"), export(run, "merged", "--merge")
    (run.checkpoint(1) / "weights.safetensors").write_text("")
    base = (run.model / "model.safetensors").read_bytes()
    for args, words in [
        ([], "--to is missing"),
        (["--to=out", "--dtype=q8"], "f32 or bf16"),
        (["--to=out", "--checkpoint=9"], "choose from last, 3, 2, 1"),
        (["--to=out", "--checkpoint=1"], "damaged"),
        (["--to", run.model, "--merge"], "base model's own folder"),
        (["--to", adapter, "--merge"], "holds an adapter"),
        (["--to", merged], "holds a whole model"),
    ]:
        assert words in headrace("export", run.folder, *args, cwd=run.home, status=2).stderr
    assert not (run.home / "out").exists()
    assert (run.model / "model.safetensors").read_bytes() == base
    done = headrace("export", run.folder, "--to", adapter, "--json")
    assert json.loads(done.stdout) == {"folder": str(adapter), "step": 3}


def test_another_model_is_never_overwritten(toy):
    run = toy({"learn.steps": 1})
    run.train()
    other = write_model(run.home / "other")
    before = {path: path.read_bytes() for path in other.iterdir()}
    done = run.headrace("export", run.folder, "--merge", "--to", other, status=2)
    assert "that no export wrote" in done.stderr
    assert {path: path.read_bytes() for path in other.iterdir()} == before


def test_an_export_is_run_with_the_template_that_it_trained_with(toy):
    run = toy({"learn.steps": 1, "chat_template": "own.jinja", "template_args": {"mark": "abcde"}})
    (run.home / "own.jinja").write_text("{{ mark }}" + runs.TEMPLATE)
    run.train()
    adapter, merged = run.home / "adapter", run.home / "merged"
    run.headrace("export", run.folder, "--to", adapter)
    run.headrace("export", run.folder, "--to", merged, "--merge")

    def prompt_tokens(*model):
        flags = ["--chat", "--prompt=0", "--max-tokens=1", "--json"]
        return json.loads(run.headrace("generate", *model, *flags).stdout)["prompt_tokens"]

    assert prompt_tokens(run.model, "--adapter", adapter) == prompt_tokens(merged) > 1
    assert prompt_tokens(run.model) == 1
