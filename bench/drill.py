#!/usr/bin/env python3
"""Breaks a training fleet again and again, and checks after each fault that nothing was lost.

Each round is a new run of a tiny task: Redis, three actors, and a learner and its standby of two
MPI ranks each, on hosts made of network namespaces. It meets each kind of fault once, in an order
and at moments that the seed chooses. docs/fleet/drill.md lists the faults and the checks.

  bench/drill.py
  bench/drill.py --faults 8 --kinds kill-rank freeze-learner --tasks go

It needs root or user namespaces, and otherwise --loopback. It ends with 1 at the first broken
promise, and keeps the logs.
"""

import argparse
import itertools
import json
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from drill_checks import Evidence
from drill_faults import FAULTS, Missed
from drill_fleet import HOSTS, TASKS, Failure, Fleet
from drill_hosts import Loopback, Namespaces, end_with_parent, isolated, why_no_namespaces
from programs import make_parser, positive, print_table, progress

ATTEMPTS = 5


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--faults", type=positive, default=208, metavar="N", help="default: 208")
    add("--seed", type=int, default=1, metavar="N", help="default: 1")
    add("--kinds", nargs="+", choices=FAULTS, metavar="KIND", help=f"of {', '.join(FAULTS)}")
    add("--tasks", nargs="+", choices=TASKS, default=TASKS, help="in turn; default: all")
    add("--lease", type=float, default=0.6, metavar="SECONDS", help="default: 0.6")
    add("--loopback", action="store_true", help="no namespaces, so no partition or full disk")
    add("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    possible = [kind for kind in FAULTS if not (args.loopback and FAULTS[kind].needs_namespaces)]
    args.kinds = list(dict.fromkeys(args.kinds or possible))
    if impossible := [kind for kind in args.kinds if kind not in possible]:
        parser.error(f"{', '.join(impossible)} cannot be done with --loopback")
    if not 0.1 <= args.lease <= 15:
        parser.error(f"--lease must be from 0.1 to 15, not {args.lease}")
    for program in (args.headrace, "redis-server", "mpirun"):
        if not shutil.which(program):
            parser.error(f"cannot run {program}; scripts/build and scripts/test provide it")
    args.headrace = Path(shutil.which(args.headrace) or "").absolute()
    return args


class Tally:
    def __init__(self, kinds: list[str]) -> None:
        self.seconds: dict[str, list[float]] = {kind: [] for kind in FAULTS if kind in kinds}
        self.missed, self.totals = Counter[str](), Counter[str]()
        self.began = time.monotonic()

    def faults(self) -> int:
        return sum(map(len, self.seconds.values()))

    def add_run(self, seen: Evidence) -> None:
        self.totals.update(
            runs=1,
            steps=seen.snapshot.counters.step,
            takeovers=seen.snapshot.counters.epoch - 1,
            episodes=seen.snapshot.counters.produced,
            spooled_groups=len(list(seen.reported("spooled"))),
            adopted_weights=len(list(seen.reported("weights"))),
        )

    def show(self, as_json: bool) -> None:
        done = {kind: seconds for kind, seconds in self.seconds.items() if seconds}
        wall_s = time.monotonic() - self.began
        if as_json:
            kinds = {k: {"missed": self.missed[k], "recovery_s": s} for k, s in done.items()}
            totals = {"faults": self.faults(), "wall_s": wall_s, **self.totals}
            print(json.dumps({**totals, "kinds": kinds}))
            return
        rows = [["Fault", "Landed", "Missed", "Median recovery", "Longest", "Shown by"]]
        for kind, seconds in done.items():
            times = (f"{figure:.1f} s" for figure in (statistics.median(seconds), max(seconds)))
            counts = map(str, (len(seconds), self.missed[kind]))
            rows.append([f"`{kind}`", *counts, *times, FAULTS[kind].proof])
        print_table(rows)
        shown = ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in self.totals.items())
        print(
            f"\nEvery check held after {self.faults()} faults in {wall_s:.0f} s.\nIn all: {shown}."
        )


def land(fleet: Fleet, kind: str, random: Random, tally: Tally) -> float:
    for _ in range(ATTEMPTS):
        fleet.pause(random.uniform(0, 0.15))
        fleet.settle()
        try:
            return FAULTS[kind].strike(fleet, random)
        except Missed as miss:
            progress(f"{kind} missed: {miss}")
            tally.missed[kind] += 1
        fleet.recover()
        fleet.check()
    raise Failure(f"{kind} missed {ATTEMPTS} times in a row")


def run_round(fleet: Fleet, kinds: list[str], seed: str, tally: Tally) -> None:
    doing = "the start"
    try:
        fleet.start()
        for doing in kinds:
            seconds = land(fleet, doing, Random(f"{seed} {doing}"), tally)
            fleet.check()
            tally.seconds[doing].append(seconds)
            progress(f"fault {tally.faults()}, {doing}: recovered in {seconds:.1f} s")
        doing = "the end"
        tally.add_run(fleet.finish())
    except Failure as failure:
        sys.exit(f"FAILED at {doing}:\n{failure}\nThe logs are in {fleet.logs}")
    finally:
        fleet.close()


def drill(args: argparse.Namespace, hosts: Loopback) -> None:
    tally = Tally(args.kinds)
    for number, task in enumerate(itertools.cycle(args.tasks), 1):
        seed, count = f"{args.seed} {number}", min(args.faults - tally.faults(), len(args.kinds))
        if count == 0:
            break
        progress(f"round {number}: {task}")
        fleet = Fleet(hosts, hosts.home / f"round-{number}", args.headrace, task, args.lease)
        run_round(fleet, Random(seed).sample(args.kinds, count), seed, tally)
        hosts.wipe_disks()
    tally.show(args.json)


def drill_in_namespaces(home: Path) -> int:
    command = isolated([sys.executable, *sys.argv, "--inside", home])
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, start_new_session=True, preexec_fn=end_with_parent
    ) as inner:
        try:
            sys.stdout.buffer.write(inner.communicate()[0])
        finally:
            inner.kill()
    return inner.returncode


def main() -> int:
    args = parse_arguments()
    if args.inside:
        drill(args, Namespaces(args.inside, HOSTS))
        return 0
    if not args.loopback and (reason := why_no_namespaces()):
        sys.exit(f"cannot make hosts ({reason}); run as root, or with --loopback")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    home, status = Path(tempfile.mkdtemp(prefix="headrace-drill-")), 0
    try:
        if args.loopback:
            drill(args, Loopback(home))
        elif status := drill_in_namespaces(home):
            return status
    except KeyboardInterrupt:
        progress("interrupted")
        status = 130
    shutil.rmtree(home, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
