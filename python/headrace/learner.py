"""Be a run's learner, with any framework. docs/library.md has the arrays and the plan.

The library keeps the store, the ledger and the run folder, and asks for steps and for weights.
"""

import ctypes
import functools
import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _binary, _signals
from headrace._errors import InputError, RunError

__all__ = ["Batch", "Learner", "Part", "Save"]

Part = dict[str, NDArray[Any]]

_END, _TRAIN = 0, 1
_BAD_INPUT = 2


@dataclass(frozen=True)
class Batch:
    """Train on it, and then call `Learner.trained`."""

    step: int
    rate: float
    parts: list[Part]


@dataclass(frozen=True)
class Save:
    """Save the weights after all batches so far, and then call `Learner.saved`."""

    step: int
    publish: bool
    checkpoint: Path | None


class _Array(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("part", c_int32),
        ("type", c_int),
        ("rows", c_int64),
        ("columns", c_int64),
        ("data", POINTER(c_int32)),
    ]


class _Request(ctypes.Structure):
    _fields_ = [
        ("kind", c_int),
        ("publish", c_int32),
        ("step", c_int64),
        ("rate", c_double),
        ("array_count", c_size_t),
        ("arrays", POINTER(POINTER(_Array))),
        ("checkpoint", c_char_p),
    ]


_ARGUMENTS: dict[str, list[Any]] = {
    "open": [POINTER(c_void_p), POINTER(c_char_p)],
    "plan": [c_void_p, POINTER(c_char_p)],
    "next": [c_void_p, c_int, POINTER(POINTER(_Request))],
    "trained": [c_void_p, c_char_p, c_double],
    "saved": [c_void_p, c_void_p, c_size_t],
    "status": [c_void_p, POINTER(c_char_p)],
    "stop": [c_void_p],
    "abandon": [c_void_p, c_char_p],
    "close": [c_void_p],
}


@functools.cache
def _library() -> ctypes.CDLL:
    file = Path(__file__).with_name("libheadrace.so")
    if not file.exists():
        file = Path(_binary.find()).with_name(file.name)
    try:
        library = ctypes.CDLL(str(file))
    except OSError as error:
        raise RunError(f"{error}; run `pip install .` in Headrace's repository") from error
    library.headrace_error.restype = c_char_p
    for name, arguments in _ARGUMENTS.items():
        getattr(library, f"headrace_learner_{name}").argtypes = arguments
    return library


def _check(status: int) -> None:
    if status:
        message = _library().headrace_error().decode(errors="replace")
        raise (InputError if status == _BAD_INPUT else RunError)(message)


def _parts_of(request: _Request) -> list[Part]:
    parts: dict[int, Part] = {}
    for pointer in request.arrays[: request.array_count]:
        array = pointer.contents
        values = np.ctypeslib.as_array(array.data, (array.rows, array.columns)).copy()
        part = parts.setdefault(array.part, {})
        part[array.name.decode()] = values.view(np.float32) if array.type else values
    return list(parts.values())


def _share_this_package() -> None:
    """With the processes that run `env.python`, for which the library cannot find it."""
    os.environ.setdefault("HEADRACE_PYTHON", sys.executable)
    package = Path(__file__).parent
    if package.parent.name == "python":  # a checkout
        paths = [str(package.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


class Learner:
    """Opens or resumes a run. The words are key=value overrides, --act, --fresh and --threads=N.

    Leaving its `with` block before the requests have ended records the run as failed.
    """

    def __init__(self, config: str | os.PathLike[str], *words: str) -> None:
        _share_this_package()
        self._handle = c_void_p()
        self._closing = threading.Lock()
        encoded = [os.fsencode(word) for word in (config, *words)]
        array = (c_char_p * (len(encoded) + 1))(*encoded)
        _check(_library().headrace_learner_open(byref(self._handle), array))

    def __enter__(self) -> "Learner":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error:
            self.abandon(str(error) or repr(error))
        self.close()

    def _call(self, name: str, *arguments: object) -> int:
        if not self._handle:
            raise InputError("the learner is closed")
        return int(getattr(_library(), f"headrace_learner_{name}")(self._handle, *arguments))

    def plan(self) -> dict[str, Any] | None:
        """Waits until this learner has the run. None if it was stopped first."""
        text = c_char_p()
        _check(self._call("plan", byref(text)))
        return json.loads(text.value) if text.value else None

    def requests(self, lanes: int = 1) -> Iterator[Batch | Save]:
        """Until the run ends. Another thread may answer them, each kind in its order."""
        pointer = POINTER(_Request)()
        while True:
            _check(self._call("next", lanes, byref(pointer)))
            request = pointer.contents
            if request.kind == _END:
                return
            if request.kind == _TRAIN:
                yield Batch(request.step, request.rate, _parts_of(request))
            else:
                folder = request.checkpoint and Path(os.fsdecode(request.checkpoint))
                yield Save(request.step, bool(request.publish), folder)

    def trained(self, metrics: Mapping[str, float | bool], busy_s: float) -> None:
        _check(self._call("trained", json.dumps(dict(metrics)).encode(), busy_s))

    def saved(self, weights: bytes | memoryview | None = None) -> None:
        """`weights` are safetensors, if the request was to publish."""
        view = np.frombuffer(weights or b"", np.uint8)
        _check(self._call("saved", view.ctypes.data if weights else None, view.size))

    def status(self) -> dict[str, Any]:
        """As `headrace status --json`, once the requests have ended."""
        text = c_char_p()
        _check(self._call("status", byref(text)))
        return dict(json.loads(text.value or ""))

    def stop(self) -> None:
        """Asks for a last checkpoint, and then the end."""
        with self._closing:
            if self._handle:
                self._call("stop")

    def stop_on_signals(self) -> None:
        """From the main thread. Without this, Ctrl-C goes unnoticed while a call waits."""
        _signals.on_stop_signals(self.stop)

    def abandon(self, reason: str) -> None:
        """Records the run as failed, which also ends any call that waits."""
        self._call("abandon", reason.encode(errors="replace"))

    def close(self) -> None:
        with self._closing:
            handle, self._handle = self._handle, c_void_p()
        _library().headrace_learner_close(handle)
