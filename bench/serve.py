#!/usr/bin/env python3
"""Measures `serve` under a crowd of clients that all connect at once, on loopback.

A new server is started for each row: idle, with a few clients, and with the crowd. Each client
sends one completion with a random prompt of its own, and does not retry. Memory is the server's
peak resident size. Any option not listed here goes to `serve`, written as --name=value.

  bench/serve.py HuggingFaceTB/SmolLM2-135M-Instruct --quant=q8 --queue=64
"""

import argparse
import json
import random
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from programs import make_parser, positive, print_table, progress, words

Row = dict[str, float]
FEW = 4
KEY = secrets.token_hex()
PATIENCE = 3600  # seconds
COLUMNS = {
    "clients": "Clients",
    "answered": "Answered",
    "refused": "429",
    "tokens_per_s": "Sampled tokens/s",
    "evictions": "Evictions",
    "peak_megabytes": "Peak MB",
}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = make_parser(__doc__)
    parser.allow_abbrev = False
    parser.add_argument("model", help="a MODEL that has a tokenizer")
    for name, default in ("clients", 200), ("prompt", 32), ("generate", 32):
        text = f"{'' if name == 'clients' else 'tokens for each; '}default: {default}"
        parser.add_argument(f"--{name}", type=positive, default=default, metavar="N", help=text)
    return parser.parse_known_args()


def ask_all(args: argparse.Namespace, url: str, clients: int) -> Row:
    draw, statuses, tokens = random.Random(1), Counter[int](), 0
    connections = [HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE) for _ in range(clients)]
    start = time.perf_counter()
    for seed, connection in enumerate(connections):
        prompt = draw.choices(range(32, 256), k=args.prompt)
        body = json.dumps({"prompt": prompt, "max_tokens": args.generate, "seed": seed})
        connection.request("POST", "/v1/completions", body, {"Authorization": f"Bearer {KEY}"})
    for connection in connections:
        response = connection.getresponse()
        reply = json.load(response)
        connection.close()
        if response.status not in (200, 429):
            sys.exit(f"the server answered {response.status}: {reply['error']['message']}")
        statuses[response.status] += 1
        tokens += reply["usage"]["completion_tokens"] if response.status == 200 else 0
    rate = tokens / (time.perf_counter() - start)
    return {"answered": statuses[200], "refused": statuses[429], "tokens_per_s": rate}


def figure(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return int(found[1]) if found else sys.exit(f"the server failed:\n{text[-2000:]}")


def measure(args: argparse.Namespace, options: list[str], clients: int) -> Row:
    progress(f"{clients} clients")
    command = [args.headrace, "serve", args.model, "--port=0", f"--api-key={KEY}", *options]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            server = subprocess.Popen(words(command), stdout=subprocess.PIPE, stderr=log, text=True)
        except OSError as error:
            sys.exit(f"cannot run {args.headrace}: {error.strerror}")
        with server:
            try:
                assert server.stdout
                url = server.stdout.readline().strip()
                row = ask_all(args, url, clients) if url else {}
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.send_signal(signal.SIGINT)
        log.seek(0)
        row["evictions"] = figure(r"(\d+) evictions", log.read())
    row["peak_megabytes"] = figure(r"VmHWM:\s+(\d+)", status) * 1024 / 1e6
    return {"clients": clients, **row}


def main() -> None:
    args, options = parse_arguments()
    rows = [measure(args, options, clients) for clients in (0, FEW, args.clients)]
    if args.json:
        print(json.dumps(rows))
    else:
        cells = [[f"{row[key]:.0f}" for key in COLUMNS] for row in rows]
        print_table([list(COLUMNS.values()), *cells])


if __name__ == "__main__":
    main()
