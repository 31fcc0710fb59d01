#!/usr/bin/env python3
"""Keeps 1,000 episodes in flight against a tool that sleeps, and measures what that takes.

A tiny scripted model calls the tool once and then answers, so nearly all episodes are waiting at
any time. The figures are peaks over Headrace and every process that it started, under the usual
limit of 1,024 open files. Run it with a Python that has openenv, which brings mcp and openai.

  build/peers/bin/python bench/in_flight.py
"""

import bisect
import contextlib
import importlib
import json
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from programs import (
    ROOT,
    free_port,
    json_lines,
    make_parser,
    positive,
    print_table,
    progress,
    words,
)

SLEEPY = ROOT / "bench" / "sleepy"
EPISODES, GROUP_SIZE = 1000, 8
NOISE = {"rewards": ["naps.py:noise"]}
# An `env` section, and the server that must be running for it.
CASES: dict[str, tuple[dict[str, Any], str | None]] = {
    "python-async": ({"python": NOISE | {"tools": ["naps.py:nap"]}}, None),
    "python-sync": ({"python": NOISE | {"tools": ["naps.py:blocking_nap"]}}, None),
    "python-class": ({"python": NOISE | {"environment": "naps.py:Bed"}}, None),
    "mcp-stdio": ({"python": NOISE, "mcp": [sys.executable, "mcp_server.py"]}, None),
    "mcp-http": ({"python": NOISE, "mcp": "http://127.0.0.1:PORT/mcp"}, "mcp_server.py"),
    "openenv": ({"openenv": "http://127.0.0.1:PORT"}, "openenv_server.py"),
    "agent": ({"agent": {"worker": [sys.executable, "sleepy_agent.py"]}}, None),
}


@dataclass
class Peaks:
    in_flight: int = 0
    processes: int = 0
    threads: int = 0
    own_files: int = 0  # open in Headrace's process
    mebibytes: float = 0

    def raise_to(self, other: "Peaks") -> None:
        for name, value in asdict(other).items():
            setattr(self, name, max(value, getattr(self, name)))


def descendants(pid: int) -> Iterator[int]:
    yield pid
    with contextlib.suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from descendants(int(child))


def sample(pid: int, store: Path) -> Peaks:
    now = Peaks()
    for each in descendants(pid):
        with contextlib.suppress(OSError, IndexError):
            # The proportional size counts a page that forked workers share only once.
            memory = Path(f"/proc/{each}/smaps_rollup").read_text()
            now.mebibytes += int(memory.split("Pss:")[1].split()[0]) / 1024
            now.threads += len(os.listdir(f"/proc/{each}/task"))
            now.processes += 1
    with contextlib.suppress(OSError, sqlite3.Error):
        now.own_files = len(os.listdir(f"/proc/{pid}/fd"))
        with contextlib.closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
            now.in_flight = GROUP_SIZE * db.execute("SELECT count(*) - 1 FROM claims").fetchone()[0]
    return now


@contextlib.contextmanager
def serving(script: str | None, log: IO[str]) -> Iterator[int]:
    port = free_port()
    if not script:
        yield port
        return
    with subprocess.Popen(words([sys.executable, SLEEPY / script, port]), stderr=log) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


def write_config(home: Path, env: dict[str, Any], port: int, steps: int) -> Path:
    tool = "blocking_nap" if "blocking_nap" in str(env) else "nap"
    sys.path.append(str(ROOT / "tests"))
    scripts = {"?": [f'<tool_call>{{"name": "{tool}"}}</tool_call>'], "!": ["Thanks"]}
    importlib.import_module("support.scripted_model").write_scripted_model(home / "model", scripts)
    (home / "rows.jsonl").write_text('{"prompt": [{"role": "user", "content": "Tired?"}]}\n')
    config = {
        "model": "./model",
        "run": "run",
        "data": "rows.jsonl",
        "env": env | {"folder": str(SLEEPY)},
        "rollout": {"concurrency": EPISODES, "group_size": GROUP_SIZE, "max_length": 512},
        "learn": {"steps": steps, "batch": EPISODES // GROUP_SIZE, "lora_rank": 1},
    }
    (home / "config.yaml").write_text(json.dumps(config).replace(":PORT", f":{port}"))
    return home / "config.yaml"


def most_at_once(log: Path, seconds: float) -> int:
    ends = sorted(map(float, log.read_text().split()))
    # A little less, as a worker's next call ends a sleep and a moment after its last.
    return max(bisect.bisect(ends, end + 0.99 * seconds) - i for i, end in enumerate(ends))


def measure(headrace: Path, case: str, home: Path, steps: int, seconds: int) -> dict[str, Any]:
    env, server = CASES[case]
    os.environ.update(SLEEPY_SECONDS=str(seconds), SLEEPY_LOG=str(home / "calls"))
    samples = []
    with (home / "log").open("w") as log, serving(server, log) as port:
        command = words([headrace, "train", write_config(home, env, port, steps)])
        start = time.monotonic()
        with subprocess.Popen(command, stderr=log, stdout=log) as train:
            while train.poll() is None:
                samples.append(sample(train.pid, home / "run" / "store.db"))
                time.sleep(0.25)
        elapsed = time.monotonic() - start
    if train.returncode != 0:
        sys.exit(f"{case} ended with status {train.returncode}:\n{(home / 'log').read_text()}")
    peaks, first_half = Peaks(), Peaks()
    for i, each in enumerate(samples):
        peaks.raise_to(each)
        if i < len(samples) / 2:
            first_half.raise_to(each)
    ledger = json_lines([headrace, "status", home / "run", "--json"])[-1]["episodes"]
    return {
        "case": case,
        **asdict(peaks),
        "mebibytes_in_first_half": first_half.mebibytes,
        "calls_at_once": most_at_once(home / "calls", seconds),
        "episodes_per_s": ledger["produced"] / elapsed,
        "failed": ledger["failed"],
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=list(CASES),
        metavar="CASE",
        help=f"default: {' '.join(CASES)}",
    )
    parser.add_argument("--steps", type=positive, default=3, help="of 1,000 episodes (default: 3)")
    parser.add_argument("--seconds", type=positive, default=2, help="of a call (default: 2)")
    args = parser.parse_args()
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    os.environ["HEADRACE_PYTHON"] = sys.executable
    results = []
    for case in args.cases:
        with tempfile.TemporaryDirectory() as home:
            results.append(measure(args.headrace, case, Path(home), args.steps, args.seconds))
        progress(json.dumps(results[-1]))
    if args.json:
        print(json.dumps(results))
    else:
        cells = [[v if isinstance(v, str) else f"{v:.0f}" for v in row.values()] for row in results]
        print_table([[name.replace("_", " ") for name in results[0]], *cells])


if __name__ == "__main__":
    main()
