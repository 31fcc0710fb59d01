"""Reinforcement learning for agents.

run = headrace.train(model="HuggingFaceTB/SmolLM2-135M-Instruct", data=rows, reward=reward)
print(run.evaluate())
run.export("my-adapter")
"""

# Every worker imports this file, so the API is loaded only when it is used.
import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headrace._api import check, train
    from headrace._errors import Error, InputError, RunError
    from headrace._run import Run

    __version__: str
else:
    _HOMES = {
        "check": "_api",
        "train": "_api",
        "Run": "_run",
        "Error": "_errors",
        "InputError": "_errors",
        "RunError": "_errors",
    }

    def __getattr__(name):
        if name == "__version__":
            return importlib.import_module("headrace._binary").version()
        if name not in _HOMES:
            raise AttributeError(f"module 'headrace' has no attribute {name!r}")
        return getattr(importlib.import_module(f"headrace.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]


__all__ = ["Error", "InputError", "Run", "RunError", "check", "train"]
