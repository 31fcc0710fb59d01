"""Every family trains, mixtures of experts with their routers and experts too."""

import json
import re
from pathlib import Path

import pytest
from lm.model_cases import LOGPROB_TOLERANCE, TINY_TOKENS, score, worst_gap
from support import tiny_models as tiny
from support.runs import LESSON

FULL = {"learn.lora_rank": 0, "learn.lr": 0.002}
EVERYTHING = ["all-linear", "experts", "router"]


def shapes(path):
    return {
        name: entry["shape"] for name, (entry, _) in tiny.read_header(path.read_bytes()).items()
    }


# tests/run/test_learning.py has the other families.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gemma3_text", {"learn.lr": 0.005}),
        ("qwen3_moe", {"rollout.quant": "q8", "learn.lr": 0.005}),
        ("qwen3_moe", FULL),
        ("mixtral", {"learn.lora_targets": ["experts"], "rollout.quant": "q4"}),
        ("mixtral", FULL | {"learn.balance": 0.01}),
        ("granitemoe", {"learn.lora_targets": EVERYTHING, "learn.lr": 0.005}),
        ("granitemoe", FULL | {"learn.recompute": True}),
    ],
    ids=str,
)
def test_it_learns(toy, family, settings):
    run = toy(LESSON | settings, env={"reward": "toy"}, family=family)
    assert run.evaluate("--base")["success_rate"] == 0
    run.train()
    assert run.evaluate()["success_rate"] == 1


@pytest.mark.parametrize("family", tiny.MIXTURES)
def test_an_export_has_the_published_names_and_every_tensor_in_its_place(toy, tmp_path, family):
    run = toy(FULL | {"learn.steps": 1, "learn.lr": 1e-4}, family=family, stacked=True)
    run.train()
    run.export("whole", "--dtype=f32")
    before = tiny.read_safetensors(tiny.write_model(tmp_path / "p", family) / "model.safetensors")
    after = tiny.read_safetensors(run.home / "whole/model.safetensors")
    assert {n: t.shape for n, t in after.items()} == {n: t.shape for n, t in before.items()}
    for name, tensor in before.items():
        gap = worst_gap(after[name].values, tensor.values)
        assert gap < 1.01e-4 and (gap > 5e-5 or ".experts." in name), name  # one may sit idle


@pytest.mark.parametrize("target", ["experts", "router"])
def test_experts_and_routers_are_exported_merged(toy, headrace, target):
    run = toy({"learn.lora_targets": target, "rollout.quant": "f32"}, family="granitemoe")
    assert "--merge" in run.train()
    complaint = run.export("out", status=2).stderr
    assert f"'{target}'" in complaint and "--merge" in complaint
    run.export("out", "--merge", "--dtype=f32")
    # The checkpoint has PEFT's names, which Headrace reads.
    adapter = tiny.write_adapter(run.home / "adapter", run.model, rank=4, alpha=8)
    (adapter / "adapter_model.safetensors").write_bytes(run.weights())
    part = ".mlp.experts." if target == "experts" else ".mlp.gate."
    assert all(part in name for name in shapes(adapter / "adapter_model.safetensors"))
    adapted = score(headrace, run.model, TINY_TOKENS, "--adapter", adapter)
    assert worst_gap(adapted, score(headrace, run.model, TINY_TOKENS)) > 0.05
    assert worst_gap(adapted, score(headrace, run.home / "out", TINY_TOKENS)) < LOGPROB_TOLERANCE


def test_all_linear_is_attention_and_dense_layers(toy):
    run = toy({"learn.steps": 1}, family="qwen3_moe", config={"mlp_only_layers": [1]})
    assert "--merge" not in run.train()
    run.export("out")
    modules = tiny.projections(json.loads((run.model / "config.json").read_text()))
    names = {f"base_model.model.{m}.lora_{half}.weight" for m in modules for half in "AB"}
    assert shapes(run.home / "out/adapter_model.safetensors").keys() == names
    targets = json.loads((run.home / "out/adapter_config.json").read_text())["target_modules"]
    assert set(targets) == {module.rpartition(".")[2] for module in modules}


