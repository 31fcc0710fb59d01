#!/usr/bin/env python3
"""Two real learners, each of two MPI ranks, that exchange gradients over one bottleneck.

The two hosts are network namespaces, and each has a rank of both jobs. Each job pretrains a small
model in full. Needs root.

  bench/mlcc_training.py
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from drill_fleet import MPI_ENVIRONMENT
from drill_hosts import Namespaces, end_with_parent, isolated
from programs import ROOT, Command, make_parser, positive, print_table, progress, read_metrics, run
from training import token_rows, write_rows

Figures = dict[str, float]

HOSTS = ["left", "right"]
FRAME = 1514
MODEL = {"hidden_size": 128, "intermediate_size": 384, "num_hidden_layers": 2}
# The kernel's algorithm within the hosts, the jobs, and learn.mlcc.
WAYS = {
    "alone": ("cubic", 1, False),
    "reno": ("reno", 2, False),
    "cubic": ("cubic", 2, False),
    "bbr": ("bbr", 2, False),
    "mlcc": ("cubic", 2, True),
}


def cpu_ticks() -> tuple[int, int]:
    """Busy, and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.home = args, Path(args.inside)
        self.hosts = Namespaces(self.home, HOSTS)
        queue: Command = ["rate", f"{args.rate}mbit", "burst", 16 * FRAME, "limit", 100 * FRAME]
        for host in HOSTS:
            run(["tc", "qdisc", "add", "dev", host, "root", "tbf", *queue])
            run(self.hosts.on(host, ["ip", "link", "set", "eth0", "gso_max_segs", 1]))
        model = Path(shutil.copytree(ROOT / "examples" / "blank", self.home / "model"))
        sizes = json.loads((model / "config.json").read_text()) | MODEL
        (model / "config.json").write_text(json.dumps(sizes))
        write_rows(self.home / "rows.jsonl", token_rows([64] * 128, sizes["vocab_size"]))
        learn = {"steps": args.steps, "batch": args.batch, "checkpoint_every": args.steps}
        config = {"task": "pretrain", "model": "./model", "data": "rows.jsonl", "learn": learn}
        (self.home / "job.yaml").write_text(json.dumps(config))

    def choose(self, algorithm: str) -> None:
        """By a route, as a namespace may not have every algorithm for its default."""
        for host, other in HOSTS, HOSTS[::-1]:
            route = [self.hosts.address(other), "dev", "eth0", "rto_min", "10ms"]
            run(self.hosts.on(host, ["ip", "route", "replace", *route, "congctl", algorithm]))

    def start(self, folder: Path, mlcc: bool) -> subprocess.Popen[bytes]:
        mpirun: Command = [
            "mpirun",
            "-n",
            2,
            "--bind-to",
            "none",
            *self.hosts.mpirun_options(HOSTS),
        ]
        learner: Command = [self.args.headrace, "learner", self.home / "job.yaml", "--threads=1"]
        keys = f"run={folder / 'run'}", f"learn.mlcc={json.dumps(mlcc)}"
        path = f"{self.home}:{os.environ['PATH']}"
        env = {**os.environ, **MPI_ENVIRONMENT, "PATH": path, "TMPDIR": str(folder)}
        with open(folder / "log", "wb") as log:
            command = self.hosts.on(HOSTS[0], [*mpirun, *learner, *keys])
            return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=log)

    def drops(self) -> int:
        queues = json.loads(run(["tc", "-s", "-j", "qdisc", "show"]).stdout)
        return sum(queue["drops"] for queue in queues)

    def measure(self, way: str) -> Figures:
        algorithm, count, mlcc = WAYS[way]
        self.choose(algorithm)
        folders = [Path(tempfile.mkdtemp(dir=self.home)) for _ in range(count)]
        drops, (busy, ticks) = self.drops(), cpu_ticks()
        steps: list[float] = []
        for folder, job in [(folder, self.start(folder, mlcc)) for folder in folders]:
            if job.wait(600) or "plain TCP" in (folder / "log").read_text():
                sys.exit((folder / "log").read_text())
            lines = read_metrics(folder / "run")
            ends = [line["elapsed_s"] for line in lines][len(lines) // 2 : -1]
            steps += [1e3 * (end - start) for start, end in pairwise(ends)]
        busy_after, ticks_after = cpu_ticks()
        progress(f"{way}: {mean(steps):.0f} ms a step")
        return {
            "mean_ms": mean(steps),
            "longest_ms": max(steps),
            "drops": (self.drops() - drops) / (count * self.args.steps),
            "cpu_load": (busy_after - busy) / (ticks_after - ticks),
        }


def compare(args: argparse.Namespace) -> None:
    bench = Bench(args)
    runs = [{way: bench.measure(way) for way in WAYS} for _ in range(args.runs)]
    result = {
        way: {key: median(one[way][key] for one in runs) for key in runs[0][way]} for way in WAYS
    }
    if args.json:
        print(json.dumps(result))
        return
    forms = ".0f", ".0f", ".1f", ".0%"
    rows = [[way, *map(format, figures.values(), forms)] for way, figures in result.items()]
    print_table([["", "Mean step, ms", "Longest", "Drops a step", "CPU load"], *rows])


def main() -> None:
    parser, shown = make_parser(__doc__), "(default: %(default)s)"
    parser.add_argument("--runs", type=positive, default=5, help=shown)
    parser.add_argument("--steps", type=positive, default=40, help=shown)
    parser.add_argument("--batch", type=positive, default=64, help=f"rows of 64 tokens {shown}")
    parser.add_argument("--rate", type=positive, default=200, help=f"Mbit/s {shown}")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.headrace = Path(args.headrace).absolute()
    if args.inside:
        compare(args)
        return
    run([args.headrace, "mlcc", "run", "--require", "true"])
    with tempfile.TemporaryDirectory() as home:
        command = isolated([sys.executable, *sys.argv, "--inside", home])
        sys.exit(subprocess.run(command, preexec_fn=end_with_parent).returncode)


if __name__ == "__main__":
    main()
