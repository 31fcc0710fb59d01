#!/usr/bin/env python3
"""Measures decoding with experts on disk.

  overlap    A pipeline with random weights, under the cap at which computing and reading take
             about as long: in memory, with blocking reads and with overlapped ones.
  ordinary   An ordinary mixture in a memory cgroup of a quarter of its size, from a cold cache.
             A GGUF file also runs in llama.cpp, in the same cgroup.

The ways take turns, and a ratio is the median of the rounds' ratios. Each program decodes twice,
and the second time counts. Files are kept in --folder, which must be on the disk to be measured.

  bench/experts_on_disk.py overlap
  bench/experts_on_disk.py ordinary granite-q8_0.gguf --llama ~/llama.cpp/build/bin
  bench/experts_on_disk.py ordinary granite.tiles
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from memory_group import drop_from_cache, memory_group
from programs import (
    ROOT,
    Command,
    llama_tool,
    make_parser,
    positive,
    print_table,
    progress,
    run,
    run_measured,
    words,
)
from random_pipeline import experts_share, pipeline_config, pipeline_file

Figures = dict[str, float]
Round = dict[str, Figures]  # by way
Ratios = dict[str, Callable[[Round], float]]

MB = 1_000_000
LLAMA_OPTIONS = "-fa 1 -b 8 -ub 8"
# A hit rate this far above the cached share of the experts shows that routing has favourites.
SPREAD_MARGIN = 0.1
COLUMNS = {
    "tps": ("Tokens/s", ".1f"),
    "token_ms": ("ms a token", ".1f"),
    "wait_ms": ("Of it waiting", ".1f"),
    "read_mb": ("MB read", ".1f"),
    "cached_share": ("Cached", ".0%"),
    "hit_rate": ("Hit", ".0%"),
    "guessed_rate": ("Guessed", ".0%"),
    "wrong_guess_rate": ("Wrong guesses", ".0%"),
    "peak_mb": ("Peak MB", ".0f"),
}


def bench_command(args: argparse.Namespace, file: Path) -> Command:
    sizes = ["--prompt=1", f"--generate={args.generate}", f"--threads={args.threads}"]
    return [args.headrace, "bench", file, *sizes, "--json"]


def speed(tps: float, peak_mib: float) -> Figures:
    return {"tps": tps, "token_ms": 1e3 / tps, "peak_mb": peak_mib * 2**20 / MB}


def resident(args: argparse.Namespace, file: Path) -> Figures:
    lines, peak = run_measured(bench_command(args, file))
    return speed(lines[-1]["decode_tps"], peak)


def on_disk(
    args: argparse.Namespace, file: Path, cap_mb: int, reads: str, group: Command = ()
) -> Figures:
    if group:
        drop_from_cache(file)
    command = [*bench_command(args, file), f"--memory={cap_mb}MB"]
    lines, peak = run_measured([*group, "env", f"HEADRACE_READS={reads}", *command])
    disk = lines[-1]["disk"]
    if disk["method"] != "io_uring, direct":
        progress(f"the reads were: {disk['method']}")
    return speed(lines[-1]["decode_tps"], peak) | {
        "wait_ms": 1e3 * disk["wait_s_per_token"],
        "read_mb": disk["bytes_per_token"] / MB,
        "cached_share": disk["cached_experts"] / disk["experts"],
        **{key: disk[key] for key in ("hit_rate", "guessed_rate", "wrong_guess_rate")},
    }


def llama_cpp(args: argparse.Namespace, group: Command) -> Figures:
    drop_from_cache(args.file)
    options = f"-t {args.threads} -p 0 -n {args.generate} -r 2 -o jsonl {args.llama_options}"
    tool = llama_tool(args.llama, "llama-bench")
    lines, peak = run_measured([*group, *tool, "-m", args.file, *shlex.split(options)])
    return speed(max(line["samples_ts"][-1] for line in lines), peak)


def take_turns(ways: dict[str, Callable[[], Figures]], count: int) -> list[Round]:
    rounds = []
    for number in range(count):
        figures = {way: ways[way]() for way in list(ways)[:: -1 if number % 2 else 1]}
        rounds.append({way: figures[way] for way in ways})
        rates = (f"{way} {figures[way]['tps']:.1f}" for way in ways)
        progress(f"round {number + 1}: {', '.join(rates)}")
    return rounds


def against(way: str, other: str) -> Ratios:
    return {f"{way} / {other}, tokens/s": lambda one: one[way]["tps"] / one[other]["tps"]}


def report(
    args: argparse.Namespace, file: Path, cap_mb: int, rounds: list[Round], ratios: Ratios
) -> None:
    ways = {
        way: {
            key: (max if key == "peak_mb" else median)([one[way][key] for one in rounds])
            for key in figures
        }
        for way, figures in rounds[0].items()
    }
    series = {title: sorted(map(ratio, rounds)) for title, ratio in ratios.items()}
    spans = {
        title: {"median": median(values), "lowest": values[0], "highest": values[-1]}
        for title, values in series.items()
    }
    file_mb = file.stat().st_size / MB
    is_spread = ways["blocking"]["hit_rate"] <= ways["blocking"]["cached_share"] + SPREAD_MARGIN
    within = all(one["peak_mb"] <= cap_mb for one in ways.values() if "hit_rate" in one)
    if args.json:
        facts = {"file_mb": file_mb, "cap_mb": cap_mb, "within_cap": within, "spread": is_spread}
        print(json.dumps({**facts, "ways": ways, "ratios": spans}))
        return
    print(f"{file.name} has {file_mb:.0f} MB, and the cap is {cap_mb} MB.")
    print("Headrace stayed within the cap." if within else "Headrace EXCEEDED the cap.")
    print("Routing is spread.\n" if is_spread else "Routing is NOT spread: see the hit rate.\n")
    rows = [
        [way, *(format(one[key], form) if key in one else "" for key, (_, form) in COLUMNS.items())]
        for way, one in ways.items()
    ]
    print_table([["Way", *(title for title, _ in COLUMNS.values())], *rows])
    print()
    rows = [[title, *(f"{value:.2f}" for value in span.values())] for title, span in spans.items()]
    print_table([["Ratio", "Median", "Lowest", "Highest"], *rows])


def least_cap(args: argparse.Namespace, file: Path) -> int:
    command = words([*bench_command(args, file), "--memory=1MB"])
    refusal = subprocess.run(command, capture_output=True, text=True).stderr
    found = re.search(r"the least that works is (\d+)MB", refusal)
    return int(found[1]) if found else sys.exit(refusal)


def balanced_cap(args: argparse.Namespace, file: Path, experts_mb: float) -> int:
    """With routing spread, the time of reading is in proportion to the experts that do not fit."""
    least, cached = least_cap(args, file), 0.25
    compute = median(resident(args, file)["token_ms"] for _ in range(3))
    for _ in range(3):
        cap = least + round(cached * experts_mb)
        wait = on_disk(args, file, cap, "blocking")["wait_ms"]
        progress(f"at {cap} MB a token computes for {compute:.1f} ms and reads for {wait:.1f}")
        if abs(wait / compute - 1) < 0.05:
            return cap
        cached = min(max(1 - (1 - cached) * compute / max(wait, 1e-3), 0), 0.9)
    if not 0 < cached < 0.4:
        progress(f"for a balance at a low hit rate, {'raise' if cached else 'lower'} --dense-width")
    return least + round(cached * experts_mb)


def overlap(args: argparse.Namespace) -> None:
    config = pipeline_config(args.layers, args.dense_width, args.experts, args.expert_width)
    file = pipeline_file(args.headrace, args.folder, config, args.quant)
    cap = args.cap or balanced_cap(args, file, experts_share(config) * file.stat().st_size / MB)
    ways: dict[str, Callable[[], Figures]] = {"resident": partial(resident, args, file)}
    ways |= {
        reads: partial(on_disk, args, file, cap, reads) for reads in ("blocking", "overlapped")
    }
    # Compute is the resident run's time, and I/O is what the blocking one waits.
    ratios = against("overlapped", "blocking") | {
        "I/O / compute": lambda one: one["blocking"]["wait_ms"] / one["resident"]["token_ms"],
        "overlapped / max(compute, I/O), time": lambda one: (
            one["overlapped"]["token_ms"]
            / max(one["resident"]["token_ms"], one["blocking"]["wait_ms"])
        ),
    }
    report(args, file, cap, take_turns(ways, args.rounds), ratios)


def as_tiles(args: argparse.Namespace) -> Path:
    source: Path = args.file
    if source.suffix == ".tiles":
        return source
    file: Path = args.folder / f"{source.stem}.tiles"
    if not file.exists() or file.stat().st_mtime < source.stat().st_mtime:
        progress(f"making {file}")
        file.unlink(missing_ok=True)
        run([args.headrace, "convert", source, "-o", file])
    return file


def ordinary(args: argparse.Namespace) -> None:
    if not args.file.is_file():
        sys.exit(f"there is no file {args.file}")
    if args.llama and args.file.suffix == ".tiles":
        sys.exit("llama.cpp needs a GGUF file; give that, or leave --llama out")
    file = as_tiles(args)
    cap = args.cap or args.file.stat().st_size // 4 // MB
    ratios = against("overlapped", "blocking") | against("overlapped", "unguessed")
    with memory_group(cap * MB, args.cgroup) as group:
        ways: dict[str, Callable[[], Figures]] = {
            reads: partial(on_disk, args, file, cap, reads, group)
            for reads in ("blocking", "unguessed", "overlapped")
        }
        if args.llama:
            ways["llama.cpp"] = partial(llama_cpp, args, group)
            ratios |= against("overlapped", "llama.cpp")
        rounds = take_turns(ways, args.rounds)
    report(args, file, cap, rounds, ratios)


def parse_arguments() -> argparse.Namespace:
    parser, shown = make_parser(__doc__), "default: %(default)s"
    parser.add_argument("case", choices=("overlap", "ordinary"))
    parser.add_argument("file", nargs="?", type=Path, help="for ordinary: GGUF or .tiles")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "on_disk", help=shown)
    parser.add_argument("--rounds", type=positive, default=5, help=shown)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--generate", type=positive, default=64, help=f"tokens; {shown}")
    parser.add_argument("--cap", type=positive, metavar="MB", help="in place of the one above")
    group = parser.add_argument_group("overlap")
    group.add_argument("--quant", choices=("q4", "q8"), default="q8", help=shown)
    group.add_argument("--layers", type=positive, default=24, help=shown)
    group.add_argument("--dense-width", type=positive, default=2048, help=shown)
    group.add_argument("--experts", type=positive, default=64, help=shown)
    group.add_argument("--expert-width", type=positive, default=256, help=shown)
    group = parser.add_argument_group("ordinary")
    group.add_argument("--llama", help="llama.cpp's folder of tools, or a launcher")
    group.add_argument(
        "--llama-options", default=LLAMA_OPTIONS, help=f"of lists, the best counts; {shown}"
    )
    group.add_argument("--cgroup", type=Path, help="the parent (default: this script's own)")
    args = parser.parse_intermixed_args()
    if (args.case == "ordinary") != bool(args.file):
        parser.error("ordinary needs a file, and overlap takes none")
    return args


def main() -> None:
    args = parse_arguments()
    args.folder.mkdir(parents=True, exist_ok=True)
    (overlap if args.case == "overlap" else ordinary)(args)


if __name__ == "__main__":
    main()
