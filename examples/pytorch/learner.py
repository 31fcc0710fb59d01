"""A PyTorch and transformers learner on Headrace's batches: GRPO on all weights, one update each.

python learner.py ../calculator.yaml --act learn.lora_rank=0 learn.lr=1e-5
"""

import sys
import time
from collections.abc import Mapping
from typing import Any

import torch
from headrace.learner import Batch, Learner, Part
from safetensors.torch import load_file, save, save_file
from transformers import AutoModelForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def loss_of(model: Any, arrays: Part, largest_weight: float) -> torch.Tensor:
    part = {name: torch.from_numpy(values[0]).to(DEVICE) for name, values in arrays.items()}
    # Episodes share the rows of their prompt, so the mask is that of a tree.
    rows = torch.arange(len(part["tokens"]), device=DEVICE)
    seen = (rows <= rows[:, None]) & (rows[:, None] < part["ends"])
    logits = model(
        input_ids=part["tokens"][None],
        position_ids=part["positions"][None],
        attention_mask=torch.where(seen, 0.0, -torch.inf)[None, None],
        logits_to_keep=part["rows"].long(),
    ).logits[0]
    logprobs = -torch.nn.functional.cross_entropy(
        logits / part["temperatures"][:, None], part["targets"].long(), reduction="none"
    )
    importance = (logprobs.detach() - part["logprobs"]).exp().clamp(max=largest_weight)
    ratio = (logprobs - logprobs.detach()).exp()
    return -(part["shares"] * importance * part["advantages"] * ratio).sum()


def train(learner: Learner, plan: Mapping[str, Any]) -> None:
    settings = plan["settings"]
    if plan["model"]["lora"]:
        raise ValueError("this example trains every weight; set learn.lora_rank=0")
    model = AutoModelForCausalLM.from_pretrained(plan["model"]["path"], dtype=torch.float32)
    weights = dict(model.to(DEVICE).named_parameters())
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=settings["learn.weight_decay"])
    if plan["checkpoint"]:
        model.load_state_dict(load_file(plan["weights"]), strict=False)  # a tied head is not there
        optimizer.load_state_dict(torch.load(f"{plan['checkpoint']}/optimizer.pt"))
    largest_weight, clip = plan["model"]["method"]["importance_max"], settings["learn.grad_clip"]

    for request in learner.requests():
        if isinstance(request, Batch):
            start, total = time.monotonic(), 0.0
            for part in request.parts:
                loss = loss_of(model, part, largest_weight)
                loss.backward()
                total += loss.item()
            norm = torch.nn.utils.clip_grad_norm_(weights.values(), clip or torch.inf).item()
            optimizer.param_groups[0]["lr"] = request.rate
            optimizer.step()
            optimizer.zero_grad()
            learner.trained({"loss": total, "grad_norm": norm}, time.monotonic() - start)
            continue
        tensors = {name: weights[name].detach().cpu() for name in plan["tensors"]}
        if request.checkpoint:
            save_file(tensors, request.checkpoint / "weights.safetensors")
            torch.save(optimizer.state_dict(), request.checkpoint / "optimizer.pt")
        learner.saved(save(tensors) if request.publish else None)


if __name__ == "__main__":
    with Learner(*sys.argv[1:]) as opened:
        opened.stop_on_signals()
        if given := opened.plan():
            train(opened, given)
