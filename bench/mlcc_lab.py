#!/usr/bin/env python3
"""Runs `mlcc lab` in each setting, and holds the medians against the floors and the simulator.

Needs root. Ends with status 1 if a floor is missed.

  bench/mlcc_lab.py                      # about 20 minutes
  bench/mlcc_lab.py --only two --runs 1
  bench/mlcc_lab.py --only cluster       # simulated, and needs no root
"""

import argparse
import json
import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median
from typing import Any

from programs import ROOT, json_lines, make_parser, positive, print_table, progress

Rows = dict[str, dict[str, float]]  # figures by algorithm

MEGABITS, PAYLOAD_SHARE = 200, 1448 / 1514
VARIANTS = "mlcc-reno", "mlcc-cubic"
CLUSTERS = {"packed": (4, 6, 8, 12), "random": (1, 1.5, 2, 4, 8)}  # oversubscriptions


@dataclass(frozen=True)
class Setting:
    periods: tuple[int, ...] = (300, 300)
    duty: float = 0.45
    straggle: float = 0
    late: int = 0
    more: tuple[str, ...] = ()  # options of which the simulator knows nothing

    def options(self) -> list[str]:
        values = {"jobs": len(self.periods), "period": ",".join(map(str, self.periods))}
        values |= {"duty": self.duty, "straggle": self.straggle, "late": self.late}
        return [*(f"--{key}={value}" for key, value in values.items()), *self.more]

    def cluster(self) -> dict[str, Any]:
        """Each job has a GPU under each of two leaves, whose uplink is the bottleneck."""
        count, rate = len(self.periods), MEGABITS * 1e6 * PAYLOAD_SHARE
        jobs = {
            f"job{i}": {
                "gpus": 2,
                "gradient": round(self.duty * period / 1e3 * rate / 8),
                "compute_ms": (1 - self.duty) * period,
                "straggle_chance": self.straggle * (i == 0),
                "start_ms": self.late * (i == count - 1),
            }
            for i, period in enumerate(self.periods)
        }
        sizes = {"leaves": 2, "gpus_per_leaf": count, "oversubscription": count}
        return {"cluster": sizes | {"link_gbps": rate / 1e9}, "placement": "spread", "jobs": jobs}


SETTINGS = {
    "two": Setting(),
    "six": Setting((300,) * 6, 0.15),
    "unequal": Setting((300, 450)),
    "straggler": Setting(straggle=0.1),
    "late": Setting((300,) * 3, 0.3, late=2100),
    "default-tcp": Setting(more=("--default-tcp",)),
    "bulk": Setting(more=("--bulk",)),
}
WITH_FLOORS = "two", "six"


def medians(runs: list[Rows]) -> Rows:
    """What never settled counts as infinite."""
    return {
        way: {
            key: median(math.inf if run[way][key] is None else run[way][key] for run in runs)
            for key in figures
        }
        for way, figures in runs[0].items()
    }


def measure(args: argparse.Namespace, name: str) -> Rows:
    def lab(seed: int) -> Rows:
        options = [f"--rate={MEGABITS}", f"--iterations={args.iterations}", f"--seed={seed}"]
        command = [args.headrace, "mlcc", "lab", *SETTINGS[name].options(), *options, "--json"]
        rows: Rows = json_lines(command)[0]["algorithms"]
        progress(
            f"{name}: " + ", ".join(f"{way} {row['mean_ms']:.0f}" for way, row in rows.items())
        )
        return rows

    with ThreadPoolExecutor(1 if name in WITH_FLOORS else args.at_once) as pool:
        return medians(list(pool.map(lab, range(1, args.runs + 1))))


def simulate(args: argparse.Namespace, file: str, *overrides: str) -> Rows:
    command = [args.headrace, "mlcc", "sim", file, *overrides, "--json"]
    runs = [json_lines([*command, f"seed={seed}"])[0] for seed in range(1, args.runs + 1)]
    return medians([{way: run[way] for way in ("no_contention", "fair", "mlcc")} for run in runs])


def simulator_errors(args: argparse.Namespace, name: str, lab: Rows) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(json.dumps(SETTINGS[name].cluster()), file=file, flush=True)
        simulated = simulate(args, file.name, f"iterations={args.iterations}")
    pairs = {"reno": "fair", "cubic": "fair"} | dict.fromkeys(VARIANTS, "mlcc")
    return {way: simulated[as_]["mean_ms"] / lab[way]["mean_ms"] - 1 for way, as_ in pairs.items()}


