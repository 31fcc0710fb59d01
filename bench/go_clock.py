#!/usr/bin/env python3
"""Plays fast games between two `go gtp` engines, and counts their losses on time.

The referee keeps its own clock, from writing a command to reading its answer, and charges a
seeded lag on top. Half of the games have time_left, in whole seconds. No engine resigns. A margin
is what was left on the clock after a move; in Japanese byo-yomi, of the first period.

  bench/go_clock.py runs/go-9x9
"""

import argparse
import json
import random
import subprocess
import sys
import time
from dataclasses import asdict, dataclass

from programs import make_parser, positive, print_table, progress, words


@dataclass(frozen=True)
class Control:
    name: str
    command: str
    main: float
    period: float = 0
    stones: int = 1
    periods: int = 0  # Japanese


CONTROLS = (
    Control("3 s in all", "time_settings 3 0 0", 3),
    Control("1 s for 15 stones", "time_settings 0 1 15", 0, 1, 15),
    Control("1 s, then 1 s for 20", "kgs-time_settings canadian 1 1 20", 1, 1, 20),
    Control("1 s, then 0.1 s a move", "kgs-time_settings byoyomi 1 0.1 1", 1, 0.1, periods=1),
)
CHANGE = "changed at move 20"


@dataclass
class Tally:
    games: int = 0
    moves: int = 0
    seconds: float = 0
    losses_on_time: int = 0
    least_margin: float = float("inf")


class Clock:
    def __init__(self, control: Control) -> None:
        self.control = control
        self.main, self.period, self.stones = control.main, control.period, control.stones

    def report(self) -> str:
        if self.main > 0:
            return f"{int(self.main)} 0"
        # A period of less than a second cannot be told in whole ones.
        left = int(self.period) or int(self.period * 100) / 100
        return f"{left} {self.control.periods or self.stones}"

    def charge(self, seconds: float) -> float:
        """Returns the margin, which is negative for a loss."""
        over = seconds - self.main
        self.main = max(0, -over)
        margin = self.period - over
        if over > 0:
            self.period, self.stones = margin, self.stones - 1
            if not self.stones:
                self.period, self.stones = self.control.period, self.control.stones
        return margin


class Engine:
    def __init__(self, arguments: argparse.Namespace, seed: int) -> None:
        command = [arguments.headrace, "go", "gtp", arguments.net, "--seed", seed, "--resign", 0]
        command += ["--lag", arguments.allowed_lag, "--threads", arguments.threads]
        try:
            self.process = subprocess.Popen(
                words(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
            )
        except OSError as error:
            sys.exit(f"cannot run {command[0]}: {error.strerror}")

    def ask(self, command: str) -> str:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(command + "\n")
        answer: str = self.process.stdout.readline()
        self.process.stdout.readline()
        if not answer.startswith("="):
            sys.exit(f"`{command}` got {answer.strip() or 'no answer'}")
        return answer[1:].strip()


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("net", help="a NET")
    parser.add_argument("--games", type=positive, default=100, metavar="N", help="default: 100")
    parser.add_argument("--size", type=positive, default=9, metavar="N", help="default: 9")
    parser.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")
    parser.add_argument(
        "--lag", type=float, default=0.01, help="the most that is added to a move (default: 0.01)"
    )
    parser.add_argument(
        "--allowed-lag", type=float, default=0.03, help="the engines' --lag (default: 0.03)"
    )
    return parser.parse_args()


def play(engines: list[Engine], number: int, arguments: argparse.Namespace, tally: Tally) -> None:
    draw = random.Random(number)
    kind = number % (len(CONTROLS) + 1)
    changes = {0: CONTROLS[kind]} if kind < len(CONTROLS) else {}
    changes = changes or dict(zip((0, 20), draw.sample(CONTROLS, 2), strict=True))
    for engine in engines:
        engine.ask(f"boardsize {arguments.size}")
    tally.games += 1
    passes = 0
    for move in range(3 * arguments.size**2):
        if move in changes:
            clocks = [Clock(changes[move]) for _ in engines]
            for engine in engines:
                engine.ask(changes[move].command)
        side, color = move % 2, "bw"[move % 2]
        if number % 2:
            engines[side].ask(f"time_left {color} {clocks[side].report()}")
        start = time.perf_counter()
        vertex = engines[side].ask(f"genmove {color}")
        seconds = time.perf_counter() - start
        margin = clocks[side].charge(seconds + draw.uniform(0, arguments.lag))
        tally.moves += 1
        tally.seconds += seconds
        tally.least_margin = min(tally.least_margin, margin)
        tally.losses_on_time += margin < 0
        passes = passes + 1 if vertex == "pass" else 0
        if margin < 0 or passes == 2:
            return
        engines[1 - side].ask(f"play {color} {vertex}")


def main() -> None:
    arguments = parse_arguments()
    engines = [Engine(arguments, seed) for seed in (1, 2)]
    names = [*(control.name for control in CONTROLS), CHANGE]
    tallies: dict[str, Tally] = {}
    for number in range(arguments.games):
        play(engines, number, arguments, tallies.setdefault(names[number % len(names)], Tally()))
        losses = sum(tally.losses_on_time for tally in tallies.values())
        progress(f"{number + 1} games, {losses} lost on time")
    for engine in engines:
        engine.process.communicate()
    if arguments.json:
        print(json.dumps({name: asdict(tally) for name, tally in tallies.items()}))
        return
    rows = [["Clock", "Games", "Lost on time", "Least margin, ms", "Moves a game", "ms a move"]]
    for name, tally in tallies.items():
        figures = (
            *(tally.games, tally.losses_on_time, 1e3 * tally.least_margin),
            *(tally.moves / tally.games, 1e3 * tally.seconds / tally.moves),
        )
        rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    print_table(rows)


if __name__ == "__main__":
    main()
