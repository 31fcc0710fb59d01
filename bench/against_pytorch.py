#!/usr/bin/env python3
"""Trains SmolLM2-135M by LoRA (rank 16, every projection) here and with PyTorch, in turns.

  lora  4 rows of 256 tokens a step, none sharing a prefix, against a bare loop over PEFT
  grpo  4 prompts of 128 tokens with 8 answers of 32, against TRL's GRPOTrainer

Each side's first steps are a warm-up. The peer first tries each of its settings once, and keeps
the fastest; --peer-settings skips that.

  bench/against_pytorch.py build/peers/bin/python --rounds 3
"""

import argparse
import json
import os
import random
import sys
import tempfile
from collections.abc import Callable
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from programs import json_lines, make_parser, positive, print_table, progress, run_measured
from training import LETTERS_ENV, MODEL, story, token_rows, train, write_rows

ROWS, LENGTH = 4, 256
PROMPTS, PROMPT, GROUP, ANSWER = 4, 128, 8, 32
LR = 1e-6  # so that answers stay as long as they begin
PLAIN: dict[str, Any] = {"bf16": False, "compile": False, "checkpointing": False, "malloc": ""}


@dataclass
class Result:
    rate: float
    peak_mib: float


@dataclass
class Case:
    unit: str
    work: int  # in that unit, a step
    request: dict[str, Any]
    choices: list[dict[str, Any]]  # each is tried on top of the best so far
    ours: dict[str, Callable[[], Result]]


def lora_case(args: argparse.Namespace, folder: Path) -> Case:
    steps = 5
    data = write_rows(folder / "tokens.jsonl", token_rows([LENGTH] * ROWS * steps))

    def ours(quant: str) -> Result:
        learn = {"steps": steps, "batch": ROWS, "lr": LR, "quant": quant}
        config = {"task": "sft", "model": args.model, "data": str(data), "learn": learn}
        run = train(args.headrace, folder, config, args.threads)
        return Result(ROWS * LENGTH * (steps - 1) / run.seconds(1, steps), run.peak_mib)

    return Case(
        "tokens/s",
        ROWS * LENGTH,
        {"data": str(data), "batch": ROWS, "micro_batch": ROWS, "steps": 4},
        [{"micro_batch": 2}, {"compile": True}],
        {"as stored": lambda: ours("auto"), "q8 base": lambda: ours("q8")},
    )


def grpo_case(args: argparse.Namespace, folder: Path) -> Case:
    rng, episodes = random.Random(1), PROMPTS * GROUP
    texts = [story(rng, PROMPT) for _ in range(64)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    tokenized = json_lines([args.headrace, "tokenize", args.model], lines)
    if {len(each["tokens"]) for each in tokenized} != {PROMPT}:
        sys.exit(f"with {args.model}'s tokenizer the prompts are not of {PROMPT} tokens")
    data = write_rows(folder / "prompts.jsonl", ({"prompt": text} for text in texts))
    # With no system message to share, and the very tokens that TRL gets.
    template = folder / "bare.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")

    def ours(staleness: int) -> Result:
        first, last = (3, 11) if staleness else (1, 4)
        config = {
            "model": args.model,
            "data": str(data),
            "chat_template": str(template),
            "env": {**LETTERS_ENV, "max_turns": 1},
            "rollout": {
                "group_size": GROUP,
                "max_tokens": ANSWER,
                "max_length": PROMPT + 2 * ANSWER,
            },
            # The actor may rest near the end, when all that will be trained has been played.
            "learn": {
                "steps": last + min(staleness, 3),
                "batch": PROMPTS,
                "lr": LR,
                "max_staleness": staleness,
            },
        }
        run = train(args.headrace, folder, config, args.threads)
        # Work that the actor did ahead of time, and answers that ended early, earn nothing.
        played = run.metrics[last - 1]["episodes"] - run.metrics[first - 1]["episodes"]
        length = run.total("trained_tokens") / (episodes * len(run.metrics))
        counted = min(played, episodes * (last - first)) * length / ANSWER
        return Result(counted / run.seconds(first, last), run.peak_mib)

    return Case(
        "episodes/s",
        episodes,
        {
            "data": str(data),
            "batch": episodes,
            "micro_batch": 8,
            "steps": 3,
            "group_size": GROUP,
            "answer": ANSWER,
        },
        [{"micro_batch": 4}, {"micro_batch": 32}, {"checkpointing": True}, {"compile": True}],
        {"default": lambda: ours(8), "synchronous": lambda: ours(0)},
    )


