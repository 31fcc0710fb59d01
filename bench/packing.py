#!/usr/bin/env python3
"""Trains on rows whose lengths vary tenfold, and in turns on as many tokens in rows of one length.

Padding is counted, as the rows computed beyond those that the tokens need. The two rates show any
waste that the count would miss, and also attention's greater cost in the longer rows.

  bench/packing.py --rounds 3
"""

import json
import os
import random
import tempfile
from pathlib import Path
from statistics import mean, median

from programs import make_parser, positive, print_table, progress
from training import MODEL, Run, token_rows, train, write_rows

SHORTEST, LONGEST, BATCH, STEPS = 25, 250, 8, 4


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    lengths = [
        round(SHORTEST + (LONGEST - SHORTEST) * i / (BATCH * STEPS - 1))
        for i in range(BATCH * STEPS)
    ]
    random.Random(1).shuffle(lengths)
    with tempfile.TemporaryDirectory() as folder:

        def run(lengths: list[int]) -> Run:
            data = write_rows(Path(folder, "rows.jsonl"), token_rows(lengths))
            learn = {"steps": STEPS, "batch": BATCH, "quant": "q8"}
            config = {"task": "sft", "model": args.model, "data": str(data), "learn": learn}
            return train(args.headrace, Path(folder), config, args.threads)

        ratios = []
        for _ in range(args.rounds):
            varied, even = run(lengths), run([round(mean(lengths))] * len(lengths))
            ratios.append(varied.tokens_per_s() / even.tokens_per_s())
            progress(f"{varied.tokens_per_s():.0f} and {even.tokens_per_s():.0f} tokens/s")
    needed = sum(length - 1 for length in lengths)  # a last token is only predicted
    batches = [lengths[i : i + BATCH] for i in range(0, len(lengths), BATCH)]
    result = {
        "padding": 1 - needed / varied.total("computed_tokens"),
        "padding_to_longest": 1 - sum(lengths) / sum(BATCH * max(batch) for batch in batches),
        "rate_against_even_lengths": median(ratios),
    }
    if args.json:
        print(json.dumps(result))
    else:
        head = ["Padding", "If padded to each batch's longest", "Rate against even lengths"]
        print_table([head, [f"{value:.1%}" for value in result.values()]])


if __name__ == "__main__":
    main()
