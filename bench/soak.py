#!/usr/bin/env python3
"""Trains a tiny model with slow, failing tools, and fails if anything that the run holds grows.

    bench/soak.py --minutes 30

Evaluations, checkpoints and trimming go on throughout. docs/soak.md has the method.
"""

import collections
import contextlib
import ctypes
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import soak_tools
from programs import ROOT, json_lines, make_parser, print_table, progress, words
from soak_usage import ALLOWED, Sample, descendants, take_sample, trends

SAMPLES = 900
PR_SET_CHILD_SUBREAPER = 36


def write_config(home: Path, minutes: float) -> Path:
    """With the tiny model of the tests."""
    sys.path.append(str(ROOT / "tests"))
    tools = soak_tools.__file__
    mix = {
        "program": {"weight": 24, "command": [sys.executable, "-IS", tools, "program"]},
        "python": {
            "weight": 5,
            "python": {"environment": f"{tools}:Bench", "rewards": [f"{tools}:judge"]},
        },
        "agent": {"weight": 1, "agent": [sys.executable, "-IS", tools, "agent"]},
    }
    keys = {
        "env.command": None,
        "env.mix": mix,
        "env.timeout": soak_tools.TIMEOUT_S,
        "env.max_output": 64,
        "eval.episodes": 4,
        "eval.every": 100,
        "rollout.concurrency": 16,
        "rollout.max_length": 120,
        # Small, so that the cache fills while the run warms up.
        "rollout.cache_tokens": 4096,
        "learn.steps": None,
        "learn.minutes": minutes,
        "learn.lr": 1e-4,
        "learn.max_disk": "3MB",
    }
    return Path(importlib.import_module("support.runs").Run(None, home, keys).config)


def started_by(headrace: int) -> list[int]:
    """Orphans come to this process, which reaps them as init would, and counts those that live."""
    for pid in descendants(os.getpid()):
        if pid != headrace:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
    return [pid for pid in descendants(os.getpid()) if pid != headrace]


def watch(train: subprocess.Popen[bytes], home: Path, minutes: float) -> list[Sample]:
    samples: list[Sample] = []
    began = time.monotonic()
    with open(home / "samples.jsonl", "w", buffering=1) as log:
        while (elapsed := time.monotonic() - began) < minutes * 60 and train.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                samples.append(take_sample(train.pid, started_by(train.pid), home / "run"))
                log.write(json.dumps({"seconds": round(elapsed, 1)} | samples[-1]) + "\n")
            time.sleep(max(minutes * 60 / SAMPLES, 0.2))
    return samples


def soak(binary: Path, home: Path, minutes: float, overrides: list[str]) -> dict[str, Any]:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    command = words([binary, "train", write_config(home, minutes), "--threads=2", *overrides])
    env = {"SOAK_FAULTS": str(home / "faults"), "HEADRACE_PYTHON": sys.executable}
    (home / "faults").touch()
    with open(home / "train.log", "wb") as log:
        train = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
    try:
        samples = watch(train, home, minutes)
        train.wait(120)
        time.sleep(3)  # a process that was told to end has two seconds
    finally:
        train.kill()
        train.wait()
        left = started_by(train.pid)
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    if train.returncode != 0:
        tail = (home / "train.log").read_text(errors="replace")[-2000:]
        sys.exit(f"train ended with status {train.returncode}:\n{tail}")
    used = os.times()
    return {
        "status": json_lines([binary, "status", home / "run", "--json"])[0],
        "faults": collections.Counter((home / "faults").read_text().splitlines()),
        "cores": (used.children_user + used.children_system) / (minutes * 60),
        "left_running": len(left),
        "trends": trends(samples),
    }


def complaints(result: dict[str, Any]) -> list[str]:
    """A run that met no faults, or did no chores, would be flat for nothing."""
    status = result["status"]
    happened = {
        f"{kind}: {fault}": result["faults"][f"{kind}: {fault}"]
        for kind, faults in soak_tools.CHANCES.items()
        for fault in faults
    }
    happened |= {"an evaluation": status["eval"]["done"], "trimming": status["trimmed"]}
    found = [f"{trend.name} grows" for trend in result["trends"] if trend.grows]
    found += [f"'{what}' never happened" for what, count in happened.items() if not count]
    if result["left_running"]:
        found.append(f"{result['left_running']} processes outlived the run")
    return found


def show(result: dict[str, Any]) -> None:
    status = result["status"]
    print(
        f"{status['step']} steps, {status['eval']['done']} evaluations, "
        f"{status['episodes']['produced']} episodes ({status['episodes']['failed']} failed, "
        f"{status['trimmed']} trimmed), {result['cores']:.2f} cores"
    )
    print(", ".join(f"{fault} {count}" for fault, count in sorted(result["faults"].items())))
    rows = [["Median of", "First third", "Second", "Last", "Allowed rise", "Peak"]]
    for name, thirds, peak in result["trends"]:
        rows.append([name, *(f"{value:.4g}" for value in (*thirds, ALLOWED[name], peak))])
    print_table(rows)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="(default: 30)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for run and samples")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists")
    with tempfile.TemporaryDirectory() as scratch:
        home = (args.keep or Path(scratch)).absolute()
        progress(f"training for {args.minutes:g} minutes in {home}")
        result = soak(Path(args.headrace).absolute(), home, args.minutes, args.overrides)
    if args.json:
        print(json.dumps(result | {"trends": [trend._asdict() for trend in result["trends"]]}))
    else:
        show(result)
    if found := complaints(result):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
