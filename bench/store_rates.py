#!/usr/bin/env python3
"""Runs bench/store.c against SQLite and against a redis-server of its own, flat out and at a rate.

The stores are made in --folder, whose disk decides what a sync costs.

  bench/store_rates.py --rounds 3
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import (
    ROOT,
    free_port,
    json_lines,
    make_tool_parser,
    positive,
    print_table,
    progress,
    words,
)

TIMES = ("delivery_ms", "to_take_ms")
STORES = {
    "sqlite": "SQLite",
    "everysec": "Redis, `appendfsync everysec`",
    "always": "Redis, `appendfsync always`",
}


@contextlib.contextmanager
def redis_server(folder: Path, appendfsync: str) -> Iterator[str]:
    """Its main thread gets a core to itself, as on its own host. All else shares the others."""
    port = free_port()
    log = folder / "redis.log"
    log.touch()
    command = words(["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder])
    command += words(["--logfile", log, "--save", "", "--appendonly", "yes"])
    own, *others = cores = os.sched_getaffinity(0)
    rest = ",".join(map(str, others or cores))
    command += words(["--server_cpulist", own, "--bio_cpulist", rest])
    command += words(["--aof_rewrite_cpulist", rest])
    try:
        server = subprocess.Popen([*command, "--appendfsync", appendfsync])
    except OSError as error:
        sys.exit(f"cannot run redis-server: {error.strerror}")
    with server:
        try:
            deadline = time.monotonic() + 30
            while "Ready to accept connections" not in log.read_text():
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"redis-server did not start:\n{log.read_text()}")
                time.sleep(0.05)
            os.sched_setaffinity(0, others or cores)
            yield f"redis://127.0.0.1:{port}"
        finally:
            os.sched_setaffinity(0, cores)
            server.terminate()


def cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


def measure(args: argparse.Namespace, store: str, rate: int) -> dict[str, Any]:
    began = cpu_of_children()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=args.folder)))
        on_redis = store != "sqlite"
        place = stack.enter_context(redis_server(folder, store)) if on_redis else folder / "run"
        [result] = json_lines([args.program, place, rate, args.seconds, args.actors])
    # With the server's.
    result["cpu_us_per_record"] = round(1e6 * (cpu_of_children() - began) / result["records"])
    progress(f"{store} at {rate or 'saturation'}: {json.dumps(result)}")
    return {"store": store, "offered": rate or None, **result}


def cells(result: dict[str, Any]) -> list[str]:
    return [
        STORES[result["store"]],
        f"{result['offered']:,}" if result["offered"] else "all",
        f"{result['records_per_s']:,}",
        *(f"{result[k]['median']:.1f}, {result[k]['p99']:.1f}" for k in TIMES),
    ]


def main() -> None:
    parser = make_tool_parser(__doc__)
    parser.add_argument("--program", default=ROOT / "build" / "test" / "bench" / "store")
    parser.add_argument("--folder", default=ROOT / "build")
    parser.add_argument("--stores", nargs="+", choices=STORES, default=list(STORES))
    parser.add_argument("--actors", type=positive, default=64)
    parser.add_argument("--rate", type=positive, default=5000, help="records a second, in all")
    parser.add_argument("--seconds", type=positive, default=10)
    parser.add_argument("--rounds", type=positive, default=3, help="the median by rate is shown")
    args = parser.parse_args()
    results = []
    for store in args.stores:
        for rate in (0, args.rate):
            rounds = [measure(args, store, rate) for _ in range(args.rounds)]
            rounds.sort(key=lambda result: (result["records_per_s"], -result["to_take_ms"]["p99"]))
            results.append(rounds[(len(rounds) - 1) // 2])
    if args.json:
        print(json.dumps(results))
    else:
        head = ["Store", "Offered", "Records/s", "Delivery, ms (median, p99)", "To the take, ms"]
        print_table([head, *map(cells, results)])


if __name__ == "__main__":
    main()
