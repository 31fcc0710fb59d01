#!/usr/bin/env python3
"""Compares learners of several MPI ranks with a lone one, in turns, on the same rows.

speed   One rank of one core against two, under LoRA and in full. The rows are read far faster than
        they train, so the store stays filled. `Hidden` is the share of the time with an exchange
        under way in which rank 0 did not wait for it.
memory  The peak resident memory of a lone learner and of the largest of four ranks that split the
        weights, in full fine-tuning with AdamW, a checkpoint and a resume.

  bench/ranks.py --rounds 3
"""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

from programs import Command, make_parser, positive, print_table, progress, read_metrics, run
from training import MODEL, Run, token_rows, write_rows

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader".split()
MPIRUN += "--mca oob_tcp_if_include lo".split()
SPLIT_RANKS = 4


class Bench:
    def __init__(self, headrace: Path, folder: Path, config: Mapping[str, Any]) -> None:
        self.headrace, self.folder = headrace, folder
        self.config = folder / "ranks.yaml"
        self.config.write_text(json.dumps({**config, "run": str(folder / "run")}))

    def learn(self, ranks: int, binding: str, *overrides: str, resume: bool = False) -> Run:
        if not resume:
            shutil.rmtree(self.folder / "run", ignore_errors=True)
        peaks = self.folder / "peaks"
        peaks.write_text("")
        launcher: Command = [*MPIRUN, "--bind-to", binding, "-n", ranks]
        measure: Command = ["time", "--format=%M", "--append", f"--output={peaks}"]
        run([*launcher, *measure, self.headrace, "learner", self.config, "--threads=1", *overrides])
        peak = max(map(int, peaks.read_text().split())) / 1024
        return Run(read_metrics(self.folder / "run"), {}, peak)

    def speed(self, rounds: int, *overrides: str) -> dict[str, float]:
        ones, twos, hidden = [], [], []
        for _ in range(rounds):
            one, two = self.learn(1, "hwthread", *overrides), self.learn(2, "hwthread", *overrides)
            ones.append(one.tokens_per_s())
            twos.append(two.tokens_per_s())
            hidden.append(1 - two.total("exchange_wait_s", 1) / two.total("exchange_s", 1))
            progress(f"{' '.join(overrides)}: {ones[-1]:.0f} and {twos[-1]:.0f} tokens/s")
        return {
            "one_rank_tps": median(ones),
            "two_ranks_tps": median(twos),
            "speedup": median(two / one for one, two in zip(ones, twos, strict=True)),
            "hidden": median(hidden),
        }

    def peak(self, ranks: int) -> float:
        keys = ["learn.lora_rank=0", f"learn.shard={str(ranks > 1).lower()}"]
        first = self.learn(ranks, "none", *keys, "learn.steps=1")
        return max(
            first.peak_mib, self.learn(ranks, "none", *keys, "learn.steps=2", resume=True).peak_mib
        )

    def memory(self, rounds: int) -> dict[str, float]:
        lones, splits = [], []
        for _ in range(rounds):
            lones.append(self.peak(1))
            splits.append(self.peak(SPLIT_RANKS))
            progress(f"{lones[-1]:.0f} and {splits[-1]:.0f} MiB")
        lone, split = median(lones), median(splits)
        return {"lone_mib": lone, "split_rank_mib": split, "share": split / lone}


def show(result: Mapping[str, Mapping[str, float]]) -> None:
    speeds = [
        [
            name,
            f"{row['one_rank_tps']:.0f}",
            f"{row['two_ranks_tps']:.0f}",
            f"{row['speedup']:.2f}x",
            f"{row['hidden']:.0%}",
        ]
        for name, row in result.items()
        if name != "memory"
    ]
    if speeds:
        print_table([["Weights", "One rank, tokens/s", "Two ranks", "Speed-up", "Hidden"], *speeds])
    if row := result.get("memory"):
        head = ["Lone learner, MiB", f"Largest of {SPLIT_RANKS} split ranks", "Share"]
        cells = [f"{row['lone_mib']:.0f}", f"{row['split_rank_mib']:.0f}", f"{row['share']:.1%}"]
        print_table([head, cells])


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--steps", type=positive, default=3, help="timed, after one that is not")
    parser.add_argument("--batch", type=positive, default=8, help="rows a step")
    parser.add_argument("--tokens", type=positive, default=160, help="a row")
    args = parser.parse_args()
    steps, result = args.steps + 1, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = write_rows(folder / "rows.jsonl", token_rows([args.tokens] * args.batch * steps))
        learn = {"steps": steps, "batch": args.batch, "checkpoint_every": steps}
        config = {"task": "sft", "model": args.model, "data": str(data), "learn": learn}
        bench = Bench(args.headrace, folder, config)
        if args.only != "memory":
            result["lora"] = bench.speed(args.rounds, "learn.quant=q8")
            result["full"] = bench.speed(args.rounds, "learn.lora_rank=0")
        if args.only != "speed":
            result["memory"] = bench.memory(args.rounds)
    if args.json:
        print(json.dumps(result))
    else:
        show(result)


if __name__ == "__main__":
    main()
