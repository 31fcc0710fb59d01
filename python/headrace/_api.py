"""`train` and `check`."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from headrace import _binary
from headrace._config import Call
from headrace._report import describe
from headrace._run import Run, flags, inputs_of

Location = str | os.PathLike[str]
Data = Location | Iterable[Any]
Code = Callable[..., Any] | str


def train(
    model: Location | None = None,
    *,
    data: Data | None = None,
    reward: Code | Sequence[Code] | None = None,
    reward_weights: Sequence[float] | None = None,
    tools: Sequence[Code] | None = None,
    environment: Code | None = None,
    eval_data: Data | None = None,
    run: Location | None = None,
    config: Location | None = None,
    fresh: bool = False,
    threads: int | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains a model, or resumes its run, and returns when that has ended.

    Args:
        model: A hub id, a folder or a file.
        data: Rows as dicts, a `datasets.Dataset`, a data frame, a path or `hf:OWNER/NAME`.
        reward: One or several `f(prompts, completions, **columns) -> list[float | None]`.
        reward_weights: One for each reward.
        tools: Typed functions with docstrings.
        environment: A class with `reset(**row)`, whose other public methods are tools.
        eval_data: Held-out rows, in any form of `data`.
        run: The run's folder; by default `runs/` and the script's name.
        config: A YAML file, which the other arguments override.
        fresh: Start anew, and keep the old folder as `RUN.old-N`.
        threads: How many compute.
        quiet: Show no progress.
        **settings: Any key or section of a config, as in `seed=2` or `learn={"steps": 50}`.

    Raises:
        InputError: An argument, the config or a file is wrong.
        RunError: The run failed.
        KeyboardInterrupt: After Ctrl-C, once the checkpoint is written.
    """
    call = Call(
        dict(
            settings,
            model=model,
            data=data,
            reward=reward,
            reward_weights=reward_weights,
            tools=tools,
            environment=environment,
            eval_data=eval_data,
            run=run,
            config=config,
        )
    )
    arguments = call.arguments(inputs_of(call.run))
    _binary.call(["train", *arguments, *flags(fresh=fresh, threads=threads)], quiet=quiet)
    return Run(call.run)


def check(
    model: Location | None = None,
    *,
    episodes: int | None = None,
    threads: int | None = None,
    quiet: bool = False,
    **arguments: Any,
) -> dict[str, Any]:
    """Plays a few episodes of what `train` would train on, as `headrace env check` does.

    Takes the arguments of `train`, and makes no run. Prints the conversations and findings unless
    `quiet`, and returns the report: `ok`, `episodes` and `findings`.
    """
    arguments.pop("fresh", None)
    call = Call(dict(arguments, model=model))
    words = flags(episodes=episodes, threads=threads, json=True)
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        command = ["env", "check", *call.arguments(Path(folder)), *words]
        report = dict(json.loads(_binary.call(command, quiet=quiet, reports=True)))
    if not quiet:
        print(describe(report))
    return report
