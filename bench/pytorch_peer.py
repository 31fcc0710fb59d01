"""The other side of bench/against_pytorch.py: trains with TRL or PEFT, and prints its step times.

usage: pytorch_peer.py REQUEST, a JSON object. It needs torch, transformers, peft and trl.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from letters_env import reward
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, TrainerCallback

LORA = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")


def train_lora(model: Any, rows: list[Any], request: dict[str, Any]) -> list[float]:
    """A bare loop, without a Trainer's overhead."""
    model = get_peft_model(model, LORA).train()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=request["lr"], weight_decay=0, fused=True)
    if request["compile"]:
        model = torch.compile(model)
    tokens = torch.tensor([row["input_ids"] for row in rows])
    ends = []
    for batch in tokens.split(request["batch"])[: request["steps"]]:
        for part in batch.split(request["micro_batch"]):
            with torch.autocast("cpu", enabled=request["bf16"]):
                loss = model(input_ids=part, labels=part, use_cache=False).loss
            (loss * len(part) / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.monotonic())
    return ends


def train_grpo(model: Any, rows: list[Any], request: dict[str, Any]) -> list[float]:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    ends = []

    class Clock(TrainerCallback):
        def on_step_end(self, *args: Any, **options: Any) -> None:
            ends.append(time.monotonic())

    def letters(completions: list[str], **columns: Any) -> list[float]:
        return [reward(text) for text in completions]

    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            use_cpu=True,
            bf16=request["bf16"],
            gradient_checkpointing=request["checkpointing"],
            torch_compile=request["compile"],
            num_generations=request["group_size"],
            max_completion_length=request["answer"],
            per_device_train_batch_size=request["micro_batch"],
            gradient_accumulation_steps=request["batch"] // request["micro_batch"],
            max_steps=request["steps"],
            learning_rate=request["lr"],
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        GRPOTrainer(
            model, letters, config, Dataset.from_list(rows), peft_config=LORA, callbacks=[Clock()]
        ).train()
    return ends


def main() -> None:
    request = json.loads(sys.argv[1])
    torch.set_num_threads(request["threads"])
    model = AutoModelForCausalLM.from_pretrained(request["model"], dtype=torch.float32)
    rows = [json.loads(line) for line in Path(request["data"]).read_text().splitlines()]
    ends = {"lora": train_lora, "grpo": train_grpo}[request["case"]](model, rows, request)
    print(json.dumps({"step_s": (ends[-1] - ends[0]) / (len(ends) - 1)}))


if __name__ == "__main__":
    main()
