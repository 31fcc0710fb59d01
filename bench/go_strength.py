#!/usr/bin/env python3
"""Trains a Go example from random weights, and plays it against other engines along the way.

At each of the given minutes of training the network is exported, and plays every opponent at 800
visits. Training and matches take turns, so each has all the cores. The same command carries on.

  bench/go_strength.py 9x9 --minutes 4 15
  bench/go_strength.py 9x9 --minutes 60 --katago katago b6.bin.gz --opponents katago-1 katago-100
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from programs import ROOT, json_lines, make_parser, positive, print_table, progress, words

GNUGO_FLAGS = "--mode gtp --level 10 --chinese-rules --capture-all-dead --positional-superko"
# One thread, as several games are played at once. The rules are those of `go match`.
KATAGO_CONFIG = """
maxVisits = {visits}
numSearchThreads = 1
numEigenThreadsPerModel = 1
koRule = POSITIONAL
scoringRule = AREA
taxRule = NONE
multiStoneSuicideLegal = false
hasButton = false
whiteHandicapBonus = 0
friendlyPassOk = false
allowResignation = false
resignThreshold = -1
ponderingEnabled = false
logAllGTPCommunication = false
logSearchInfo = false
logToStderr = false
"""


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("board", choices=["7x7", "9x9"])
    parser.add_argument("--minutes", type=positive, nargs="+", required=True, metavar="N")
    parser.add_argument(
        "--opponents",
        nargs="*",
        default=["gnugo"],
        metavar="NAME",
        help="gnugo (the default), or katago-VISITS",
    )
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for the training"
    )
    parser.add_argument("--katago", nargs=2, metavar=("PROGRAM", "NETWORK"))
    parser.add_argument("--games", type=positive, default=100, help="default: 100")
    parser.add_argument("--seed", type=int, default=1, help="of the training (default: 1)")
    parser.add_argument(
        "--runs",
        type=Path,
        default=ROOT / "runs" / "bench-go",
        metavar="DIR",
        help="gets the run, its networks and the games (default: runs/bench-go)",
    )
    return parser.parse_args()


def opponent_command(args: argparse.Namespace, name: str, folder: Path) -> str:
    if name == "gnugo":
        return f"gtp:{shutil.which('gnugo') or '/usr/games/gnugo'} {GNUGO_FLAGS} --never-resign"
    engine, _, visits = name.partition("-")
    if engine != "katago" or not visits.isdecimal() or not args.katago:
        sys.exit(f"the opponent '{name}' must be gnugo, or katago-VISITS with --katago")
    config = folder / f"{name}.cfg"
    config.write_text(KATAGO_CONFIG.format(visits=visits))
    program, network = args.katago
    return "gtp:" + shlex.join([program, "gtp", "-model", network, "-config", str(config)])


def show(command: list[Any]) -> str:
    """Runs it with its progress in view, and gives its output."""
    done = subprocess.run(words(command), stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(done.args)} ended with status {done.returncode}")
    return done.stdout


def network_after(args: argparse.Namespace, minutes: int, folder: Path) -> Path:
    run, export = folder / "run", folder / f"{minutes}-minutes"
    if not (export / "status.json").exists():
        if any(
            int(other.parent.name.split("-")[0]) > minutes for other in folder.glob("*/status.json")
        ):
            sys.exit(f"{run} has trained past {minutes} minutes; choose another --runs")
        config = ROOT / "examples" / f"go-{args.board}.yaml"
        show(
            [
                args.headrace,
                "train",
                config,
                f"run={run}",
                f"seed={args.seed}",
                f"learn.minutes={minutes}",
                *args.set,
            ]
        )
        shutil.rmtree(export, ignore_errors=True)
        show([args.headrace, "export", run, "--to", export])
        (export / "status.json").write_text(
            json.dumps(json_lines([args.headrace, "status", run, "--json"])[-1])
        )
    return next(export.glob("*.safetensors"))


def cells(result: dict[str, Any]) -> list[str]:
    low, high = result["interval"]
    sides = [result["as_black"], result["as_white"]]
    return [
        *(str(result[key]) for key in ("minutes", "self_play_games", "opponent")),
        f"{result['score']:.1%} ({low:.0%} to {high:.0%})",
        *(f"{side['won']}, {side['drawn']}, {side['lost']}" for side in sides),
        str(result["forfeits"]),
    ]


def main() -> None:
    args = parse_arguments()
    folder = args.runs.absolute() / f"{args.board}-seed-{args.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    opponents = {name: opponent_command(args, name, folder) for name in args.opponents}
    results = []
    for minutes in sorted(args.minutes):
        network = network_after(args, minutes, folder)
        played = json.loads((network.parent / "status.json").read_text())["episodes"]["produced"]
        for name, command in opponents.items():
            flags = [
                "--games",
                args.games,
                "--visits",
                800,
                "--sgf",
                network.parent / name,
                "--json",
            ]
            result = json.loads(show([args.headrace, "go", "match", network, command, *flags]))
            results.append(
                result | {"minutes": minutes, "self_play_games": played, "opponent": name}
            )
            progress("  ".join(cells(results[-1])))
    if args.json:
        print(json.dumps(results))
    else:
        head = ["Minutes", "Self-play games", "Opponent", "Score (95% interval)"]
        head += ["As Black: won, drawn, lost", "As White", "Forfeits"]
        print_table([head, *map(cells, results)])


if __name__ == "__main__":
    main()
