#!/usr/bin/env python3
"""Compares evaluations a second with Leela Zero's on the CPU, on the same random 19x19 files.

The two take turns, each first in every other round. Leela Zero's figure is from its `netbench`,
and Headrace's from `go bench`. Each figure is a median of the rounds, and so is the ratio.
Both compute as they do in play: Leela Zero in f32, and Headrace with 16-bit products on AVX2.

  bench/go_leela.py --leelaz /usr/games/leelaz
"""

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from programs import json_lines, make_parser, positive, print_table, progress, run

POINTS = 19 * 19
Figures = dict[str, float]


def tower(text: str) -> tuple[int, int]:
    blocks, _, channels = text.partition("x")
    return positive(blocks), positive(channels)


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    leelaz = shutil.which("leelaz") or "/usr/games/leelaz"
    parser.add_argument("--leelaz", default=leelaz, metavar="FILE", help="default: %(default)s")
    parser.add_argument(
        "--networks",
        type=tower,
        nargs="+",
        default=[(6, 64), (10, 128)],
        metavar="BxC",
        help="blocks and channels (default: 6x64 10x128)",
    )
    parser.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")
    parser.add_argument("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    parser.add_argument(
        "--seconds", type=positive, default=3, metavar="N", help="of one measurement (default: 3)"
    )
    return parser.parse_args()


def random_lines(blocks: int, channels: int, seed: int = 1) -> Iterator[list[float]]:
    """A Leela Zero network whose activations neither grow nor fade, with no trivial line."""
    rng = random.Random(seed)

    def dense(inputs: int, outputs: int, gain: float) -> Iterator[list[float]]:
        rows = [[rng.gauss(0, gain / inputs**0.5) for _ in range(inputs)] for _ in range(outputs)]
        means = [sum(row) / inputs for row in rows]
        yield [weight - mean for row, mean in zip(rows, means, strict=True) for weight in row]
        yield [rng.gauss(0.1, 0.1) for _ in range(outputs)]

    def conv(inputs: int, outputs: int, gain: float) -> Iterator[list[float]]:
        yield from dense(inputs, outputs, gain)
        yield [rng.gauss(0, 0.1) for _ in range(outputs)]
        yield [rng.uniform(0.7, 1.4) for _ in range(outputs)]

    yield from conv(9 * 18, channels, 2)
    for _ in range(blocks):
        yield from conv(9 * channels, channels, 1.4)
        yield from conv(9 * channels, channels, blocks**-0.5)
    yield from conv(channels, 2, 1.4)
    yield from dense(2 * POINTS, POINTS + 1, 2)
    yield from conv(channels, 1, 1.4)
    yield from dense(POINTS, 256, 1.4)
    yield from dense(256, 1, 1)


def write_network(path: Path, blocks: int, channels: int, version: int = 1) -> None:
    with path.open("w") as file:
        print(version, file=file)
        for line in random_lines(blocks, channels):
            print(" ".join(f"{value:.6g}" for value in line), file=file)


def leela_rate(args: argparse.Namespace, file: Path, evaluations: int) -> float:
    # It gives each thread whole evaluations, so threads of OpenBLAS's would only compete.
    command = ["env", "OPENBLAS_NUM_THREADS=1", args.leelaz, "--cpu-only", "--gtp", "--noponder"]
    done = run([*command, "-t", args.threads, "-w", file], f"netbench {evaluations}\nquit\n")
    found = re.search(r"(\d+) evaluations in +([\d.]+) seconds", done.stderr)
    if not found:
        sys.exit(f"{args.leelaz} gave no result for netbench:\n{done.stderr[-2000:]}")
    return int(found[1]) / max(float(found[2]), 0.01)


def headrace_rate(args: argparse.Namespace, file: Path) -> float:
    options = ["--threads", args.threads, "--seconds", args.seconds, "--json"]
    return float(json_lines([args.headrace, "go", "bench", file, *options])[0]["evals_per_s"])


def compare(args: argparse.Namespace, file: Path) -> Figures:
    evaluations = round(args.seconds * leela_rate(args, file, 20 * args.threads)) + 1
    engines: dict[str, Callable[[], float]] = {
        "leela": lambda: leela_rate(args, file, evaluations),
        "headrace": lambda: headrace_rate(args, file),
    }
    rounds = []
    for number in range(args.rounds):
        rates = {name: engines[name]() for name in sorted(engines, reverse=number % 2 == 0)}
        progress(f"{file.stem}: Leela Zero {rates['leela']:.0f}, Headrace {rates['headrace']:.0f}")
        rounds.append(rates)
    ratios = [rates["headrace"] / rates["leela"] for rates in rounds]
    return {f"{name}_evals_per_s": median(rates[name] for rates in rounds) for name in engines} | {
        "ratio": median(ratios),
        "least_ratio": min(ratios),
        "most_ratio": max(ratios),
    }


def main() -> None:
    args = parse_arguments()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for blocks, channels in args.networks:
            file = Path(folder) / f"{blocks}x{channels}.txt"
            write_network(file, blocks, channels)
            results[file.stem] = compare(args, file)
    if args.json:
        print(json.dumps(results))
        return
    rows = [["Network", "Leela Zero, evals/s", "Headrace, evals/s", "Ratio", "Range"]]
    for name, figures in results.items():
        rates = [f"{figures[f'{engine}_evals_per_s']:.0f}" for engine in ("leela", "headrace")]
        span = f"{figures['least_ratio']:.2f} to {figures['most_ratio']:.2f}"
        rows.append([name, *rates, f"{figures['ratio']:.2f}", span])
    print_table(rows)


if __name__ == "__main__":
    main()
