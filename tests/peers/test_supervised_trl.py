"""Tokens, masks and losses against TRL's trainers and transformers' templates.

$HEADRACE_TEMPLATES may name a folder of published .jinja templates.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from peers.model_reference import load
from support import row_runs
from support.row_runs import assistant, user
from transformers import AutoTokenizer

TEMPLATE_FOLDER = os.environ.get("HEADRACE_TEMPLATES")
TEMPLATES = sorted(Path(TEMPLATE_FOLDER).glob("*.jinja")) if TEMPLATE_FOLDER else []
TURN_ENDS = ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end_of_text|>"]
SETTINGS = {"learn.lora_rank": 0, "learn.bucket": None, "rollout.max_length": 600}
STEPS = {"learn.steps": 3, "learn.batch": 2, "learn.optimizer": "sgd", "learn.lr": 0.01}
TRL_STEPS = {
    "max_steps": 3,
    "per_device_train_batch_size": 2,
    "optim": "sgd",
    "learning_rate": 0.01,
    "lr_scheduler_type": "constant",
    "logging_steps": 1,
    "bf16": False,
    "use_cpu": True,
    "gradient_checkpointing": False,
    "save_strategy": "no",
    "report_to": [],
}
QUESTIONS = [
    ("What is the capital of Peru?", " Lima.", " Quito, é."),
    ("2 + 2 =", " 4", " 5 or so"),
]
CHATS = [([user(q)], [assistant(a.strip())], [assistant(b.strip())]) for q, a, b in QUESTIONS]
SHAPES = {
    "text": [{"text": q + a} for q, a, _ in QUESTIONS],
    "completion": [{"prompt": q, "completion": a} for q, a, _ in QUESTIONS],
    "chat completion": [{"prompt": q, "completion": a} for q, a, _ in CHATS],
    "pair": [{"prompt": q, "chosen": a, "rejected": b} for q, a, b in QUESTIONS],
    "chat pair": [{"prompt": q, "chosen": a, "rejected": b} for q, a, b in CHATS],
    "implicit chat pair": [{"chosen": q + a, "rejected": q + b} for q, a, b in CHATS],
}


@pytest.fixture
def with_tokenizer(toy, real_model):
    """A tiny model with the real one's tokenizer and template."""

    def make(task, rows, settings):
        config = {"vocab_size": 49160, "hidden_size": 12, "bos_token_id": 1, "eos_token_id": 2}
        run = row_runs.make(toy, task, rows, SETTINGS | settings, config=config)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(real_model / name, run.model / name)
        return run

    return make


@pytest.mark.parametrize("shape", SHAPES)
def test_losses_follow_trl(with_tokenizer, shape):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    task = "dpo" if "pair" in shape else "sft"
    run = with_tokenizer(task, SHAPES[shape], STEPS)
    run.train()
    common = {
        "model": load(run.model),
        "train_dataset": datasets.Dataset.from_list(SHAPES[shape]),
        "processing_class": AutoTokenizer.from_pretrained(run.model),
    }
    folder = str(run.home / "trl")
    if task == "dpo":
        args = trl.DPOConfig(folder, **TRL_STEPS)
        trainer = trl.DPOTrainer(ref_model=load(run.model), args=args, **common)
    else:
        trainer = trl.SFTTrainer(args=trl.SFTConfig(folder, **TRL_STEPS), **common)
    trainer.train()
    theirs = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert theirs[0] != pytest.approx(theirs[-1], rel=1e-3)
    assert [line["loss"] for line in run.metrics()] == pytest.approx(theirs, rel=1e-4)


CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": 2}}}
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
PLAIN = [
    {"role": "system", "content": "Be brief."},
    user("One?"),
    assistant("Über one."),
    user("Über one."),
    assistant("Two\nlines"),
]
THOUGHTS = [
    user("One?"),
    assistant("<think>\nearly\n</think>\n\nFirst"),
    user("Two?"),
    assistant("<think>\nlate\n</think>\n\nSecond"),
]
CALLS = [
    user("Add."),
    assistant("", tool_calls=[CALL]),
    {"role": "tool", "content": "three"},
    assistant("It is 3."),
    user("Thanks"),
    assistant("Welcome"),
]


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize("template", [None, *TEMPLATES], ids=lambda path: path and path.stem)
def test_every_turn_of_the_assistant_trains(with_tokenizer, template, thinking):
    name = template.stem if template else ""
    rows = [{"messages": PLAIN}, {"messages": THOUGHTS}]
    if not name.startswith("gemma"):  # it has no tools
        rows.append({"messages": CALLS, "tools": [TOOL]})
    options = {"enable_thinking": thinking}
    settings = {"learn.steps": 1, "learn.batch": 3, "template_args": options}
    run = with_tokenizer("sft", rows, settings | {"chat_template": template and str(template)})
    tokenizer = AutoTokenizer.from_pretrained(run.model)
    tokenizer.add_special_tokens({"extra_special_tokens": [*TURN_ENDS, "<|end_of_role|>"]})
    tokenizer.save_pretrained(run.model)
    run.train()
    source = template and template.read_text()
    for row, (episode,) in zip(rows, row_runs.by_line(run.episodes()), strict=True):
        expected = tokenizer.apply_chat_template(
            row["messages"], row.get("tools"), chat_template=source, **options
        )
        assert episode["tokens"] == expected["input_ids"]
        spans = re.findall("«(.*?)»", row_runs.spell(episode, tokenizer.decode), re.DOTALL)
        turns = [message for message in row["messages"] if message["role"] == "assistant"]
        for span, turn in zip(spans, turns, strict=True):
            (end,) = [end for end in TURN_ENDS if span.endswith(end)]
            written = span.removesuffix(end)
            if "tool_calls" in turn:
                calls = re.sub("</?tool_call>", "", written).strip()
                assert not calls or json.loads(calls)["name"] == "add"
            elif name == "qwen3":
                thought, _, answer = turn["content"].rpartition("</think>\n\n")
                if turn is turns[-1] and (thinking or thought):
                    assert written.endswith("\n</think>\n\n" + answer)
                    assert written.startswith("<think>" if thinking else "late")
                else:
                    assert written == answer
            else:
                assert written == turn["content"]
