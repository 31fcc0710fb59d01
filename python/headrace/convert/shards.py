"""Parquet and Arrow on disk: a file, a folder of shards or a pattern."""

import glob
import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace._errors import InputError
from headrace.convert.batches import BATCH_ROWS, rows_of

ENDINGS = (".parquet", ".pq", ".arrow", ".arrows", ".feather")
SPLIT = re.compile(r"(?<![a-z])(train|test|validation|valid|val|dev|eval)(?![a-z])")


def _in_folder(folder: Path) -> list[Path]:
    def is_shard(path: Path) -> bool:
        # Spark keeps its own records under _ and ., and `datasets` the results of map() in cache-.
        hidden = any(part.startswith(("_", ".", "cache-")) for part in path.parts)
        return path.suffix.lower() in ENDINGS and not hidden and not (folder / path).is_dir()

    names = [name for path in folder.rglob("*") if is_shard(name := path.relative_to(folder))]
    splits = {match[0] for name in names if (match := SPLIT.search(str(name).lower()))}
    if len(splits) > 1:
        raise InputError(
            f"{folder} holds several splits ({', '.join(sorted(splits))}); name the folder of one, "
            f"or its files with a pattern such as {folder}/**/train*.parquet"
        )
    return [folder / name for name in names]


def _matching(pattern: Path) -> list[Path]:
    # The folders that exist are taken as they are, whatever characters their names have.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    return [root / name for name in names if not (root / name).is_dir()]


def _natural_order(path: Path) -> list[int | str]:
    parts = re.split(r"([0-9]+)", str(path))
    return [*(int(part) if index % 2 else part for index, part in enumerate(parts)), -1, str(path)]


def _batches(path: Path) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    with open(path, "rb") as file:
        start = file.read(24)
        file.seek(0)
        if start.startswith(b"PAR1"):
            shard = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            yield from shard.iter_batches(BATCH_ROWS, use_threads=False)
        elif start.startswith(b"ARROW1"):
            reader = pyarrow.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))
        elif start.startswith(b"\xff\xff\xff\xff"):
            yield from pyarrow.ipc.open_stream(file)
        elif start.startswith(b"version https://git-lfs"):
            raise InputError(f"{path} is a Git LFS pointer; fetch the data with `git lfs pull`")
        else:
            raise InputError(
                f"{path} is neither Parquet nor Arrow; join shards of other formats with `cat`"
            )


class Shards:
    def __init__(self, name: str) -> None:
        self.name, self.path = name, Path(os.path.abspath(name))
        if self.path.is_dir():
            files = _in_folder(self.path)
        else:
            files = [self.path] if self.path.exists() else _matching(self.path)
        if not files:
            raise InputError(f"there is no Parquet or Arrow file at {name}")
        self.files = sorted(files, key=_natural_order)

    def version(self) -> str:
        digest = hashlib.sha256()
        for file in self.files:
            try:
                info = file.stat()
            except OSError as error:
                raise InputError(f"cannot read {file}: {error.strerror}") from error
            digest.update(ascii((file, info.st_size, info.st_mtime_ns, info.st_ctime_ns)).encode())
        return digest.hexdigest()

    def _partition(self, file: Path) -> dict[str, str | None]:
        """A partitioned table keeps some columns only in the names of folders, as in lang=en/."""
        if not self.path.is_dir():
            return {}
        pairs = (part.partition("=") for part in file.relative_to(self.path).parts[:-1])
        return {
            name: None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value)
            for name, found, value in pairs
            if found
        }

    def rows(self) -> Iterator[object]:
        import pyarrow

        for file in self.files:
            partition = self._partition(file)
            try:
                for batch in _batches(file):
                    for start in range(0, batch.num_rows, BATCH_ROWS):
                        rows = rows_of(batch.slice(start, BATCH_ROWS), str(file))
                        yield from (partition | row for row in rows)
            except (pyarrow.ArrowException, OSError) as error:
                raise InputError(f"cannot read {file}: {error}") from error
