"""Keeps a call's rows and code in files, which its run's config.yaml then names.

They lie beside the run, since --fresh renames that, and are named by their content, so that
a call which is refused leaves the inputs of the run as they were.
"""

import hashlib
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from headrace._errors import InputError, RunError
from headrace._files import rename_durably, write_synced
from headrace._values import json_lines

# cloudpickle's random id of a class, and the process id in the file name of a notebook's cell.
CHANCE_IN_PICKLES = re.compile(rb"\x8c\x20[0-9a-f]{32}|ipykernel_\d+")


def _keep(folder: Path, name: str, pieces: Iterable[bytes], *, pickled: bool = False) -> str:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for piece in pieces:
            digest.update(CHANCE_IN_PICKLES.sub(b"", piece) if pickled else piece)
            yield piece

    partial = folder / f"{uuid.uuid4().hex}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_synced(partial, hashed())
        path = folder / name.format(digest.hexdigest()[:12])
        rename_durably(partial, path)
    except OSError as error:
        raise RunError(f"cannot keep the run's inputs in {folder}: {error}") from error
    return str(path)


def _columns_as_rows(columns: Mapping[Any, Any], name: str) -> Iterable[object]:
    if any(hasattr(value, "features") for value in columns.values()):
        raise InputError(
            f"{name} has the splits {', '.join(columns)}; choose one, as in "
            f'dataset["{next(iter(columns))}"]'
        )
    lists = list(columns.values())
    if not all(isinstance(each, list | tuple) and len(each) == len(lists[0]) for each in lists):
        raise InputError(f"{name} is a dict, but not of equally long lists; give a list of rows")
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*lists, strict=True))


def _rows_of(data: Any, name: str) -> Iterable[object]:
    if isinstance(data, Mapping):
        return _columns_as_rows(data, name)
    if hasattr(data, "itertuples"):  # pandas
        cells = data.itertuples(index=False, name=None)
        return (dict(zip(data.columns, row, strict=True)) for row in cells)
    if hasattr(data, "iter_rows"):  # polars
        rows: Iterable[object] = data.iter_rows(named=True)
        return rows
    if hasattr(data, "to_batches"):  # pyarrow
        return (row for batch in data.to_batches(1024) for row in batch.to_pylist())
    if isinstance(data, Iterable):
        return data
    raise InputError(
        f"{name} is of type {type(data).__name__}, but must be rows, a Dataset, a path or hf:NAME"
    )


def keep_rows(folder: Path, data: object, name: str) -> str:
    """What the config should say for `data`."""
    if isinstance(data, str | os.PathLike):
        return os.fsdecode(data)
    return _keep(folder, name + "-{}.jsonl", json_lines(_rows_of(data, name), name))


def restore_imports(version: tuple[int, int], folders: list[str]) -> None:
    """Runs in a worker, as the first thing in the pickle."""
    if sys.version_info[:2] != version:
        raise RuntimeError(
            f"this code was saved by Python {version[0]}.{version[1]}, and {sys.executable} is "
            f"another version; name the right one in HEADRACE_PYTHON, or call headrace.train again"
        )
    sys.path[:] = folders + [folder for folder in sys.path if folder not in folders]


class _Imports:
    """Lets a worker import what the caller can, such as the modules beside its script."""

    def __reduce__(self) -> tuple[object, ...]:
        prefixes = {os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)}
        folders = dict.fromkeys(os.path.abspath(folder) for folder in sys.path)
        own = [each for each in folders if not each.startswith(tuple(prefixes))]
        return restore_imports, (sys.version_info[:2], own)


def _modules_being_run() -> Iterator[Any]:
    """A worker that imported one of these would call `train` again."""
    frame: Any = sys._getframe()
    while frame:
        module = sys.modules.get(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "<module>" and module:
            yield module
        frame = frame.f_back


def _explain(name: str, value: Any, error: Exception) -> InputError:
    import inspect

    import cloudpickle

    used: dict[str, object] = {}
    for function in vars(value).values() if inspect.isclass(value) else [value]:
        if inspect.isfunction(function):
            try:
                variables = inspect.getclosurevars(function)
            except ValueError:
                continue
            used |= {**variables.globals, **variables.nonlocals}
    culprit = ""
    for variable, held in used.items():
        try:
            cloudpickle.dumps(held)
        except Exception:
            culprit = f", as it uses `{variable}`"
            break
    return InputError(
        f"{name} cannot be sent to a worker process{culprit}: {error}. Open connections, files and "
        "locks inside the function or class, or move it and them into a module that you import"
    )


def _pickle(objects: dict[str, object]) -> bytes:
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    modules = {module for module in _modules_being_run() if module.__name__ not in already}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        # In one piece, so that objects which share something still do.
        return bytes(cloudpickle.dumps({"format": 1, "imports": _Imports(), "objects": objects}))
    except Exception:
        for name, value in objects.items():
            try:
                cloudpickle.dumps(value)
            except Exception as error:
                raise _explain(name, value, error) from error
        raise
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def keep_code(folder: Path, objects: dict[str, object]) -> str:
    """The path of a pickle in which the host finds each object by its name."""
    return _keep(folder, "code-{}.pickle", [_pickle(objects)], pickled=True)
