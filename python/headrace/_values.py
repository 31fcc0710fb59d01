"""The JSON form of Python's, numpy's and Arrow's values, for rows and for settings."""

import base64
import datetime
import decimal
import enum
import json
import math
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from headrace._errors import InputError


def _from_bytes(value: bytes) -> str | dict[str, str]:
    # Some Parquet writers store text without marking it so.
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _key(key: object) -> str:
    value = plain(key)
    return value if isinstance(value, str) else json.dumps(value)


def _is_missing_to_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def plain(value: Any) -> Any:
    """`value` in the types of JSON, or a TypeError."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if _is_missing_to_pandas(value):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return format(value, "f") if value.is_finite() else None
    if isinstance(value, bytes | bytearray):
        return _from_bytes(bytes(value))
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # numpy's and PyTorch's
        # In nanoseconds, a time would become a bare integer.
        if (kind := getattr(value.dtype, "kind", None)) in ("M", "m"):
            value = value.astype(f"{kind}8[us]")
        items = value.tolist()
        return plain(float(items) if type(items) is type(value) else items)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def json_lines(rows: Iterable[object], source: str) -> Iterator[bytes]:
    """A line for each row. `source` names them in errors."""
    number = 0
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{source}: row {number} is of type {type(row).__name__}, but must be a dict, "
                'such as {"prompt": "..."}'
            )
        cells = {}
        for column, value in row.items():
            try:
                cells[_key(column)] = plain(value)
            except (TypeError, RecursionError) as error:
                why = error if isinstance(error, TypeError) else "the value contains itself"
                raise InputError(
                    f"{source}: row {number}, column {column!r}: {why}; convert it, or leave "
                    "the column out"
                ) from None
        # A lone surrogate comes out as its JSON escape.
        yield json.dumps(cells, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    if not number:
        raise InputError(f"{source} has no rows")
