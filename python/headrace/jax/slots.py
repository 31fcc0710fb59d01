"""Arrays on the mesh, and the tensors of files that they are made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike, NDArray

from headrace.jax import tensors
from headrace.jax.tensors import Tensors

Arrays = dict[str, jax.Array]
Piece = tuple[str, tuple[slice, ...], NDArray[Any]]  # of which array, where in it, and its values


@dataclass(frozen=True)
class Slot:
    """A stack of tensors: one of each layer, or just one. Zeros pad them to the `shape`."""

    names: tuple[str, ...]
    shape: tuple[int, ...]  # of one
    axes: tuple[str | None, ...]  # of the mesh, which split them

    @property
    def spec(self) -> PartitionSpec:
        return PartitionSpec(None, *self.axes)

    def abstract(self, mesh: Mesh, dtype: DTypeLike) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(mesh, self.spec)
        return jax.ShapeDtypeStruct((len(self.names), *self.shape), dtype, sharding=sharding)


Slots = Mapping[str, Slot]


def _corner(values: NDArray[Any]) -> tuple[slice, ...]:
    return tuple(map(slice, values.shape))


def _load(slot: Slot, source: Tensors, mesh: Mesh, dtype: DTypeLike) -> jax.Array:
    whole = slot.abstract(mesh, dtype)

    def read_shard(index: tuple[slice, ...] | None) -> NDArray[Any]:
        shard = np.zeros(whole.sharding.shard_shape(whole.shape), dtype)
        for layer, name in zip(shard, slot.names, strict=True):
            values = tensors.find(source, name)[(index or ())[1:]]
            layer[_corner(values)] = values
        return shard

    return jax.make_array_from_callback(whole.shape, whole.sharding, read_shard)


def load(slots: Slots, path: str, mesh: Mesh, dtype: DTypeLike) -> Arrays:
    """Each process reads only the shards of its own devices."""
    source = tensors.read(path)
    return {key: _load(slot, source, mesh, dtype) for key, slot in slots.items()}


def own_pieces(arrays: Arrays) -> Iterable[Piece]:
    """Over all processes, each value comes once."""
    for key, array in arrays.items():
        for shard in array.addressable_shards:
            if shard.replica_id == 0:
                yield key, shard.index, np.asarray(shard.data)


def fill(slots: Slots, pieces: Iterable[Piece], out: Tensors) -> None:
    for key, index, shard in pieces:
        for layer, name in zip(shard, slots[key].names, strict=True):
            place = out[name][index[1:]]
            place[...] = layer[_corner(place)]
