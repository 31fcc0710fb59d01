#!/usr/bin/env python3
"""Shows whether slow tools idle the learner, and what asynchrony costs in learning.

It audits slow_tools.yaml, which has simulated tool delays and a core for each role, and then
trains these arms from each seed, for equally many episodes:

  async           at the staleness that audit advises
  sync            max_staleness 0
  no-importance   async, without importance weights
  no-limit        async, without a staleness limit
  neither         async, without either

Each finished run is kept in --out, so the same command carries on, and --report only reports.

  bench/utilization.py --arms async sync --sync-together
  bench/utilization.py --report --svg docs/learning-curves.svg      # needs matplotlib
"""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from programs import ROOT, json_lines, make_parser, positive, print_table, progress, read_metrics

Record = dict[str, Any]

NO_IMPORTANCE, NO_LIMIT = "learn.importance=off", "learn.max_staleness=1000000"
# The keys of each arm, and its prediction in audit's report.
ARMS: dict[str, tuple[list[str], str | None]] = {
    "async": ([], "advised"),
    "sync": (["learn.max_staleness=0"], "synchronous"),
    "no-importance": ([NO_IMPORTANCE], "advised"),
    "no-limit": ([NO_LIMIT], None),
    "neither": ([NO_IMPORTANCE, NO_LIMIT], None),
}
# Student's t for a two-sided 5%, by degrees of freedom from 1.
T_CRITICAL = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--config", type=Path, default=ROOT / "bench" / "slow_tools.yaml", metavar="FILE")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="changes the config; may be repeated",
    )
    add("--arms", nargs="+", choices=ARMS, default=list(ARMS), help="default: all")
    add("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="default: 1 2 3")
    add("--out", type=Path, default=ROOT / "runs" / "bench-utilization", metavar="DIR")
    add("--audit-seconds", type=positive, default=30, metavar="N", help="default: 30")
    add(
        "--sync-together",
        action="store_true",
        help="runs the seeds of sync at once: they mostly sleep, but a step that shares its core "
        "counts as busy for longer",
    )
    add("--report", action="store_true", help="trains nothing, and reports the runs in --out")
    add("--svg", type=Path, metavar="FILE", help="draws the learning curves")
    args = parser.parse_args()
    for setting in args.set:
        if "=" not in setting:
            parser.error(f"--set takes KEY=VALUE, not '{setting}'")
    return args


def merged(*settings: str) -> list[str]:
    """Of two values for a key, the later wins."""
    return list({setting.split("=", 1)[0]: setting for setting in settings}.values())


def load(path: Path) -> Record:
    record: Record = json.loads(path.read_text())
    return record


def kept(path: Path, make: Callable[[], Record]) -> Record:
    if not path.exists():
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(make()))
        partial.replace(path)
    return load(path)


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.out = args, args.out.absolute()
        self.settings = merged(*args.set)
        self.out.mkdir(parents=True, exist_ok=True)
        setup = {"config": str(args.config.absolute()), "settings": self.settings}
        if (earlier := kept(self.out / "setup.json", lambda: setup)) != setup:
            sys.exit(f"{self.out} holds runs of {json.dumps(earlier)}; choose another --out")

    def call(self, command: str, settings: Sequence[str], *flags: str) -> Record:
        config = [self.args.config, *merged(*self.settings, *settings)]
        return json_lines([self.args.headrace, command, *config, *flags, "--json"])[-1]

    def train(self, arm: str, seed: int, staleness: int, together: bool) -> Record:
        progress(f"{arm}, seed {seed}: training")
        folder = self.out / f"{arm}-{seed}"
        settings = [f"learn.max_staleness={staleness}", *ARMS[arm][0]]
        status = self.call("train", [*settings, f"seed={seed}", f"run={folder}"], "--fresh")
        if status["state"] != "finished":
            sys.exit(f"{arm}, seed {seed} was stopped; the same command starts it anew")
        metrics = read_metrics(folder)
        progress(f"{arm}, seed {seed}: utilisation {status['learner']['utilization']:.1%}")
        return {
            "arm": arm,
            "seed": seed,
            "together": together,
            "status": status,
            "metrics": metrics,
        }

    def run_arm(self, arm: str, staleness: int) -> None:
        together = arm == "sync" and self.args.sync_together

        def train(seed: int) -> None:
            path = self.out / f"{arm}-{seed}.train.json"
            kept(path, lambda: self.train(arm, seed, staleness, together))

        def evaluate(seed: int) -> None:
            settings = [f"seed={seed}", f"run={self.out / f'{arm}-{seed}'}"]
            kept(self.out / f"{arm}-{seed}.eval.json", lambda: self.call("eval", settings))

        if together:
            with ThreadPoolExecutor(len(self.args.seeds)) as pool:
                list(pool.map(train, self.args.seeds))
        for seed in self.args.seeds:
            train(seed)
            evaluate(seed)

    def run(self) -> None:
        progress("evaluating the untrained model, and auditing")
        kept(self.out / "before.json", lambda: self.call("eval", [], "--base"))
        seconds = f"--seconds={self.args.audit_seconds}"
        audit = kept(self.out / "audit.json", lambda: self.call("audit", [], seconds))
        advised, sync = audit["predicted"]["advised"], audit["predicted"]["synchronous"]
        progress(
            f"the actor can feed {audit['actor']['steps_per_s']:.2f} steps a second, and the "
            f"learner take {audit['learner']['steps_per_s']:.2f}; at max_staleness "
            f"{advised['max_staleness']} audit predicts {advised['utilization']:.1%} for "
            f"{60 * advised['hours']:.1f} min, and in sync {sync['utilization']:.1%} for "
            f"{60 * sync['hours']:.1f} min"
        )
        for arm in self.args.arms:
            self.run_arm(arm, advised["max_staleness"])


