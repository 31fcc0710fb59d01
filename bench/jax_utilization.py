#!/usr/bin/env python3
"""Shows whether slow tools, new batches or publishing idle the JAX learner.

It trains slow_tools.yaml with the actor on one core and JAX on the others. A step's time ends when
its results have come back from the devices. `settled` leaves out the first fifth.

  HEADRACE_PYTHON=build/venv/bin/python bench/jax_utilization.py
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import ROOT, Command, make_parser, positive, read_metrics, words

FLOOR = 0.95


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--steps", type=positive, default=30, help="(default: 30)")
    parser.add_argument("--devices", type=positive, help="virtual ones on the CPU")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    args = parser.parse_args()
    actor_core, *others = map(str, sorted(os.sched_getaffinity(0)))
    flags = [f"XLA_FLAGS=--xla_force_host_platform_device_count={args.devices}"] * bool(
        args.devices
    )
    with tempfile.TemporaryDirectory() as folder:
        keys = [
            f"run={folder}/run",
            f"learn.steps={args.steps}",
            "learn.backend=jax",
            *args.overrides,
        ]
        config: Command = [ROOT / "bench" / "slow_tools.yaml", *keys]
        actor: Command = ["taskset", "-c", actor_core, args.headrace, "actor", *config]
        learner: Command = ["taskset", "-c", ",".join(others or [actor_core]), "env", *flags]
        with subprocess.Popen(words(actor)) as acting:
            try:
                subprocess.run(words([*learner, args.headrace, "learner", *config]), check=True)
            finally:
                acting.terminate()
        lines = read_metrics(Path(folder, "run"))
    result = {"steps": len(lines), "compilations": lines[-1]["compilations"]}
    for name, steps in ("", lines), ("settled_", lines[len(lines) // 5 :]):
        wall_s = sum(line["step_s"] for line in steps)
        result[f"{name}utilization"] = round(sum(line["busy_s"] for line in steps) / wall_s, 4)
        result[f"{name}tokens_per_s"] = round(sum(line["tokens"] for line in steps) / wall_s, 1)
    print(json.dumps(result))
    sys.exit(result["utilization"] < FLOOR)


if __name__ == "__main__":
    main()
