"""Finds the object behind FILE.py:name, package.module:name or FILE.pickle:name."""

import functools
import importlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from headrace.host.faults import Refusal

PICKLE_FORMAT = 1


def _search_first(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def _import_file(path: str) -> ModuleType:
    name = os.path.basename(path).removesuffix(".py").replace(".", "_")
    # The plain name lets a neighbour's `import` find this very module, unless another has it.
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == path:
            return sys.modules[name]
        name += "_"
    _search_first(os.path.dirname(path))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.argv = [path]
    spec.loader.exec_module(module)
    return module


@functools.cache
def _unpickle(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        content = pickle.load(file)
    if not isinstance(content, dict) or not isinstance(content.get("objects"), dict):
        raise Refusal(f"{path} was not written by headrace.train")
    if content.get("format") != PICKLE_FORMAT:
        raise Refusal(
            f"{path} has format {content.get('format')!r}, and this version reads "
            f"{PICKLE_FORMAT}; call headrace.train again"
        )
    return dict(content["objects"])


def _missing(source: str, name: str, names: Iterable[str]) -> Refusal:
    return Refusal(f"{source} has no `{name}`; it has {', '.join(list(names)[:30]) or 'nothing'}")


def resolve(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise Refusal(
            f"`{reference}` is no reference; write FILE.py:name, package.module:name or "
            "FILE.pickle:name"
        )
    _search_first(os.getcwd())
    path = os.path.abspath(os.path.expanduser(source))
    if source.endswith((".py", ".pickle")) and not os.path.isfile(path):
        raise Refusal(f"there is no file {path} (paths lead from env.folder)")
    if source.endswith(".pickle"):
        objects = _unpickle(path)
        if name not in objects:
            raise _missing(source, name, objects)
        return objects[name]
    if not source.endswith(".py") and not all(part.isidentifier() for part in source.split(".")):
        raise Refusal(f"`{source}` is neither a module's name nor a .py or .pickle file")
    found: Any = _import_file(path) if source.endswith(".py") else importlib.import_module(source)
    for part in name.split("."):
        if not hasattr(found, part):
            public = (key for key in dir(found) if not key.startswith("_"))
            raise _missing(source, name, (key for key in public if callable(getattr(found, key))))
        found = getattr(found, part)
    return found
