"""Safetensors files as NumPy arrays. They are mapped, so a slice reads only its own bytes."""

import json
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from headrace._errors import InputError

Tensors = dict[str, NDArray[Any]]
Shapes = Mapping[str, list[int]]

TYPES: dict[str, Any] = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def view(data: NDArray[np.uint8]) -> Tensors:
    """Tensors of other types are left out."""
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    return {
        name: data[start:][slice(*entry["data_offsets"])]
        .view(TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
        if name != "__metadata__" and entry["dtype"] in TYPES
    }


def read(path: str | Path) -> Tensors:
    """Of a file, or of a model's folder."""
    path = Path(path)
    if not path.is_dir():
        return view(np.memmap(path, np.uint8, "r"))
    if (path / "model.safetensors").exists():
        return read(path / "model.safetensors")
    index = json.loads((path / "model.safetensors.index.json").read_text("utf-8-sig"))
    files = set(index["weight_map"].values())
    return {name: values for file in files for name, values in read(path / file).items()}


def find(tensors: Tensors, name: str) -> NDArray[Any]:
    """A model that was saved without its head lacks the prefix."""
    values = tensors.get(name, tensors.get(name.removeprefix("model.")))
    if values is None:
        raise InputError(f"the weights have no tensor {name} in f32, f16 or bf16")
    return values


def lay_out(
    shapes: Shapes, kind: str, allocate: Callable[[int], NDArray[np.uint8]]
) -> tuple[NDArray[np.uint8], Tensors]:
    """The bytes of a new file, and its tensors for the caller to fill."""
    entries: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * np.dtype(TYPES[kind]).itemsize
        entries[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    header = np.frombuffer(struct.pack("<Q", len(text)) + text, np.uint8)
    data = allocate(header.size + end)
    data[: header.size] = header
    return data, view(data)
