#!/usr/bin/env python3
"""Pretrains five small pipeline_moe variants on the King James Bible, and compares them.

All have the same tokens in the same order, seed and settings. Each is scored on held-out chapters,
as is a Kneser-Ney trigram model, and is then converted for its bytes and its speed of decoding.
The settings were chosen on the variant without delays alone, and with other chapters held out.

Needs Debian's bible-kjv and bible-kjv-text. Ends with status 1 if a floor is missed.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import study_corpus
from programs import json_lines, make_parser, positive, print_table, progress, run
from study_corpus import Corpus
from study_trigram import KneserNey

MODEL = {
    "model_type": "pipeline_moe",
    "vocab_size": 2048,
    "hidden_size": 64,
    "num_hidden_layers": 6,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 96,
    "max_position_embeddings": 256,
    "tie_word_embeddings": True,
    "initializer_range": 0.04,
    "eos_token_id": study_corpus.END_ID,
}
LEARN = {
    "steps": 2500,
    "batch": 24,
    "lr": 5e-3,
    "schedule": "cosine",
    "warmup": 100,
    "beta2": 0.99,
    "weight_decay": 0.1,
}
ROW_LENGTH = 64
SPLIT_SEED = 1

VARIANTS = {
    "no-delay": {},
    "dense-delay": {"dense_delay": 1},
    "expert-delay": {"expert_delay": 2},
    "both-delays": {"dense_delay": 1, "expert_delay": 2},
    "shared-blocks": {"dense_delay": 1, "expert_delay": 2, "num_blocks": 2},
}
MOST_CRITICAL_RATIO, MOST_PERPLEXITY_RATIO = 0.5, 1.05
PROMPT, GENERATE = 16, 200

Result = dict[str, Any]


@dataclass(frozen=True)
class Study:
    headrace: Path
    folder: Path
    model: dict[str, Any]
    learn: dict[str, Any]
    corpus: Corpus

    def run_folder(self, variant: str, seed: int) -> Path:
        return self.folder / f"{variant}-{seed}"


def write_json(path: Path, value: Any) -> None:
    """Whole or not at all, as the file marks its work as done."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value))
    partial.replace(path)


def open_study(headrace: Path, folder: Path, steps: int) -> Study:
    model: dict[str, Any] = MODEL
    learn: dict[str, Any] = LEARN | {"steps": steps}
    settings = {"model": model, "learn": learn, "length": ROW_LENGTH, "split": SPLIT_SEED}
    record = folder / "study.json"
    if record.exists():
        saved = json.loads(record.read_text())
        if saved["settings"] != settings:
            sys.exit(f"{record} has other settings; give the same --steps, or another --folder")
        return Study(headrace, folder, model, learn, Corpus(**saved["corpus"]))
    chapters = study_corpus.join_chapters(study_corpus.read_verses())
    corpus = study_corpus.make_corpus(
        headrace, folder / "tokenizer", chapters, model["vocab_size"], SPLIT_SEED
    )
    rows = study_corpus.training_rows(corpus.training, ROW_LENGTH, steps * learn["batch"])
    (folder / "rows.jsonl").write_text("".join(f'{{"input_ids": {row}}}\n' for row in rows))
    write_json(record, {"settings": settings, "corpus": asdict(corpus)})
    return Study(headrace, folder, model, learn, corpus)


def perplexity(logprobs: Sequence[float]) -> float:
    return math.exp(-statistics.fmean(logprobs))


def score(study: Study, model: Path, threads: int) -> float:
    rows = study_corpus.scoring_rows(study.corpus.held_out, ROW_LENGTH)
    lines = "".join(json.dumps({"tokens": tokens}) + "\n" for tokens, _ in rows)
    answers = json_lines([study.headrace, "score", model, "--threads", threads], lines)
    logprobs = []
    for (_, scored), answer in zip(rows, answers, strict=True):
        logprobs += answer["logprobs"][-scored:]
    return perplexity(logprobs)


