#!/usr/bin/env python3
"""Compares Headrace at q8 with llama.cpp at Q8_0: many streams that share one prompt.

The two take turns, and a ratio is the median of the rounds' ratios; above 1, Headrace is faster.
Each does the whole job once to warm up. Headrace's time includes sampling, llama.cpp's does not.

  bench/decode.py ~/llama.cpp/build/bin SmolLM2-135M-Instruct-Q8_0.gguf
"""

import argparse
import json
import os
from pathlib import Path
from statistics import median

from programs import Command, json_lines, make_parser, positive, print_table, progress

PEER = "llama-batched-bench"
PHASES = ("prefill", "decode")

Rates = dict[str, float]  # tokens a second, by phase


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument(
        "llama", help=f"a launcher that is run as `LLAMA {PEER} ...`, or that tool's folder"
    )
    parser.add_argument("gguf", help="a Q8_0 file of the model's geometry")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="default: %(default)s"
    )
    for name, default, meaning in (
        ("prompt", 128, "tokens in the shared prompt"),
        ("generate", 32, "tokens in each stream"),
        ("parallel", 32, "streams"),
        ("rounds", 7, "turns for each side"),
        ("threads", len(os.sched_getaffinity(0)), "for each side"),
    ):
        parser.add_argument(
            f"--{name}",
            type=positive,
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    args = parser.parse_args()
    if not Path(args.gguf).is_file():
        parser.error(f"there is no file {args.gguf}")
    return args


def run_headrace(args: argparse.Namespace) -> Rates:
    sizes = [f"--{name}={vars(args)[name]}" for name in ("prompt", "generate", "parallel")]
    command: Command = [args.headrace, "bench", args.model, "--quant=q8", *sizes]
    result = json_lines([*command, f"--threads={args.threads}", "--json"])[-1]
    return {phase: result[f"{phase}_tps"] for phase in PHASES}


def run_llama(args: argparse.Namespace) -> Rates:
    folder = Path(args.llama)
    tool: Command = [folder.absolute() / PEER] if folder.is_dir() else [args.llama, PEER]
    context = max(2048, args.prompt + args.parallel * args.generate)
    options = (
        f"-t {args.threads} -tb {args.threads} -fa on -c {context} -kvu -pps -npp {args.prompt} "
        f"-ntg {args.generate} -npl {args.parallel},{args.parallel} --output-format jsonl"
    )
    result = json_lines([*tool, "-m", args.gguf, *options.split()])[-1]
    return {"prefill": result["speed_pp"], "decode": result["speed_tg"]}


def run_round(args: argparse.Namespace, number: int) -> tuple[Rates, Rates]:
    if number % 2:
        ours, theirs = run_headrace(args), run_llama(args)
    else:
        theirs, ours = run_llama(args), run_headrace(args)
    pairs = (f"{phase} {ours[phase]:.0f} against {theirs[phase]:.0f}" for phase in PHASES)
    progress(f"round {number}: {', '.join(pairs)} tokens/s")
    return ours, theirs


def summarise(rounds: list[tuple[Rates, Rates]], phase: str) -> dict[str, float]:
    ratios = [ours[phase] / theirs[phase] for ours, theirs in rounds]
    return {
        "headrace_tps": median(ours[phase] for ours, _ in rounds),
        "llama_cpp_tps": median(theirs[phase] for _, theirs in rounds),
        "ratio": median(ratios),
        "lowest_ratio": min(ratios),
        "highest_ratio": max(ratios),
    }


def main() -> None:
    args = parse_arguments()
    rounds = [run_round(args, number) for number in range(1, args.rounds + 1)]
    summaries = {phase: summarise(rounds, phase) for phase in PHASES}
    names = ("model", "prompt", "generate", "parallel", "threads", "rounds")
    settings = {name: vars(args)[name] for name in names}
    if args.json:
        print(json.dumps(settings | summaries))
        return
    print(", ".join(f"{name} {value}" for name, value in settings.items()), end="\n\n")
    rows = [
        [
            phase,
            f"{summary['headrace_tps']:.0f}",
            f"{summary['llama_cpp_tps']:.0f}",
            f"{summary['ratio']:.2f}",
            f"{summary['lowest_ratio']:.2f} to {summary['highest_ratio']:.2f}",
        ]
        for phase, summary in summaries.items()
    ]
    print_table([["Tokens/s", "Headrace", "llama.cpp", "Ratio", "Range"], *rows])


if __name__ == "__main__":
    main()
