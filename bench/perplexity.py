#!/usr/bin/env python3
"""Measures what quantising costs: perplexity on a text at f32, q8 and q4, beside llama.cpp's Q4_0.

The method is llama-perplexity's: the text is cut into chunks of 512 tokens, and the second half of
each is scored. GGUF is an f32 or f16 file of the same model, which llama-quantize quantises.

  bench/perplexity.py ~/llama.cpp/build/bin HuggingFaceTB/SmolLM2-135M-Instruct f32.gguf book.txt
"""

import argparse
import json
import math
import re
import sys
import tempfile
from pathlib import Path

from programs import json_lines, llama_tool, make_parser, positive, print_table, progress, run

CHUNK = 512


def our_perplexity(args: argparse.Namespace, chunks: list[list[int]], *model: str | Path) -> float:
    rows = "".join(json.dumps({"tokens": chunk}) + "\n" for chunk in chunks)
    scored = json_lines([args.headrace, "score", *model], rows)
    logprobs = [value for row in scored for value in row["logprobs"][CHUNK // 2 :]]
    return math.exp(-sum(logprobs) / len(logprobs))


def their_perplexity(args: argparse.Namespace, file: Path) -> float:
    options = f"-c {CHUNK} --chunks {args.chunks}".split()
    done = run([*llama_tool(args.llama, "llama-perplexity"), "-m", file, "-f", args.text, *options])
    found = re.search(r"Final estimate: PPL = ([0-9.]+)", done.stdout + done.stderr)
    if not found:
        sys.exit(f"llama-perplexity gave no estimate:\n{done.stderr[-2000:]}")
    return float(found[1])


def cut_into_chunks(args: argparse.Namespace) -> list[list[int]]:
    row = json.dumps({"text": args.text.read_text(encoding="utf-8")})
    tokens = json_lines([args.headrace, "tokenize", args.model], row)[0]["tokens"]
    if len(tokens) < CHUNK * args.chunks:
        sys.exit(f"{args.text} has only {len(tokens)} tokens; lower --chunks")
    return [tokens[CHUNK * i : CHUNK * (i + 1)] for i in range(args.chunks)]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "llama", help="llama.cpp's folder of tools, or a launcher: `LLAMA TOOL ...`"
    )
    parser.add_argument("model", help="a hub id or a folder; one that adds no BOS token")
    parser.add_argument("gguf", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--chunks", type=positive, default=20, help="default: %(default)s")
    args = parser.parse_args()
    chunks = cut_into_chunks(args)

    results = {}
    for quant in ("f32", "q8", "q4"):
        progress(f"scoring at {quant}")
        results[f"Headrace {quant}"] = our_perplexity(args, chunks, args.model, f"--quant={quant}")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "q4_0.gguf"
        progress("scoring llama.cpp's Q4_0")
        run([*llama_tool(args.llama, "llama-quantize"), args.gguf, file, "Q4_0"])
        results["llama.cpp Q4_0"] = their_perplexity(args, file)
        results["Headrace on that file"] = our_perplexity(args, chunks, file)
    if args.json:
        print(json.dumps(results))
        return
    exact = results["Headrace f32"]
    rows = [[name, f"{value:.3f}", f"{value / exact - 1:+.2%}"] for name, value in results.items()]
    print_table([["", "Perplexity", "Against f32"], *rows])


if __name__ == "__main__":
    main()
