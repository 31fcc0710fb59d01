#!/usr/bin/env python3
"""Measures `convert`, and the time and memory of a `generate` that stops after one token.

The model itself and its .tiles file, mapped and copied, take turns, with every file cached.
Times are medians of the rounds, and cover the whole process. Memory is its peak resident size.

  bench/startup.py HuggingFaceTB/SmolLM2-135M-Instruct --quant q8
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from programs import Command, make_parser, positive, print_table, words

Cost = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("model", help="a MODEL that has a tokenizer")
    parser.add_argument("--quant", default="q8", help="default: %(default)s")
    parser.add_argument("--rounds", type=positive, default=9, metavar="N", help="default: 9")
    return parser.parse_args()


def measure(command: Command, tiles: str = "") -> Cost:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                words(command), stdout=log, stderr=log, env={**os.environ, "HEADRACE_TILES": tiles}
            )
        except OSError as error:
            sys.exit(f"cannot run {command[0]}: {error.strerror}")
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{shlex.join(words(command))} failed:\n{log.read()[-2000:]}")
    return {"milliseconds": seconds * 1e3, "peak_megabytes": usage.ru_maxrss * 1024 / 1e6}


def compare(args: argparse.Namespace, file: Path) -> dict[str, Cost]:
    quant = f"--quant={args.quant}"
    convert: Command = [args.headrace, "convert", args.model, quant, "-o", file]
    measure(convert)  # downloads and caches the model
    costs = {"convert": [measure(convert)]}
    generate: Command = [args.headrace, "generate", "--prompt=Hello", "--max-tokens=1"]
    for _ in range(args.rounds):
        costs.setdefault("start from the model", []).append(measure([*generate, args.model, quant]))
        for way in "map", "copy":
            cost = measure([*generate, file], way)
            costs.setdefault(f"start from tiles, {way}", []).append(cost)
    return {
        name: {figure: median(cost[figure] for cost in rounds) for figure in rounds[0]}
        for name, rounds in costs.items()
    }


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.tiles"
        results = compare(args, file)
        size = file.stat().st_size
    if args.json:
        print(json.dumps({"file_bytes": size, **results}))
        return
    rows = [[name, *(f"{value:.0f}" for value in cost.values())] for name, cost in results.items()]
    print_table([[f"{args.quant}, {size / 1e6:.0f} MB", "ms", "Peak MB"], *rows])


if __name__ == "__main__":
    main()