def finished_runs(out: Path, arm: str, seeds: Sequence[int]) -> list[Record]:
    return [
        load(out / f"{arm}-{seed}.train.json") | {"after": load(path)}
        for seed in seeds
        if (path := out / f"{arm}-{seed}.eval.json").exists()
    ]


def compare(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Welch's test at 5%: the difference of the means, and how large chance could make it."""
    difference = statistics.mean(ours) - statistics.mean(theirs)
    if min(len(ours), len(theirs)) < 2:
        return f"{difference:+.3f}, too few seeds to judge"
    parts = [(statistics.variance(each) / len(each), len(each) - 1) for each in (ours, theirs)]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance else 1
    critical = T_CRITICAL[min(math.floor(freedom + 1e-9), len(T_CRITICAL)) - 1]
    noise = critical * math.sqrt(variance)
    return f"{difference:+.3f}, {'within' if abs(difference) <= noise else 'beyond'} ±{noise:.3f}"


def spread(values: Sequence[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "none"
    mean, low, high = (format(v, form) for v in (statistics.mean(known), min(known), max(known)))
    return mean if low == high else f"{mean} ({low} to {high})"


def flow_cells(runs: Sequence[Record], predicted: Record | None) -> list[str]:
    ledgers = [run["status"]["episodes"] for run in runs]
    return [
        spread([run["status"]["learner"]["utilization"] for run in runs], ".1%"),
        f"{predicted['utilization']:.1%}" if predicted else "",
        spread([each["stale"] / each["produced"] for each in ledgers], ".1%"),
        f"{predicted['stale_share']:.1%}" if predicted else "",
        f"{statistics.mean(line['staleness'] for run in runs for line in run['metrics']):.1f}",
        f"{statistics.mean(each['no_signal'] / each['produced'] for each in ledgers):.0%}",
        f"{statistics.mean(run['metrics'][-1]['elapsed_s'] for run in runs):.0f}",
        f"{3600 * predicted['hours']:.0f}" if predicted else "",
    ]


def rewards(runs: Sequence[Record]) -> list[float]:
    return [run["after"]["reward_mean"] for run in runs]


def learning_cells(arm: str, arms: dict[str, list[Record]], before: Record) -> list[str]:
    runs, rival = arms[arm], "sync" if arm == "async" else "async"
    compared = arm != "sync" and rival in arms
    return [
        spread([run["status"]["episodes"]["trained"] for run in runs], ".0f"),
        spread(rewards(runs), ".3f"),
        f"{statistics.mean(rewards(runs)) - before['reward_mean']:+.3f}",
        spread([run["after"]["success_rate"] for run in runs], ".1%"),
        f"{rival}: {compare(rewards(runs), rewards(arms[rival]))}" if compared else "",
    ]


def print_report(audit: Record, before: Record, arms: dict[str, list[Record]]) -> None:
    print(f"audit advises max_staleness {audit['advice']['max_staleness']}. Means, with ranges:\n")
    flow = [["Arm", "Seeds", "Utilisation", "Predicted", "Stale", "Predicted"]]
    flow[0] += ["Mean staleness", "No signal", "Seconds", "Predicted"]
    learning = [["Arm", "Trained episodes", "Held-out reward", "Gain", "Success", "Reward against"]]
    success = spread([before["success_rate"]], ".1%")
    learning.append(["untrained", "", f"{before['reward_mean']:.3f}", "", success, ""])
    for arm, runs in arms.items():
        flow.append([arm, str(len(runs)), *flow_cells(runs, audit["predicted"].get(ARMS[arm][1]))])
        learning.append([arm, *learning_cells(arm, arms, before)])
    print_table(flow)
    print()
    print_table(learning)
    print("\n± is the difference that chance allows, by Welch's test at 5%.")
    if any(run["together"] for run in arms.get("sync", [])):
        print("The seeds of sync ran at once, which can only raise their utilisation.")


def main() -> None:
    args = parse_arguments()
    try:
        if not args.report:
            Bench(args).run()
        arms = {arm: runs for arm in ARMS if (runs := finished_runs(args.out, arm, args.seeds))}
        if not arms:
            sys.exit(f"{args.out} holds no finished run; leave out --report, or check --out")
        results = {name: load(args.out / f"{name}.json") for name in ("audit", "before")}
        if args.json:
            print(json.dumps(results | {"arms": arms}))
        else:
            print_report(**results, arms=arms)
        if args.svg:
            from learning_curves import draw

            draw({arm: [run["metrics"] for run in runs] for arm, runs in arms.items()}, args.svg)
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")
    except ModuleNotFoundError as error:
        sys.exit(f"--svg needs {error.name}; install it, and add --report to draw the kept runs")


if __name__ == "__main__":
    main()
