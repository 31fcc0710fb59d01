#!/usr/bin/env python3
"""Compares the kernels with their explicit prefetch instructions and without.

The two binaries take turns, for each set of kernels that the CPU has. A ratio is the median of the
rounds' ratios; above 1, prefetching wins.

  cmake -B build/bare -DCMAKE_BUILD_TYPE=Release -DHEADRACE_PREFETCH=OFF && cmake --build build/bare
  bench/prefetch.py --without build/bare/headrace smollm2-q4.tiles smollm2-q8.tiles
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from statistics import median

from programs import Command, json_lines, make_parser, positive, print_table, progress, words

Figures = dict[str, float]

VECTOR_SETS = ("avx2", "avx512", "neon")
# The title, the sizes and the rate that counts.
CASES = {
    "one": ("Decode, one stream", "--prompt=1 --generate=64", "decode_tps"),
    "streams": ("Decode, 32 streams", "--prompt=16 --generate=16 --parallel=32", "decode_tps"),
    "prefill": ("Prefill, 256 tokens", "--prompt=256 --generate=1", "prefill_tps"),
}


def bench(args: argparse.Namespace, binary: Path, model: str, isa: str, sizes: str) -> Command:
    options = [f"--threads={args.threads}", "--json", *sizes.split()]
    return ["env", f"HEADRACE_ISA={isa}", binary, "bench", model, *options]


def is_offered(args: argparse.Namespace, isa: str) -> bool:
    """Any other failure is left for the measurement to show."""
    command = bench(args, args.headrace, args.models[0], isa, "--prompt=1 --generate=1")
    done = subprocess.run(words(command), capture_output=True, text=True)
    return done.returncode == 0 or "HEADRACE_ISA" not in done.stderr


def compare(args: argparse.Namespace, model: str, isa: str, case: str) -> Figures:
    _, sizes, rate = CASES[case]
    binaries = args.headrace, args.without
    rates: tuple[list[float], list[float]] = [], []
    for number in range(args.rounds):
        for side in (number % 2, 1 - number % 2):
            rates[side].append(json_lines(bench(args, binaries[side], model, isa, sizes))[-1][rate])
    ratios = [on / off for on, off in zip(*rates, strict=True)]
    progress(f"{model}, {isa}, {case}: {' '.join(f'{ratio:.2f}' for ratio in ratios)}")
    return {
        "with": median(rates[0]),
        "without": median(rates[1]),
        "ratio": median(ratios),
        "lowest_ratio": min(ratios),
        "highest_ratio": max(ratios),
    }


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument(
        "--without", required=True, metavar="FILE", help="built with -DHEADRACE_PREFETCH=OFF"
    )
    parser.add_argument("--isas", nargs="+", choices=VECTOR_SETS, help="default: all of the CPU's")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=positive, default=5, help="default: %(default)s")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def table_row(model: str, isa: str, case: str, cell: Figures) -> list[str]:
    rates = (f"{cell[side]:.1f}" for side in ("with", "without"))
    spread = f"{cell['lowest_ratio']:.2f} to {cell['highest_ratio']:.2f}"
    return [CASES[case][0], Path(model).name, isa, *rates, f"{cell['ratio']:.2f}", spread]


def main() -> None:
    args = parse_arguments()
    isas = args.isas or [isa for isa in VECTOR_SETS if is_offered(args, isa)] or ["scalar"]
    results = {
        model: {isa: {case: compare(args, model, isa, case) for case in args.cases} for isa in isas}
        for model in args.models
    }
    if args.json:
        print(json.dumps(results))
        return
    rows = [
        table_row(model, isa, case, results[model][isa][case])
        for case in args.cases
        for model in args.models
        for isa in isas
    ]
    print_table([["Tokens/s", "Model", "Kernels", "With", "Without", "Ratio", "Range"], *rows])


if __name__ == "__main__":
    main()
