#!/usr/bin/env python3
"""Trains an example from several seeds, and measures what each run learned and cost.

Held-out success is taken before training, after it, and after it with the tool's results
corrupted: a model that really reads the tool must then fail.

  bench/learning.py calculator --seeds 1 2 3
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import sqlite3
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from programs import ROOT, Command, json_lines, make_parser, print_table, progress, run, words

EXAMPLES = ROOT / "examples"
COLUMNS = ("Seed", "Before", "After", "Corrupted", "Steps", "Training", "Peak memory", "Busy")


@dataclass
class Outcome:
    seed: int
    before: dict[str, Any]
    after: dict[str, Any]
    corrupted: dict[str, Any]
    train_wall_s: float
    train_peak_bytes: int
    status: dict[str, Any]

    def cells(self) -> list[str]:
        return [
            str(self.seed),
            *(percent(each["success_rate"]) for each in (self.before, self.after, self.corrupted)),
            str(self.status["step"]),
            f"{self.train_wall_s:.0f} s",
            f"{self.train_peak_bytes / 2**30:.2f} GiB",
            percent(self.status["learner"]["utilization"]),
        ]


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("example", choices=["calculator", "sql"])
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="default: 1 2 3"
    )
    parser.add_argument(
        "--runs",
        type=Path,
        default=ROOT / "runs" / "bench-learning",
        metavar="DIR",
        help="gets a run folder and a training log for each seed (default: runs/bench-learning)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="changes the config; may be repeated",
    )
    return parser.parse_args()


def train(command: Command, log: Path) -> tuple[float, int]:
    """Returns the wall time in seconds and the peak resident memory in bytes."""
    argv = words(command)
    with log.open("wb") as file:
        redirections = [(os.POSIX_SPAWN_DUP2, file.fileno(), stream) for stream in (1, 2)]
        start = time.monotonic()
        pid = os.posix_spawnp(argv[0], argv, os.environ, file_actions=redirections)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.monotonic() - start
    if code := os.waitstatus_to_exitcode(status):
        tail = log.read_text(errors="replace")[-2000:]
        sys.exit(f"{shlex.join(argv)} ended with status {code}; {log} ends:\n{tail}")
    return seconds, usage.ru_maxrss * 1024


def prepare(example: str, runs: Path) -> tuple[Path, str]:
    """Returns the config, and the key that corrupts its tool."""
    if example == "calculator":
        return EXAMPLES / "calculator.yaml", "env.options.corrupt_tool=true"
    run([sys.executable, EXAMPLES / "sql" / "make_data.py"])
    corrupted = shutil.copy(EXAMPLES / "sql" / "shop.db", runs / "corrupted.db")
    with contextlib.closing(sqlite3.connect(corrupted)) as db, db:
        db.execute("INSERT INTO products SELECT * FROM products")
        db.execute("UPDATE products SET price = price + 7, weight = weight + 7, stock = stock + 7")
    return EXAMPLES / "sql" / "sql.yaml", f"env.options.database={corrupted}"


def run_seed(args: argparse.Namespace, seed: int) -> Outcome:
    file, corruption = prepare(args.example, args.runs.absolute())
    folder = args.runs.absolute() / f"{args.example}-{seed}"
    log = folder.with_suffix(".log")
    config = [file, *args.set, f"seed={seed}", f"run={folder}"]

    def evaluate(*extra: str) -> dict[str, Any]:
        return json_lines([args.headrace, "eval", *config, *extra, "--json"])[-1]

    # This also downloads the model, which so stays out of the training's time.
    before = evaluate("--base")
    progress(f"seed {seed}: training; the log is {log}")
    seconds, peak = train([args.headrace, "train", *config, "--fresh"], log)
    after, corrupted = evaluate(), evaluate(corruption)
    status = json_lines([args.headrace, "status", folder, "--json"])[-1]
    outcome = Outcome(seed, before, after, corrupted, seconds, peak, status)
    pairs = zip(COLUMNS, outcome.cells(), strict=True)
    progress(", ".join(f"{name.lower()} {cell}" for name, cell in pairs))
    return outcome


def main() -> None:
    args = parse_arguments()
    try:
        args.runs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"cannot make {args.runs}: {error.strerror}; choose another folder with --runs")
    outcomes = [run_seed(args, seed) for seed in args.seeds]
    if args.json:
        print(json.dumps([asdict(outcome) for outcome in outcomes]))
    else:
        print_table([COLUMNS, *(outcome.cells() for outcome in outcomes)])


if __name__ == "__main__":
    main()