def train(study: Study, variant: str, seed: int, threads: int) -> None:
    """Resumes a run that was stopped."""
    folder = study.run_folder(variant, seed)
    shutil.copytree(study.folder / "tokenizer", folder / "blank", dirs_exist_ok=True)
    write_json(folder / "blank/config.json", study.model | VARIANTS[variant])
    config = {
        "task": "pretrain",
        "model": "./blank",
        "run": "run",
        "data": "../rows.jsonl",
        "seed": seed,
        "rollout": {"max_length": ROW_LENGTH},
        "learn": study.learn | {"checkpoint_every": 500, "keep_checkpoints": 1},
    }
    write_json(folder / "train.yaml", config)
    start = time.monotonic()
    run([study.headrace, "train", folder / "train.yaml", "--threads", threads])
    status = json_lines([study.headrace, "status", folder / "run", "--json"])[0]
    if status["state"] != "finished":  # a signal ends a run with status 0
        sys.exit(f"{folder / 'run'} stopped at step {status['step']}; run this again")
    run([study.headrace, "export", folder / "run", "--to", folder / "model"])
    result = {
        "perplexity": score(study, folder / "model", threads),
        "train_s": status["learner"]["wall_s"],
    }
    write_json(folder / "result.json", result)
    shutil.rmtree(folder / "run")
    progress(
        f"{folder.name}: perplexity {result['perplexity']:.2f}, in {time.monotonic() - start:.0f} s"
    )


