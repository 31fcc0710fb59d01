"""What the learner's benchmarks share: their data, and timing a run of `headrace train`."""

import json
import random
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import json_lines, peak_of, read_metrics

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LETTERS_ENV = {"command": [sys.executable, str(Path(__file__).with_name("letters_env.py"))]}

Row = Mapping[str, Any]

# Each word is one token, after a space.
WHO = "farmer sailor teacher child doctor painter soldier king queen fox horse bird".split()
DID = "saw found followed watched helped called met heard passed remembered".split()
WHERE = "river market bridge forest garden castle village mill road tower".split()


def story(rng: random.Random, tokens: int) -> str:
    """Breaks off after that many words and stops, so that a model has every reason to go on."""
    parts = [rng.choice(WHO)]
    while len(parts) < tokens:
        parts += [rng.choice(DID), "the", rng.choice(WHO), "near", "the", rng.choice(WHERE)]
        parts += ["and", "then", "the", rng.choice(WHO)]
    return "".join(f" {part}" for part in parts[:tokens])


def token_rows(lengths: Iterable[int], vocab: int = 49152) -> list[Row]:
    """No two start alike, so none shares a prefix."""
    rng = random.Random(1)
    return [
        {"input_ids": [100 + i, *(rng.randrange(100, vocab) for _ in range(length - 1))]}
        for i, length in enumerate(lengths)
    ]


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@dataclass
class Run:
    metrics: list[dict[str, Any]]
    status: dict[str, Any]
    peak_mib: float

    def seconds(self, first: int, last: int) -> float:
        """From the end of one step to the end of another, with all that lies between steps."""
        return float(self.metrics[last - 1]["elapsed_s"] - self.metrics[first - 1]["elapsed_s"])

    def total(self, key: str, first: int = 0) -> float:
        return float(sum(line[key] for line in self.metrics[first:]))

    def tokens_per_s(self, warm_up: int = 1) -> float:
        return self.total("tokens", warm_up) / self.seconds(warm_up, len(self.metrics))


def train(headrace: Path, folder: Path, config: Mapping[str, Any], threads: int) -> Run:
    """In a new run folder under `folder`."""
    run = folder / f"run-{len(list(folder.glob('run-*.yaml')))}"
    path = run.with_suffix(".yaml")
    path.write_text(json.dumps({**config, "run": str(run)}))
    _, peak = peak_of([headrace, "train", path, "--threads", threads])
    status = json_lines([headrace, "status", run, "--json"])[-1]
    return Run(read_metrics(run), status, peak)
