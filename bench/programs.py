"""What the benchmark scripts share: running other programs, and their common arguments."""

import argparse
import json
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

Command = Sequence[str | int | Path]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def make_tool_parser(description: str | None) -> argparse.ArgumentParser:
    """For a script that runs a program of the test build, and so has no --headrace."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = make_tool_parser(description)
    parser.add_argument(
        "--headrace",
        default=ROOT / "build" / "headrace",
        metavar="FILE",
        help="the binary (default: the one that scripts/build makes)",
    )
    return parser


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def llama_tool(llama: str, name: str) -> Command:
    """`llama` is a folder of llama.cpp's tools, or a launcher that takes a tool's name."""
    return [Path(llama).absolute() / name] if Path(llama).is_dir() else [llama, name]


def run(command: Command, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Ends this script if the command fails."""
    try:
        done = subprocess.run(
            words(command), input=stdin, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if done.returncode != 0:
        sys.exit(
            f"{shlex.join(words(command))} ended with status {done.returncode}:\n"
            f"{done.stderr[-2000:]}"
        )
    return done


def objects_in(done: subprocess.CompletedProcess[str]) -> list[dict[str, Any]]:
    """What a command printed, an object a line. Ends this script if there are none."""
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    if not lines:
        sys.exit(f"{shlex.join(done.args)} printed no JSON")
    return [json.loads(line) for line in lines]


def json_lines(command: Command, stdin: str = "") -> list[dict[str, Any]]:
    return objects_in(run(command, stdin))


def peak_of(command: Command) -> tuple[subprocess.CompletedProcess[str], float]:
    """As run, and the command's peak resident memory in MiB, as GNU time gives it."""
    with tempfile.NamedTemporaryFile("r") as report:
        done = run(["time", "--format=%M", f"--output={report.name}", *command])
        return done, int(report.read()) / 1024


def run_measured(command: Command) -> tuple[list[dict[str, Any]], float]:
    done, peak = peak_of(command)
    return objects_in(done), peak


def read_metrics(run_folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run_folder / "metrics.jsonl").read_text().splitlines()]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Prints Markdown, with the first row as the head."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print("|", " | ".join(cells), "|")
