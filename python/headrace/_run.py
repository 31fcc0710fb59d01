"""A run's folder, from Python."""

import json
import os
from pathlib import Path
from typing import Any, Literal

from headrace import _binary
from headrace._config import overrides
from headrace._inputs import keep_rows

Checkpoint = Literal["last", "best"] | int


def flags(**values: object) -> list[str]:
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in values.items()
        if value is not None and value is not False
    ]


def inputs_of(run: Path) -> Path:
    return Path(f"{run}.inputs")


def _parse_lines(text: str) -> list[dict[str, Any]]:
    # A live run may be in the middle of its last line.
    return [json.loads(line) for line in text.split("\n")[:-1] if line]


class Run:
    """What `train` returns. `Run(folder)` opens any run, live or ended."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    def status(self) -> dict[str, Any]:
        """The `state`, the `step`, the ledger of `episodes` and more, as `headrace status`."""
        return dict(json.loads(_binary.call(["status", str(self.folder), "--json"], quiet=True)))

    def _records(self, name: str) -> list[dict[str, Any]]:
        try:
            return _parse_lines((self.folder / name).read_text("utf-8", errors="replace"))
        except (FileNotFoundError, NotADirectoryError):
            self.status()  # raises if this is no run
            return []

    def metrics(self) -> list[dict[str, Any]]:
        """A dict for each step."""
        return self._records("metrics.jsonl")

    def evaluations(self) -> list[dict[str, Any]]:
        """A dict for each evaluation that `eval.every` asked for."""
        return self._records("evals.jsonl")

    def episodes(self) -> list[dict[str, Any]]:
        """The stored episodes, with their `messages`, `reward` and `fate`."""
        return _parse_lines(_binary.call(["episodes", str(self.folder)], quiet=True))

    def evaluate(
        self,
        data: object = None,
        *,
        checkpoint: Checkpoint | None = None,
        base: bool = False,
        threads: int | None = None,
        quiet: bool = False,
        **settings: Any,
    ) -> dict[str, Any]:
        """Scores the run's weights, or with `base` the untrained model, on held-out tasks.

        `data` takes the place of the held-out rows. Other keywords override the run's config, as in
        `eval={"episodes": 50}`.
        """
        self.status()
        if data is not None:
            settings["eval.data"] = keep_rows(inputs_of(self.folder), data, "eval_data")
        # The saved config names the folder as it was, and --fresh or the user may have moved it.
        words = overrides({**settings, "run": self.folder})
        words += flags(checkpoint=checkpoint, base=base, threads=threads, json=True)
        command = ["eval", str(self.folder / "config.yaml"), *words]
        return dict(json.loads(_binary.call(command, quiet=quiet)))

    def export(
        self,
        to: str | os.PathLike[str],
        *,
        checkpoint: Checkpoint | None = None,
        merge: bool = False,
        gguf: bool = False,
        dtype: Literal["f32", "bf16", "f16", "q8"] | None = None,
    ) -> Path:
        """Writes a PEFT adapter, or a whole model with `merge` or `gguf`, and returns its path."""
        path = Path(os.path.abspath(os.path.expanduser(to)))
        words = flags(to=path, checkpoint=checkpoint, merge=merge, gguf=gguf, dtype=dtype)
        result = json.loads(_binary.call(["export", str(self.folder), *words, "--json"]))
        return Path(result.get("file") or result["folder"])
