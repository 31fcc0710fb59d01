#!/usr/bin/env python3
"""Measures the CPU time and peak memory of reading each kind of input, at 1 and 10 times a size.

Each figure covers a whole process, and the time is the least of the rounds. It needs the programs
that scripts/test builds. The exit status is 1 if a cost grows over 20-fold.

  bench/scaling.py --only SGF
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import ROOT, make_tool_parser, positive, print_table, progress, words
from scaling_inputs import CASES, Job

MOST_GROWTH = 20


def parse_arguments() -> argparse.Namespace:
    parser = make_tool_parser(__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "test", metavar="FOLDER")
    parser.add_argument("--only", default="", metavar="TEXT", help="the inputs with it in the name")
    parser.add_argument("--rounds", type=positive, default=2, metavar="N", help="default: 2")
    return parser.parse_args()


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(job: Job) -> tuple[float, float]:
    """Milliseconds and MiB. Our own figure for a child's peak would start at this script's."""
    before = children_seconds()
    done = subprocess.run(
        words(["time", "--quiet", "--format=%M", "--output=peak", *job.command]),
        input=job.stdin.encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    milliseconds = 1000 * (children_seconds() - before)
    if done.returncode != job.status or job.shows.encode() not in done.stdout:
        sys.exit(
            f"{shlex.join(words(job.command))} ended with status {done.returncode}:\n"
            f"{done.stdout[-2000:].decode(errors='replace')}"
        )
    return milliseconds, int(Path("peak").read_text()) / 1024


def main() -> None:
    args = parse_arguments()
    build = args.build.resolve()
    if not (build / "tests" / "fuzz_targets").exists():
        sys.exit(f"{build} lacks the tests' programs; run scripts/test")
    os.environ["PATH"] = f"{build}:{build / 'tests'}:{os.environ['PATH']}"
    results: dict[str, dict[str, list[float]]] = {}
    for name, size, make in CASES:
        if args.only not in name:
            continue
        name = name.format(f"{size:,}")
        progress(name)
        results[name] = {"milliseconds": [], "peak_mib": []}
        for times in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                job = make(size * times)
                milliseconds, peak = min(measure(job) for _ in range(args.rounds))
                os.chdir(ROOT)
            results[name]["milliseconds"].append(milliseconds)
            results[name]["peak_mib"].append(peak)
    if args.json:
        print(json.dumps(results))
    else:
        rows = [
            [name, *(f"{value:,.0f}" for pair in costs.values() for value in pair)]
            for name, costs in results.items()
        ]
        print_table([["Input at 1×", "ms at 1×", "at 10×", "MiB at 1×", "at 10×"], *rows])
    steep = [
        name
        for name, costs in results.items()
        if any(large > MOST_GROWTH * small for small, large in costs.values())
    ]
    if steep:
        sys.exit(f"these grow faster than their input: {'; '.join(steep)}")


if __name__ == "__main__":
    main()
