#!/usr/bin/env python3
"""Compares the engine with llama.cpp on the same GGUF files and threads.

The two take turns, and a ratio is the median of the rounds' ratios; above 1, Headrace is better.
Both warm up first. Headrace's time includes sampling, llama.cpp's does not. The machine's limits
are measured in each round, by the `limits` program that -DHEADRACE_BENCH=ON builds.

  bench/engine.py ~/llama.cpp/build/bin smollm2-q4_0.gguf smollm2-q8_0.gguf
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from programs import (
    ROOT,
    Command,
    json_lines,
    llama_tool,
    make_parser,
    positive,
    print_table,
    progress,
    run_measured,
)

Figures = dict[str, float]
Side = Callable[[argparse.Namespace, Path], Figures]

TITLES = {
    "one": "Decode, one stream",
    "streams": "Decode, 32 streams",
    "prefill": "Prefill, 256 tokens",
    "deep": "Decode after 4,096 tokens",
    "memory": "Peak MiB, one stream",
    "streams_memory": "Peak MiB, 32 streams",
}


def headrace(args: argparse.Namespace, file: Path, sizes: str) -> tuple[Figures, float]:
    command: Command = [args.headrace, "bench", file, f"--threads={args.threads}", "--json"]
    lines, peak = run_measured([*command, *sizes.split()])
    return lines[-1], peak


def llama_bench(args: argparse.Namespace, file: Path, sizes: str) -> tuple[list[float], float]:
    options = f"-t {args.threads} -fa 1 -r 1 -o jsonl {sizes}".split()
    lines, peak = run_measured([*llama_tool(args.llama, "llama-bench"), "-m", file, *options])
    return [line["avg_ts"] for line in lines], peak


def our_single(args: argparse.Namespace, file: Path) -> Figures:
    prefill, peak = headrace(args, file, "--prompt=256 --generate=1")
    decode, _ = headrace(args, file, "--prompt=1 --generate=64")
    return {
        "prefill": prefill["prefill_tps"],
        "one": decode["decode_tps"],
        "memory": peak,
        "bytes": decode["bytes_per_token"],
        "weights": decode["weights_per_token"],
        "prefill_weights": decode["weights_per_token"] - decode["head_weights"],
    }


def their_single(args: argparse.Namespace, file: Path) -> Figures:
    (prefill, decode), peak = llama_bench(args, file, "-p 256 -n 64")
    return {"prefill": prefill, "one": decode, "memory": peak}


def our_streams(args: argparse.Namespace, file: Path) -> Figures:
    result, peak = headrace(args, file, "--prompt=128 --generate=32 --parallel=32")
    return {"streams": result["decode_tps"], "streams_memory": peak}


def their_streams(args: argparse.Namespace, file: Path) -> Figures:
    options = (
        f"-t {args.threads} -tb {args.threads} -fa on -c 2048 -kvu -pps -npp 128 -ntg 32 -npl 32 "
        "--output-format jsonl"
    )
    tool = llama_tool(args.llama, "llama-batched-bench")
    lines, peak = run_measured([*tool, "-m", file, *options.split()])
    return {"streams": lines[-1]["speed_tg"], "streams_memory": peak}


def our_deep(args: argparse.Namespace, file: Path) -> Figures:
    return {"deep": headrace(args, file, "--prompt=4096 --generate=32")[0]["decode_tps"]}


def their_deep(args: argparse.Namespace, file: Path) -> Figures:
    return {"deep": llama_bench(args, file, "-p 0 -n 32 -d 4096")[0][-1]}


CASES: dict[str, tuple[Side, Side]] = {
    "single": (our_single, their_single),
    "streams": (our_streams, their_streams),
    "deep": (our_deep, their_deep),
}


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument(
        "llama", help="llama.cpp's folder of tools, or a launcher: `LLAMA TOOL ...`"
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="GGUF")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=positive, default=5, help="default: %(default)s")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--limits", default=ROOT / "build/test/bench/limits", metavar="FILE")
    args = parser.parse_args()
    for file in args.files:
        if not file.is_file():
            parser.error(f"there is no file {file}")
    return args


def run_round(args: argparse.Namespace, file: Path, number: int) -> tuple[Figures, Figures]:
    sides: tuple[Figures, Figures] = (json_lines([args.limits, args.threads])[-1], {})
    for case in args.cases:
        for side in (number % 2, 1 - number % 2):
            sides[side].update(CASES[case][side](args, file))
    ours, theirs = sides
    pairs = (f"{key} {ours[key]:.0f}/{theirs[key]:.0f}" for key in theirs)
    progress(f"{file.name}, round {number + 1}: {', '.join(pairs)}")
    return sides


def share_of_limit(key: str, ours: Figures) -> float | None:
    """One stream is bound by reading the weights, and a batch by multiplying them."""
    if "bytes" not in ours or key not in ("one", "streams", "prefill"):
        return None
    if key == "one":
        return ours[key] * ours["bytes"] / ours["bytes_per_s"]
    weights = ours["prefill_weights" if key == "prefill" else "weights"]
    return ours[key] * 2 * weights / ours["int8_ops_per_s"]


def summarise(rounds: list[tuple[Figures, Figures]], key: str) -> Figures:
    series = defaultdict(list)
    for ours, theirs in rounds:
        series["headrace"].append(ours[key])
        series["llama_cpp"].append(theirs[key])
        series["ratio"].append((ours[key] / theirs[key]) ** (-1 if "memory" in key else 1))
        if (share := share_of_limit(key, ours)) is not None:
            series["share_of_limit"].append(share)
    spread = {"lowest_ratio": min(series["ratio"]), "highest_ratio": max(series["ratio"])}
    return {name: median(values) for name, values in series.items()} | spread


def table_row(title: str, name: str, cell: Figures) -> list[str]:
    share = f"{cell['share_of_limit']:.0%}" if "share_of_limit" in cell else ""
    rates = (
        f"{cell[side]:.{0 if cell[side] >= 100 else 1}f}" for side in ("headrace", "llama_cpp")
    )
    spread = f"{cell['lowest_ratio']:.2f} to {cell['highest_ratio']:.2f}"
    return [title, name, *rates, f"{cell['ratio']:.2f}", spread, share]


def main() -> None:
    args = parse_arguments()
    results = {}
    for file in args.files:
        rounds = [run_round(args, file, number) for number in range(args.rounds)]
        results[file.stem] = {key: summarise(rounds, key) for key in rounds[0][1]}
    if args.json:
        print(json.dumps(results))
        return
    rows = [
        table_row(title, name, cells[key])
        for key, title in TITLES.items()
        for name, cells in results.items()
        if key in cells
    ]
    print_table(
        [["Tokens/s", "File", "Headrace", "llama.cpp", "Ratio", "Range", "Of limit"], *rows]
    )


if __name__ == "__main__":
    main()