@pytest.mark.parametrize(
    ("family", "target", "listed"),
    [("mixtral", "gate_proj", "o_proj, experts, router"), ("llama", "experts", "down_proj")],
)
def test_a_target_that_the_family_lacks(toy, family, target, listed):
    complaint = toy({"learn.lora_targets": target}, family=family).train(status=2)
    assert f"'{target}'" in complaint and complaint.strip().endswith(listed)


def available_memory():
    available = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024
    group = Path("/sys/fs/cgroup/memory.max")
    limit = group.read_text().strip() if group.exists() else "max"
    return min(available, int(limit)) if limit.isdigit() else available


@pytest.mark.slow
def test_recomputing_changes_no_bit_and_starts_when_memory_is_short(toy):
    keys = {"learn.steps": 1, "learn.max_staleness": 0, "learn.lora_targets": EVERYTHING}
    sizes = {"num_hidden_layers": 8, "num_local_experts": 16, "num_experts_per_tok": 16}
    run = toy(keys, family="mixtral", config=sizes | {"intermediate_size": 3})
    # Kept, a row takes 76 KB, and otherwise 20. Few rows are used, so little is ever touched.
    bucket = f"learn.bucket={available_memory() // 110_000}"
    trained = set()

    def planned(*overrides):
        log = run.train("--fresh", *overrides)
        trained.add(run.weights())
        size, unit = re.search(r"([\d.]+) ([MG])iB", log).groups()
        return "memory is short" in log, float(size) * (1024 if unit == "G" else 1)

    some = "learn.bucket=8192"
    kept, again = (planned(some, f"learn.recompute={word}") for word in ("never", "always"))
    assert again[1] < kept[1] / 2 and not kept[0]
    assert planned(some) == planned(some, "learn.recompute=false") == kept
    assert planned(some, "learn.recompute=true") == again
    short, size = planned(bucket)
    assert short and size * 2**20 < available_memory() / 3
    assert len(trained) == 1


def test_balancing_is_off_by_default_and_levels_the_loads(toy):
    keys = {"learn.lora_targets": "router", "learn.max_staleness": 0, "learn.steps": 12}
    run = toy(keys, env={"turns": 1, "prompt": "x" * 20}, family="mixtral")

    def train(*overrides):
        run.train("--fresh", *overrides)
        return run.weights(), [line["balance_loss"] for line in run.metrics()]

    usual, (_, balanced) = train(), train("learn.balance=10")
    assert train("learn.balance=0") == train("learn.balance=auto") == usual
    # Level loads give 2, the number of experts that a row chooses.
    assert balanced[0] == usual[1][0] > 2.5 and balanced[-1] < 2.5 < usual[1][-1]
    assert "learn.balance is" in run.train("learn.balance=-1", status=2)


def test_a_dense_model_has_nothing_to_balance(toy):
    run = toy({"learn.balance": 1, "learn.steps": 1})
    run.train()
    assert "balance_loss" not in run.metrics()[0]


def test_pretraining_balances_by_the_coefficient_of_the_model(headrace, tmp_path):
    model = tiny.write_model(tmp_path / "model", "granitemoe", config={"router_aux_loss_coef": 0.5})
    (model / "model.safetensors").unlink()
    (tmp_path / "text.txt").write_text("The race brings water to the wheel.\n" * 40)
    learn = {"steps": 2, "lora_rank": 0}
    keys = {"task": "pretrain", "model": "model", "data": "text.txt", "run": "run", "learn": learn}
    tiny.write_json(tmp_path / "c.yaml", keys | {"rollout": {"max_length": 32}})

    def train(balance):
        headrace("train", tmp_path / "c.yaml", "--fresh", "--threads=1", f"learn.balance={balance}")
        return (tmp_path / "run/checkpoints/step-000002/weights.safetensors").read_bytes()

    assert train("auto") == train(0.5) != train(0)
