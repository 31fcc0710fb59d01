#!/usr/bin/env python3
"""Measures whether llama.cpp keeps the held-out success that a run won.

The run is exported as GGUF, and llama-server plays the held-out episodes of `headrace eval` with
that file's weights, tokenizer and template. Both decode greedily.

  bench/export_gguf.py runs/calculator --dtypes f16 q8
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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

Json = dict[str, Any]
START_SECONDS = 120
# The server is on this machine, whatever proxy the environment names.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("run", type=Path, help="a trained run's folder")
    parser.add_argument("--episodes", type=positive, default=200, metavar="N", help="default: 200")
    parser.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")
    parser.add_argument(
        "--dtypes", nargs="+", default=["f16", "q8"], metavar="TYPE", help="default: f16 q8"
    )
    parser.add_argument(
        "--llama-cpp",
        default=os.environ.get("HEADRACE_LLAMA_CPP"),
        metavar="FILE",
        help="a launcher that takes a tool's name and arguments (default: $HEADRACE_LLAMA_CPP, "
        "or llama-server on the PATH)",
    )
    parser.add_argument(
        "--held-out",
        default=ROOT / "build" / "test" / "tests" / "held_out",
        metavar="FILE",
        help="the program that runs the environment (default: the one that scripts/test makes)",
    )
    return parser.parse_args()


def ask(url: str, body: Json | None = None) -> Json:
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with OPENER.open(request, timeout=600) as response:
        return dict(json.load(response))


def is_up(url: str) -> bool:
    try:
        return bool(ask(f"{url}/health"))
    except OSError:
        return False


@contextmanager
def started(command: list[str], **streams: Any) -> Iterator["subprocess.Popen[str]"]:
    try:
        process = subprocess.Popen(command, text=True, **streams)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}; see --help")
    with process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def llama_server(args: argparse.Namespace, model: Path) -> Iterator[str]:
    """Gives the address of a server on loopback."""
    port = free_port()
    command = [args.llama_cpp] if args.llama_cpp else []
    command += ["llama-server", "-m", model, "--jinja", "-t", args.threads, "-c", 2048, "-np", 1]
    command += ["--host", "127.0.0.1", "--port", port]
    url, log = f"http://127.0.0.1:{port}", model.with_suffix(".log")
    with log.open("w") as file, started(words(command), stdout=file, stderr=file) as server:
        deadline = time.monotonic() + START_SECONDS
        while not is_up(url):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.2)
        yield url


def exchange(environment: "subprocess.Popen[str]", order: Json | None = None) -> Json:
    assert environment.stdin and environment.stdout
    if order:
        print(json.dumps(order), file=environment.stdin, flush=True)
    return dict(json.loads(environment.stdout.readline() or sys.exit("the environment ended")))


def play(url: str, environment: "subprocess.Popen[str]", limits: Json, episode: int) -> bool:
    reply = exchange(environment, {"episode": episode})
    messages = []
    for turn in range(1, limits["max_turns"] + 1):
        messages += reply["messages"]
        # The chat route would read the calls itself, and in fewer styles than training accepts.
        prompt = ask(f"{url}/apply-template", {"messages": messages, "tools": reply["tools"]})
        sampling = {"n_predict": limits["max_tokens"], "temperature": 0}
        answer = ask(f"{url}/completion", {"prompt": prompt["prompt"], **sampling})
        messages.append({"role": "assistant", "content": answer["content"]})
        ending = {"cut": answer["stop_type"] == "limit", "last": turn == limits["max_turns"]}
        reply = exchange(environment, {"episode": episode, "text": answer["content"], **ending})
        if reply["done"]:
            break
    return bool(reply["success"])


def measure_export(args: argparse.Namespace, dtype: str) -> Json:
    progress(f"llama.cpp, {dtype}")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        json_lines([args.headrace, "export", args.run, "--to", model, "--dtype", dtype, "--json"])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            started(words([args.held_out, args.run]), **pipes) as environment,
            llama_server(args, model) as url,
        ):
            limits = exchange(environment)
            solved = sum(play(url, environment, limits, i) for i in range(args.episodes))
        return {"engine": "llama.cpp", "weights": f"export, {dtype}", "solved": solved}


def measure_own(args: argparse.Namespace, weights: str, *flags: str) -> Json:
    progress(f"Headrace, {weights}")
    run = args.run.absolute()
    command = [args.headrace, "eval", run / "config.yaml", f"run={run}", "eval.temperature=0"]
    command += [f"eval.episodes={args.episodes}", "--threads", args.threads, "--json", *flags]
    result = json_lines(command)[-1]
    solved = round(result["success_rate"] * result["episodes"])
    return {"engine": "Headrace", "weights": weights, "solved": solved}


def main() -> None:
    args = parse_arguments()
    exports = [measure_export(args, dtype) for dtype in args.dtypes]
    rows = [measure_own(args, "untrained", "--base"), measure_own(args, "trained"), *exports]
    for row in rows:
        row |= {"episodes": args.episodes, "success_rate": row["solved"] / args.episodes}
    if args.json:
        print(json.dumps(rows))
        return
    cells = [
        [row["engine"], row["weights"], str(row["solved"]), f"{row['success_rate']:.1%}"]
        for row in rows
    ]
    print_table([("Engine", "Weights", f"Solved of {args.episodes}", "Success"), *cells])


if __name__ == "__main__":
    main()