def train_missing(study: Study, missing: list[tuple[str, int]], jobs: int) -> None:
    """In rounds of `jobs` runs, so that a last round of fewer gets all the cores."""
    cores = len(os.sched_getaffinity(0))
    for first in range(0, len(missing), jobs):
        runs = missing[first : first + jobs]
        threads = max(1, cores // len(runs))
        progress("training " + ", ".join(study.run_folder(*each).name for each in runs))
        with ThreadPoolExecutor(len(runs)) as pool:
            for training in [pool.submit(train, study, *each, threads) for each in runs]:
                training.result()


def describe(study: Study, variant: str, seeds: Sequence[int], tiles: Path) -> Result:
    files = (study.run_folder(variant, seed) / "result.json" for seed in seeds)
    runs = [json.loads(file.read_text()) for file in files]
    survey = json_lines([study.headrace, "inspect", tiles, "--json"])[0]
    return {
        "perplexity": statistics.geometric_mean(each["perplexity"] for each in runs),
        "perplexities": [each["perplexity"] for each in runs],
        "train_s": [each["train_s"] for each in runs],
        **{key: survey[key] for key in ("parameters", "bytes_per_token", "critical_path_bytes")},
    }


def measure_speeds(study: Study, tiles: dict[str, Path], rounds: int) -> dict[str, Result]:
    """Variants and schedules take turns, so that a slow spell of the machine falls on all."""
    environments = {
        "decode_tps": ["env", "--unset=HEADRACE_SCHEDULE"],
        "serial_decode_tps": ["env", "HEADRACE_SCHEDULE=serial"],
    }
    rates: dict[tuple[str, str], list[float]] = {}
    for _ in range(rounds):
        for variant, file in tiles.items():
            for key, prefix in environments.items():
                sizes = ["--prompt", str(PROMPT), "--generate", str(GENERATE)]
                result = json_lines([*prefix, study.headrace, "bench", file, *sizes, "--json"])[0]
                rates.setdefault((variant, key), []).append(result["decode_tps"])
    return {
        variant: {key: statistics.median(rates[variant, key]) for key in environments}
        for variant in tiles
    }


def count_based(study: Study, order: int) -> float:
    model = KneserNey(study.corpus.training, study.model["vocab_size"], order)
    return perplexity(model.logprobs(study.corpus.held_out))


def check_floors(variants: dict[str, Result], trigram: float) -> dict[str, bool]:
    both = variants["both-delays"]
    return {
        "both delays halve the critical path": both["critical_path_ratio"] <= MOST_CRITICAL_RATIO,
        "both delays cost at most 5% of perplexity": both["perplexity_ratio"]
        <= MOST_PERPLEXITY_RATIO,
        "every run beats the trigram": all(
            max(variant["perplexities"]) < trigram for variant in variants.values()
        ),
    }


def report(study: Study, seeds: Sequence[int], quant: str, rounds: int) -> Result:
    tiles = {name: study.run_folder(name, seeds[0]) / f"{quant}.tiles" for name in VARIANTS}
    for file in tiles.values():
        run([study.headrace, "convert", file.with_name("model"), "--quant", quant, "-o", file])
    speeds = measure_speeds(study, tiles, rounds)
    variants = {name: describe(study, name, seeds, tiles[name]) | speeds[name] for name in VARIANTS}
    plain = variants["no-delay"]
    for each in variants.values():
        each["perplexity_ratio"] = each["perplexity"] / plain["perplexity"]
        each["critical_path_ratio"] = each["critical_path_bytes"] / plain["critical_path_bytes"]
    trigram = count_based(study, 3)
    return {
        "model": study.model,
        "learn": study.learn,
        "seeds": seeds,
        "quant": quant,
        "training_tokens": len(study.corpus.training),
        "trained_targets": study.learn["steps"] * study.learn["batch"] * (ROW_LENGTH - 1),
        "held_out_targets": len(study.corpus.held_out) - 1,
        "variants": variants,
        "trigram_perplexity": trigram,
        "five_gram_perplexity": count_based(study, 5),
        "floors": check_floors(variants, trigram),
    }


def print_report(result: Result) -> None:
    head = ["Model", "Perplexity", "Ratio", "Bytes a token", "Critical path", "Ratio"]
    rows = [[*head, "Tokens/s", "Serial"]]
    for name, each in result["variants"].items():
        seen = each["perplexities"]
        spread = f" ({min(seen):.2f} to {max(seen):.2f})" if len(seen) > 1 else ""
        rows.append(
            [
                name,
                f"{each['perplexity']:.2f}{spread}",
                f"{each['perplexity_ratio']:.3f}",
                f"{each['bytes_per_token']:,}",
                f"{each['critical_path_bytes']:,}",
                f"{each['critical_path_ratio']:.2f}",
                f"{each['decode_tps']:,.0f}",
                f"{each['serial_decode_tps']:,.0f}",
            ]
        )
    plain = result["variants"]["no-delay"]["perplexity"]
    for name, key in ("trigram", "trigram_perplexity"), ("5-gram", "five_gram_perplexity"):
        rows.append([name, f"{result[key]:.2f}", f"{result[key] / plain:.3f}", *[""] * 5])
    print_table(rows)
    print(
        f"\nEach run trained on {result['trained_targets']:,} targets from a text of "
        f"{result['training_tokens']:,} tokens, and was scored in f32 on "
        f"{result['held_out_targets']:,}. Bytes and speeds are in {result['quant']}."
    )
    for floor, met in result["floors"].items():
        print(f"{'met' if met else 'MISSED'}: {floor}")


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--folder", type=Path, help="keeps the runs, so that finished ones are not trained again")
    add("--only", choices=("train", "report"), help="do one half; needs --folder")
    add("--seeds", type=positive, nargs="+", default=[1], metavar="N", help="(default: 1)")
    add("--steps", type=positive, default=LEARN["steps"], help="of a run (default: %(default)s)")
    add("--jobs", type=positive, default=2, help="runs that train at once (default: 2)")
    add("--quant", choices=("q4", "q8"), default="q4", help="for bytes and speed (default: q4)")
    add("--rounds", type=positive, default=15, help="of measuring speed (default: 15)")
    args = parser.parse_args()
    if args.only and not args.folder:
        parser.error("--only needs --folder")
    return args


def main() -> None:
    args = parse_arguments()
    seeds = list(dict.fromkeys(args.seeds))
    with tempfile.TemporaryDirectory() as scratch:
        study = open_study(Path(args.headrace), args.folder or Path(scratch), args.steps)
        missing = [
            (variant, seed)
            for seed in seeds
            for variant in VARIANTS
            if not (study.run_folder(variant, seed) / "result.json").exists()
        ]
        if missing and args.only == "report":
            sys.exit(f"{study.run_folder(*missing[0])} has not finished; use --only train first")
        train_missing(study, missing, args.jobs)
        if args.only == "train":
            return
        result = report(study, seeds, args.quant, args.rounds)
    if args.json:
        print(json.dumps(result))
    else:
        print_report(result)
    sys.exit(0 if all(result["floors"].values()) else 1)


if __name__ == "__main__":
    main()