def floors_of(name: str, rows: Rows, errors: dict[str, float]) -> dict[str, bool]:
    floors = {}
    if errors:
        floors["the simulator is within 10%"] = all(abs(error) <= 0.1 for error in errors.values())
    for way in VARIANTS:
        ours, bases = rows[way], (rows["reno"], rows["cubic"])
        if name in WITH_FLOORS:
            floors[f"{way} is within 5% of alone"] = ours["slowdown"] <= 1.05
            floors[f"{way} settles in 20"] = ours["settled_at"] <= 20
            floors[f"{way} is at most 3% behind Reno and CUBIC"] = all(
                ours[key] <= 1.03 * base[key] for base in bases for key in ("mean_ms", "p99_ms")
            )
        if name == "two":
            drops = ours["drops_per_iteration"] / rows["reno"]["drops_per_iteration"]
            floors[f"{way} has half of Reno's drops"] = drops <= 0.5
        if name == "bulk":
            kept = ours["bulk_mbps"] / max(base["bulk_mbps"] for base in bases)
            floors[f"a bulk flow keeps half beside {way}"] = kept >= 0.5
    return {f"{name}: {floor}": met for floor, met in floors.items()}


def show(name: str, rows: Rows, errors: dict[str, float]) -> None:
    setting, reno = SETTINGS[name], rows["reno"]
    print(f"\n{name}: the bound is {1 + (len(setting.periods) - 1) * setting.duty:.2f}x\n")
    head = ["", "Mean ms", "p99 ms", "Slowdown", "Drops", "Settled at", "Reno's mean, p99"]
    table = [[*head, "Bulk Mbit/s" if name == "bulk" else "Simulator"]]
    for way, row in rows.items():
        gains = ", ".join(f"{reno[key] / row[key]:.2f}x" for key in ("mean_ms", "p99_ms"))
        bulk = f"{row['bulk_mbps']:.0f}" if math.isfinite(row["bulk_mbps"]) else ""
        cells = [f"{row['mean_ms']:.0f}", f"{row['p99_ms']:.0f}", f"{row['slowdown']:.3f}"]
        cells += [
            f"{row['drops_per_iteration']:.1f}",
            f"{row['settled_at']:g}".replace("inf", "never"),
        ]
        table.append([way, *cells, gains, f"{errors[way]:+.1%}" if way in errors else bulk])
    print_table(table)


def show_cluster(cluster: dict[str, Rows]) -> None:
    print("\nexamples/cluster.yaml, simulated\n")
    table = [
        [
            "Placement, oversubscription",
            "No contention, ms",
            "Fair",
            "MLCC",
            "Mean gain",
            "p99 gain",
        ]
    ]
    for name, rows in cluster.items():
        gains = (f"{rows['fair'][key] / rows['mlcc'][key]:.2f}x" for key in ("mean_ms", "p99_ms"))
        table.append([name, *(f"{row['mean_ms']:.0f}" for row in rows.values()), *gains])
    print_table(table)


def main() -> None:
    parser, everything = make_parser(__doc__), [*SETTINGS, "cluster"]
    add = parser.add_argument
    add("--only", nargs="+", choices=everything, default=everything)
    add("--runs", type=positive, default=5, help="(default: 5)")
    add("--iterations", type=positive, default=30, help="(default: 30)")
    add("--at-once", type=positive, default=3, help="labs, but never for two or six (default: 3)")
    args = parser.parse_args()
    result: dict[str, Any] = {}
    floors: dict[str, bool] = {}
    for name in args.only:
        if name == "cluster":
            example = str(ROOT / "examples" / "cluster.yaml")
            result[name] = {
                f"{how}, {ratio}": simulate(
                    args, example, f"placement={how}", f"cluster.oversubscription={ratio}"
                )
                for how, ratios in CLUSTERS.items()
                for ratio in ratios
            }
            if not args.json:
                show_cluster(result[name])
            continue
        rows = measure(args, name)
        errors = {} if SETTINGS[name].more else simulator_errors(args, name, rows)
        result[name] = {"lab": rows, "simulator_error": errors}
        floors |= floors_of(name, rows, errors)
        if not args.json:
            show(name, rows, errors)
    if args.json:
        print(json.dumps(result | {"floors": floors}).replace("Infinity", "null"))
    else:
        print(
            "", *(f"{'met' if met else 'MISSED'}: {what}" for what, met in floors.items()), sep="\n"
        )
    sys.exit(0 if all(floors.values()) else 1)


if __name__ == "__main__":
    main()
