"""Arrow's batches as rows of Python values."""

from collections.abc import Iterator
from typing import Any

from headrace._errors import InputError

BATCH_ROWS = 256


def _readable(kind: Any) -> Any:
    """The type with microseconds for nanoseconds, which Python's own times cannot hold."""
    import pyarrow

    if getattr(kind, "unit", None) == "ns":
        if pyarrow.types.is_timestamp(kind):
            return pyarrow.timestamp("us", kind.tz)
        return pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_readable(field.type)) for field in kind])
    if pyarrow.types.is_list(kind):
        return pyarrow.list_(kind.value_field.with_type(_readable(kind.value_type)))
    return kind


def rows_of(batch: Any, source: str) -> Iterator[dict[str, Any]]:
    columns: dict[str, list[Any]] = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name in columns:
            raise InputError(f"{source} has two columns named {name!r}; rename one")
        if name.startswith("__index_level_"):  # pandas' row numbers
            continue
        try:
            if (kind := _readable(column.type)) != column.type:
                column = column.cast(kind, safe=False)
            columns[name] = column.to_pylist(maps_as_pydicts="strict")
        except (ValueError, OverflowError, KeyError, NotImplementedError) as error:
            raise InputError(
                f"{source}: column {name!r}, of type {column.type}, has no JSON form ({error}); "
                "convert it, or leave it out"
            ) from error
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
