#!/usr/bin/env python3
"""Compares the utilisation that `audit` predicts with that of runs.

The loop, the store and the delays are real, but computing is simulated: the roles of
tests/tools/sleeping_task.c sleep. So the cases run at once. Each is audited, and then trained
synchronously, with a staleness of 8 and with the advised one.

  bench/audit_accuracy.py
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from programs import ROOT, json_lines, make_tool_parser, print_table

CONFIG = {"learn": {"batch": 2, "steps": 100, "max_staleness": 8}}
OWN_THREADS = "learn.threads=1"
SLOW = "env.options.delay=0.4 env.options.delay_tail=1"
CASES = [
    f"{SLOW} {OWN_THREADS}",
    f"{SLOW} {OWN_THREADS} sleep.signal=0.5 sleep.row=0.0003",
    SLOW,
    f"{SLOW} {OWN_THREADS} learn.steps=20",
    f"{SLOW} {OWN_THREADS} env.options.delay_tail=1.3 env.timeout=4",
    OWN_THREADS,
    f"env.options.delay=0.1 env.options.delay_tail=0.5 {OWN_THREADS} sleep.row=0.002",
    "learn.steps=50 sleep.row=0.003",
]
# Each of its steps waits for a whole batch, so fewer tell as much.
MOST_SYNCHRONOUS_STEPS = 30


def compare(program: Path, case: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        config = Path(home) / "sleep.yaml"
        config.write_text(json.dumps(CONFIG))
        report = json_lines([program, "audit", config, *case.split()])[-1]

        def train(name: str) -> dict[str, float]:
            predicted = report["predicted"][name]
            keys = [f"run={home}/{name}", f"learn.max_staleness={predicted['max_staleness']}"]
            if name == "synchronous":
                keys.append(f"learn.steps={min(MOST_SYNCHRONOUS_STEPS, predicted['steps'])}")
            status = json_lines([program, "train", config, *case.split(), *keys])[-1]
            return {
                "max_staleness": predicted["max_staleness"],
                "predicted": predicted["utilization"],
                "measured": status["learner"]["utilization"],
                "stale": status["episodes"]["stale"] / status["episodes"]["produced"],
            }

        names = "synchronous", "configured", "advised"
        with ThreadPoolExecutor(len(names)) as pool:
            return {"case": case, **dict(zip(names, pool.map(train, names), strict=True))}


def cells(result: dict[str, Any]) -> list[str]:
    runs = result["synchronous"], result["configured"], result["advised"]
    pairs = [f"{100 * run['predicted']:.1f}, {100 * run['measured']:.1f}" for run in runs]
    return [result["case"], *pairs, str(runs[-1]["max_staleness"]), f"{runs[-1]['stale']:.1%}"]


def main() -> None:
    parser = make_tool_parser(__doc__)
    default = ROOT / "build" / "test" / "tests" / "sleeping_task"
    parser.add_argument("--program", type=Path, default=default, help="default: scripts/test's")
    args = parser.parse_args()
    with ThreadPoolExecutor(len(CASES)) as pool:
        results = list(pool.map(lambda case: compare(args.program, case), CASES))
    if args.json:
        print(json.dumps(results))
    else:
        head = ["Case", "Synchronous", "Staleness 8", "Advised", "Advised staleness", "Stale there"]
        print_table([head, *map(cells, results)])


if __name__ == "__main__":
    main()
