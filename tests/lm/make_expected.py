"""Writes data/: what transformers, PEFT and PyTorch make of the cases in model_cases.py.

With a Python that has them: PYTHONPATH=tests python tests/lm/make_expected.py [tiny] [real]
"""

import json
import sys
import tempfile
from pathlib import Path

from conftest import REAL_MODEL
from huggingface_hub import snapshot_download
from peers import model_reference as reference
from transformers import AutoTokenizer

from lm import model_cases as cases


def scores(model, tokens) -> list[float]:
    return [round(value, 5) for value in reference.score(model, tokens)]


def step(model, groups) -> dict:
    figures, gradient = reference.grpo_step(model, groups)
    tensors = [cases.fingerprint(gradient[name].flatten().numpy()) for name in sorted(gradient)]
    return {"figures": figures, "tensors": tensors}


def tiny_values(scratch: Path):
    for name in cases.MODELS:
        folder = cases.write_model(scratch / name, name)
        model = reference.load(folder)
        yield f"score {name}", scores(model, cases.TINY_TOKENS)
        yield f"greedy {name}", reference.greedy(model, folder, cases.TINY_PROMPT)
        for quant in reference.ROUNDINGS if name in cases.QUANTISED_MODELS else ():
            rounded = reference.load(folder, quant=quant)
            yield f"score {name} {quant}", scores(rounded, cases.TINY_TOKENS)
        if name in cases.TRAINED_MODELS:
            yield f"step {name}", step(model, cases.step_groups())
    for name in cases.ADAPTERS:
        folder, adapter = cases.write_adapted(scratch / f"lora {name}", name)
        model = reference.load(folder, adapter)
        yield f"score lora {name}", scores(model, cases.TINY_TOKENS)
        yield f"greedy lora {name}", reference.greedy(model, folder, cases.TINY_PROMPT)
        if name in cases.TRAINED_ADAPTERS:
            yield f"step lora {name}", step(model, cases.step_groups())
    for name, settings in cases.OPTIMIZERS.items():
        result = reference.optimizer_steps(settings, **cases.optimizer_problem())
        movement = cases.fingerprint(cases.movement(result["parameters"]))
        yield f"optimizer {name}", {"norms": result["norms"], "movement": movement}


def real_values(scratch: Path):
    folder = snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"])
    rows = reference.tokenize(folder, cases.REAL_ROWS)
    groups = cases.step_groups(AutoTokenizer.from_pretrained(folder).encode)
    model = reference.load(folder)
    yield "tokenize", rows
    yield "score", scores(model, rows[0]["tokens"])
    yield "greedy", reference.greedy(model, folder, cases.REAL_PROMPT)
    yield "step", step(model, groups)
    yield "score q8", scores(reference.load(folder, quant="q8"), rows[0]["tokens"])
    yield (
        "step lora",
        step(reference.load(folder, cases.write_real_adapter(scratch, folder)), groups),
    )


if __name__ == "__main__":
    makers = {"tiny": tiny_values, "real": real_values}
    for name in sys.argv[1:] or makers:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [{"case": case, "value": value} for case, value in makers[name](Path(scratch))]
        lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
        (cases.DATA / f"{name}.jsonl").write_text("".join(lines))
