#!/usr/bin/env python3
"""Measures reading a large data file, plain and gzipped: the scan, rows a second and peak memory.

It writes each file, has tests/tools/data_rows.c fetch rows as training does and then 200 held-out
ones, and removes the file. The rows are made-up words. The file is read from the page cache as far
as it fits there.

  cmake --build build/test --target data_rows && bench/large_data.py 10
"""

import argparse
import gzip
import itertools
import json
import random
import shutil
import string
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from programs import ROOT, make_tool_parser, positive, print_table, progress, run_measured

# The start of a file, a row of a number and a text, and the end.
FORMATS = {
    "jsonl": (b"", b'{"id": %d, "text": "%s"}\n', b""),
    "json": (b"[\n", b'  {\n    "id": %d,\n    "text": "%s"\n  },\n', b'  {"text": ""}\n]\n'),
    "csv": (b"id,text\n", b'%d,"%s"\n', b""),
    "txt": (b"", b"%d %s\n", b""),
}


def parse_arguments() -> argparse.Namespace:
    parser = make_tool_parser(__doc__)
    parser.add_argument("gigabytes", type=float, help="the size before compression")
    parser.add_argument("--format", choices=FORMATS, default="jsonl", help="default: %(default)s")
    for name, default, meaning in [
        ("--row-bytes", 1000, "the mean length of a row's text"),
        ("--rows", 100_000, "how many to fetch"),
    ]:
        parser.add_argument(
            name, type=positive, default=default, metavar="N", help=f"{meaning}; default: {default}"
        )
    parser.add_argument("--folder", default=ROOT / "build", help="for the files; default: build/")
    parser.add_argument(
        "--tool",
        default=ROOT / "build" / "test" / "tests" / "data_rows",
        metavar="FILE",
        help="default: the one that scripts/test makes",
    )
    return parser.parse_args()


def pieces(args: argparse.Namespace) -> Iterator[bytes]:
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(9999)]
    # Zipf's law makes it compress about as well as prose.
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    prose = " ".join(rng.choices(words, weights, k=500_000 + args.row_bytes)).encode()
    start, row, end = FORMATS[args.format]
    numbers, left = itertools.count(), args.gigabytes * 1e9
    yield start
    while left > 0:
        piece = bytearray()
        while len(piece) < min(left, 1 << 20):
            size = int(args.row_bytes * (0.2 + 1.6 * rng.random()))
            at = int((len(prose) - size) * rng.random())
            piece += row % (next(numbers), prose[at : at + size])
        left -= len(piece)
        yield bytes(piece)
    yield end


def measure(path: Path, args: argparse.Namespace) -> dict[str, float]:
    progress(f"writing {path}")
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else open(path, "wb") as file:
        file.writelines(pieces(args))
    progress("reading it")
    config = ["model=org/name", "env.name=calculator", f"data={path}", "eval={}"]
    (train, held), peak = run_measured([args.tool, "measure", "train", 0, 0, args.rows, *config])
    stored = path.stat().st_size
    path.unlink()
    return {
        "stored_gb": stored / 1e9,
        "rows": train["count"] + held["count"],
        "scan_s": train["open_s"],
        "scan_mb_per_s": args.gigabytes * 1e3 / train["open_s"],
        "rows_per_s": args.rows / train["fetch_s"],
        "longest_fetch_s": train["longest_s"],
        "held_out_s": held["open_s"] + held["fetch_s"],
        "peak_mib": peak,
    }


COLUMNS = {
    "stored_gb": ("On disk, GB", ".2f"),
    "rows": ("Rows", ",.0f"),
    "scan_s": ("Scan, s", ".1f"),
    "scan_mb_per_s": ("Scan, MB/s", ",.0f"),
    "rows_per_s": ("Rows/s", ",.0f"),
    "longest_fetch_s": ("Longest wait, s", ".2f"),
    "held_out_s": ("200 held-out rows, s", ".3f"),
    "peak_mib": ("Peak MiB", ".0f"),
}


def main() -> None:
    args = parse_arguments()
    if not Path(args.tool).is_file():
        sys.exit(f"{args.tool} is missing; run scripts/test, or give --tool")
    if not 0 < args.gigabytes * 1.1e9 < shutil.disk_usage(args.folder).free:
        sys.exit(f"the size must be above 0 and fit in {args.folder}; see --folder")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        names = [f"rows.{args.format}", f"rows.{args.format}.gz"]
        results = {name: measure(Path(folder) / name, args) for name in names}
    if args.json:
        print(json.dumps(results))
        return
    rows = [
        [name, *(format(result[key], style) for key, (_, style) in COLUMNS.items())]
        for name, result in results.items()
    ]
    print_table([["File", *(title for title, _ in COLUMNS.values())], *rows])


if __name__ == "__main__":
    main()
