"""`export --gguf`, read back by Headrace. tests/peers hands the same files to llama.cpp."""

import json

import pytest
from support import gguf_files, tiny_models
from support.gguf_files import CASES, read_gguf
from support.runs import edit_json

TOKENS = tiny_models.encode_text("<|im_start|>The mill wheel turns while water comes.")
BRIEF = {"learn.steps": 1, "learn.batch": 1, "learn.lr": 0.05}


def score(run, *model):
    done = run.headrace("score", *model, "--threads=1", stdin=json.dumps({"tokens": TOKENS}))
    return json.loads(done.stdout)["logprobs"]


def trained(toy, settings=None, **model):
    run = toy(BRIEF | (settings or {}), **model)
    run.train()
    return run


@pytest.mark.parametrize("case", CASES)
def test_the_file_is_the_merged_model(toy, case):
    family, config = CASES[case]
    targets = ["all-linear", *(("experts", "router") if family in tiny_models.MIXTURES else ())]
    run = trained(toy, {"learn.lora_targets": targets}, family=family, config=config)
    run.export("merged", "--merge")
    run.export("out", "--gguf", "--dtype=f32")
    expected = score(run, run.home / "merged")
    assert expected != pytest.approx(score(run, run.model), abs=0.05)
    assert score(run, run.home / "out/model.gguf") == pytest.approx(expected, abs=1e-4)


def test_types(toy):
    run = trained(toy, {"learn.lora_rank": 0}, config={"hidden_size": 64, "head_dim": 16})
    run.export("whole")
    config = json.loads((run.model / "config.json").read_text())
    whole = tiny_models.read_safetensors(run.home / "whole/model.safetensors")
    expected = gguf_files.convert_tensors(config, whole)
    for flags, kind in [((), "F16"), (("--dtype=bf16",), "BF16"), (("--dtype=q8",), "Q8_0")]:
        run.export("new/m.gguf", *flags)
        tensors = read_gguf(run.home / "new/m.gguf")[1]
        assert tensors.keys() == expected.keys()
        for name, tensor in expected.items():
            # Rows of 75 are no whole blocks.
            fitting = "F16" if kind == "Q8_0" and tensor.shape[-1] % 32 else kind
            assert tensors[name] == gguf_files.store(tensor, "F32" if "norm" in name else fitting)


def test_template_and_modelfile(toy, tmp_path):
    template = tmp_path / "own.jinja"
    template.write_text('{{ greeting.text }}{{ greeting.more is none }} """' + tiny_models.TEMPLATE)
    greeting = {"text": 'Say "null" \\ {{ é }}', "more": None}
    run = toy(BRIEF | {"chat_template": str(template), "template_args": {"greeting": greeting}})
    edit_json(run.model / "config.json", eos_token_id=[258, 256])
    run.train("rollout.max_length=200", "learn.bucket=1024")
    done = run.export("out", "--gguf", "--json")
    file = run.home / "out/model.gguf"
    assert json.loads(done.stdout) == {"folder": str(file.parent), "file": str(file), "step": 1}

    chat = json.dumps({"messages": [{"role": "user", "content": "Hi"}]})
    opening = greeting["text"] + 'True """<|im_start|>user\n'
    rendered = json.loads(run.headrace("tokenize", file, stdin=chat).stdout)
    assert rendered["text"].startswith(f"{opening}Hi<|im_end|>\n")
    assert rendered["tokens"] == tiny_models.encode_text(rendered["text"])
    metadata = read_gguf(file)[0]
    assert {metadata[f"tokenizer.ggml.{name}_token_id"] for name in ("eos", "eot")} == {256, 258}

    modelfile = (file.parent / "Modelfile").read_text()
    assert modelfile.startswith('FROM "./model.gguf"\nTEMPLATE """')
    assert modelfile.count('"""') == 2
    quoted = json.dumps(opening, ensure_ascii=False)
    assert f'(eq $last "start") (eq .Role "user") }}}}{{{{ {quoted} }}}}' in modelfile
    assert r'eq $last "tool" }}{{ "<|im_end|>\n<|im_start|>assistant\n" }}' in modelfile
    assert 'PARAMETER stop "<|im_end|>"\nPARAMETER stop "<|endoftext|>"\n' in modelfile

    run.export("out/second one.gguf")
    assert (file.parent / "Modelfile").read_text() == modelfile
    second = (file.parent / "second one.gguf.Modelfile").read_text()
    assert second == modelfile.replace("model.gguf", "second one.gguf")


def test_a_run_from_a_gguf_file(toy):
    first = trained(toy, config=CASES["llama3"][1])
    first.export("base.gguf")
    base = first.home / "base.gguf"
    run = trained(toy, {"model": str(base)})
    run.export("adapter")
    run.export("merged", "--merge")
    run.export("again.gguf", "--dtype=f32")
    expected = pytest.approx(score(run, base, "--adapter", run.home / "adapter"), abs=1e-3)
    assert score(run, run.home / "merged") == expected
    assert score(run, run.home / "again.gguf") == expected
    assert "the base model itself" in run.export(base, status=2).stderr
    assert "must be f32 or bf16, unless" in run.export("x", "--dtype=q8", status=2).stderr
    assert "must be f16, q8, bf16 or f32" in run.export("x.gguf", "--dtype=q5", status=2).stderr
    assert "leave quotes" in run.export('a"b.gguf', status=2).stderr


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("llama", {"hidden_act": "gelu_new"}, "this activation function"),
        ("qwen2", {"rope_scaling": gguf_files.LLAMA3}, "this type of rope scaling"),
        (
            "qwen2",
            {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 0},
            "a sliding window",
        ),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("gemma3_text", {}, "query_pre_attn_scalar"),
        ("qwen3_moe", {"norm_topk_prob": False}, "norm_topk_prob off"),
        ("qwen3_moe", {"mlp_only_layers": [0]}, "dense layers"),
    ],
)
def test_what_llama_cpp_would_compute_differently_is_refused(toy, family, changes, cause):
    run = trained(toy, family=family, config=changes | {"num_hidden_layers": 1})
    assert cause in run.export("out", "--gguf", status=2).stderr
    assert not (run.home / "out").exists()
