"""Turns the arguments of a call into a config file and overrides for the binary."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from headrace import _binary
from headrace._errors import InputError
from headrace._inputs import keep_code, keep_rows
from headrace._values import plain

SECTIONS = ("env", "eval", "learn", "rollout")
TRL_NAMES = {
    "reward_funcs": "reward",
    "train_dataset": "data",
    "eval_dataset": "eval_data",
    "environment_factory": "environment",
    "output_dir": "run",
}
# The binary's guesses at these would mislead, as it goes by spelling.
TRL_SETTINGS = {
    "args": "sections such as learn={...} and rollout={...}",
    "peft_config": 'learn={"lora_rank": ...}',
    "num_generations": 'rollout={"group_size": ...}',
    "max_completion_length": 'rollout={"max_tokens": ...}',
    "max_steps": 'learn={"steps": ...}',
    "beta": 'learn={"kl_coef": ...}',
}
# What JSON allows in a string, and YAML refuses or takes for a line break.
NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]")


def _flatten(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """By dotted key, so that a section adds to the config's and does not replace it."""
    for name, value in settings.items():
        if name in SECTIONS and isinstance(value, Mapping) and value:
            yield from ((f"{name}.{key}", member) for key, member in value.items())
        else:
            yield name, value


def overrides(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in _flatten(settings):
        try:
            text = json.dumps(plain(value), ensure_ascii=False)
        except TypeError as error:
            raise InputError(
                f"{key}: {error}; settings are numbers, text, lists and dicts, and `model` is a "
                "hub id or a path"
            ) from None
        if text == "null" and value is not None:
            raise InputError(f"{key} is {value}, but must be a finite number")
        words.append(f"{key}=" + NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
    return words


def _listed(value: object) -> list[Any]:
    if value is None:
        return []
    is_one = callable(value) or isinstance(value, str | Mapping)
    return list(value) if isinstance(value, Iterable) and not is_one else [value]


def _name_of(value: Any, fallback: str) -> str:
    name = getattr(getattr(value, "func", value), "__name__", type(value).__name__)
    return name if isinstance(name, str) and name.isidentifier() else fallback


class Call:
    """The arguments of `train` or `check`, which the binary has found no fault in so far."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        # Each such run would start workers that import the file again, without end.
        if "headrace.host.__main__" in sys.modules:
            raise InputError(
                "a file that a run imports for its rewards or tools starts a run of its own; put "
                'that call under `if __name__ == "__main__":`, or pass the functions themselves'
            )
        for theirs, ours in TRL_NAMES.items():
            if (value := arguments.pop(theirs, None)) is not None:
                if arguments.get(ours) is not None:
                    raise InputError(f"{theirs} is another name for {ours}; give only one")
                arguments[ours] = value
        for theirs, ours in TRL_SETTINGS.items():
            if arguments.get(theirs) is not None:
                raise InputError(f"{theirs} is TRL's; give {ours}, as docs/methods.md lists them")
        config = arguments.pop("config", None)
        if not isinstance(config, str | os.PathLike | None):
            raise InputError("config must be a file's path; give sections as in learn={...}")
        self.config = os.devnull if config is None else os.path.abspath(config)
        self.rewards = _listed(arguments.pop("reward", None))
        self.weights = _listed(arguments.pop("reward_weights", None))
        self.tools = _listed(arguments.pop("tools", None))
        self.environment = arguments.pop("environment", None)
        if self.weights and len(self.weights) != len(self.rewards):
            raise InputError(
                f"there are {len(self.weights)} reward_weights for {len(self.rewards)} rewards"
            )
        eval_data = arguments.pop("eval_data", None)
        self.settings = dict(_flatten({k: v for k, v in arguments.items() if v is not None}))
        self.data = {
            "data": self.settings.pop("data", None),
            "eval.data": self.settings.pop("eval.data", None) if eval_data is None else eval_data,
        }
        if config is None:
            if "model" not in self.settings:
                raise InputError("model is missing; give a hub id or a path, or config=FILE")
            script = getattr(sys.modules.get("__main__"), "__file__", None) or "<none>"
            name = "python" if script.startswith("<") else Path(script).stem
            self.settings.setdefault("run", f"runs/{name}")
        command = ["config", self.config, *overrides(self.settings), "--json"]
        self.resolved: dict[str, Any] = json.loads(_binary.call(command, quiet=True))
        self.run = Path(self.resolved["run"])

    def _python(self, folder: Path) -> dict[str, Any]:
        objects: dict[str, object] = {}

        def enter(value: Any, role: str) -> str:
            if isinstance(value, str):
                file, _, name = value.rpartition(":")
                if not file:
                    raise InputError(
                        f"the {role} {value!r} must be a function, or name one as FILE.py:NAME "
                        "or MODULE:NAME"
                    )
                return f"{os.path.abspath(file)}:{name}" if file.endswith(".py") else value
            if not callable(value):
                kind = "a class, not an instance of one" if role == "environment" else "a function"
                raise InputError(f"the {role} {value!r:.100} must be {kind}")
            name = stem = _name_of(value, role)
            number = 1
            while name in objects:
                number += 1
                name = f"{stem}_{number}"
            objects[name] = value
            return name

        tools = [enter(each, "tool") for each in self.tools]
        rewards = [enter(each, "reward") for each in self.rewards]
        environment = [enter(each, "environment") for each in _listed(self.environment)]
        if len(environment) > 1:
            raise InputError("environment must be one class")
        pickle = keep_code(folder, objects) if objects else None

        def reference(name: str) -> str:
            return f"{pickle}:{name}" if name in objects else name

        given = self.resolved.get("env.python")
        python = dict(given) if isinstance(given, dict) else {}
        if rewards:
            python.pop("weights", None)
            python["rewards"] = [
                {"function": reference(name), "name": name} if name in objects else name
                for name in rewards
            ]
        if self.weights:
            python["weights"] = self.weights
        if tools:
            python["tools"] = [reference(name) for name in tools]
        if environment:
            python["environment"] = reference(environment[0])
        return python

    def arguments(self, folder: Path) -> list[str]:
        """The config and its overrides, once rows and code are written into `folder`."""
        settings = dict(self.settings)
        if self.rewards or self.tools or self.environment is not None:
            if "env.python" not in self.resolved:
                raise InputError(
                    f"the task {self.resolved['task']} takes no reward, tools or environment"
                )
            settings["env.python"] = self._python(folder)
        for key, data in self.data.items():
            if data is not None:
                settings[key] = keep_rows(folder, data, key.replace(".", "_"))
        return [self.config, *overrides(settings)]
