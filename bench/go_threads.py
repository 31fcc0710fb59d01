#!/usr/bin/env python3
"""Measures how a Go search's visits grow with its threads.

One thread and several take turns, so that both meet the same load on the machine. Each figure is
the median of the rounds. The network's own ratio is about the most that the search can reach.

  bench/go_threads.py runs/go-9x9
"""

import argparse
import json
from statistics import median

from programs import Command, json_lines, make_parser, positive, print_table, progress

FIGURES = ("visits_per_s", "evals_per_s")


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("net", help="a run folder, an exported network or a Leela Zero file")
    parser.add_argument("--size", type=positive, metavar="N", help="default: the network's own")
    parser.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")
    parser.add_argument("--rounds", type=positive, default=7, metavar="N", help="default: 7")
    parser.add_argument("--seconds", default="1", metavar="S", help="a measurement's; default: 1")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    command: Command = [args.headrace, "go", "bench", args.net, "--json", "--seconds", args.seconds]
    if args.size:
        command = [*command, "--size", args.size]
    rounds = []
    for index in range(args.rounds):
        one, many = (json_lines([*command, "--threads", n])[0] for n in (1, args.threads))
        rounds.append((one, many))
        progress(f"round {index + 1}: {one[FIGURES[0]]:.0f} and {many[FIGURES[0]]:.0f} visits/s")
    results = {}
    for figure in FIGURES:
        ratios = [many[figure] / one[figure] for one, many in rounds]
        results[figure] = {
            "one": median(one[figure] for one, _ in rounds),
            "many": median(many[figure] for _, many in rounds),
            "ratio": median(ratios),
            "least_ratio": min(ratios),
            "most_ratio": max(ratios),
        }
    if args.json:
        print(json.dumps({"threads": args.threads, **results}))
        return
    rows = [
        [
            figure,
            f"{result['one']:.0f}",
            f"{result['many']:.0f}",
            f"{result['ratio']:.2f}",
            f"{result['least_ratio']:.2f} to {result['most_ratio']:.2f}",
        ]
        for figure, result in results.items()
    ]
    print_table([["", "1 thread", f"{args.threads} threads", "Ratio", "Its range"], *rows])


if __name__ == "__main__":
    main()