def run_peer(args: argparse.Namespace, case: Case, request: dict[str, Any]) -> Result:
    script = Path(__file__).with_name("pytorch_peer.py")
    allocator = ["env", f"LD_PRELOAD={request['malloc']}"] if request["malloc"] else []
    lines, peak = run_measured([*allocator, args.python, script, json.dumps(request)])
    return Result(case.work / lines[-1]["step_s"], peak)


def general_choices() -> list[dict[str, Any]]:
    """Without bf16 in hardware, PyTorch's bf16 is many times slower than its f32."""
    tcmalloc = find_library("tcmalloc_minimal")
    has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text()
    return [{"malloc": tcmalloc}] * bool(tcmalloc) + [{"bf16": True}] * has_bf16


def tune_peer(args: argparse.Namespace, name: str, case: Case) -> dict[str, Any]:
    best = {"case": name, "model": args.model, "threads": args.threads, "lr": LR}
    best |= PLAIN | case.request
    if args.peer_settings is not None:
        return best | dict(args.peer_settings)
    best_rate = 0.0
    for choice in [{}, *general_choices(), *case.choices]:
        result = run_peer(args, case, best | choice | {"steps": 2})
        progress(f"{name}: the peer with {choice}: {result.rate:.3g}, {result.peak_mib:.0f} MiB")
        if result.rate > best_rate:
            best, best_rate = best | choice, result.rate
    return best


def compare(args: argparse.Namespace, name: str, case: Case) -> list[dict[str, Any]]:
    request = tune_peer(args, name, case)
    rounds = []
    for number in range(args.rounds):
        rounds.append(
            {"peer": run_peer(args, case, request)}
            | {key: ours() for key, ours in case.ours.items()}
        )
        progress(f"{name}, round {number + 1}: {rounds[-1]}")
    return [
        {
            "case": f"{name}, {key}",
            "unit": case.unit,
            "rate": median(each[key].rate for each in rounds),
            "peer_rate": median(each["peer"].rate for each in rounds),
            "ratio": median(each[key].rate / each["peer"].rate for each in rounds),
            "peak_mib": median(each[key].peak_mib for each in rounds),
            "peer_peak_mib": median(each["peer"].peak_mib for each in rounds),
            "memory_ratio": median(each[key].peak_mib / each["peer"].peak_mib for each in rounds),
            "peer_settings": {key: request[key] for key in (*PLAIN, "micro_batch")},
        }
        for key in case.ours
    ]


def cells(result: dict[str, Any]) -> list[str]:
    return [
        result["case"],
        "{rate:.3g} / {peer_rate:.3g} {unit}".format_map(result),
        "{ratio:.2f}x".format_map(result),
        "{peak_mib:.0f} / {peer_peak_mib:.0f}".format_map(result),
        "{memory_ratio:.2f}".format_map(result),
        json.dumps(result["peer_settings"]),
    ]


def main() -> None:
    cases = {"lora": lora_case, "grpo": grpo_case}
    parser = make_parser(__doc__)
    parser.add_argument("python", help="an interpreter with tests/requirements-peers.txt")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--model", default=MODEL, help="a hub id or a folder")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--peer-settings", type=json.loads, metavar="JSON", help="as a result shows them"
    )
    args = parser.parse_args()
    results = []
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            results += compare(args, name, cases[name](args, Path(folder)))
    if args.json:
        print(json.dumps(results))
    else:
        head = ["Case", "Headrace / peer", "Ratio", "Peak MiB", "Ratio", "The peer's settings"]
        print_table([head, *map(cells, results)])


if __name__ == "__main__":
    main()
