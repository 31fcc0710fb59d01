"""Plain data between the tests and the solution: tagged JSON, a message a line.

Decoding builds only the standard types named here, so no code comes along with a value.
"""

import collections
import json
from collections.abc import Callable
from typing import Any, BinaryIO

MAX_MESSAGE = 16 << 20
COLLECTIONS: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": collections.deque,
}
MAPPINGS: dict[str, Any] = {
    "Counter": collections.Counter,
    "OrderedDict": collections.OrderedDict,
    "dict": dict,
}
NUMBER_MODULES = {"Decimal": "decimal", "Fraction": "fractions"}


def encode(value: Any, refer: Callable[[Any], int]) -> Any:
    """A subclass travels as its standard base. `refer` numbers whatever is not plain."""
    kind = type(value)
    if value is None or isinstance(value, (bool, float, str)):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else ["int", hex(value)]
    for name, base in COLLECTIONS.items():
        if isinstance(value, base):
            return [name, [encode(item, refer) for item in value]]
    for name, base in MAPPINGS.items():
        if isinstance(value, base):
            return [name, [[encode(k, refer), encode(v, refer)] for k, v in value.items()]]
    if isinstance(value, (bytes, bytearray)):
        return ["bytes" if isinstance(value, bytes) else "bytearray", value.hex()]
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if isinstance(value, range):
        return ["range", [value.start, value.stop, value.step]]
    if NUMBER_MODULES.get(kind.__name__) == kind.__module__:
        return [kind.__name__, str(value)]
    if kind.__module__ == "numpy" and hasattr(value, "tolist"):
        return encode(value.tolist(), refer)
    return ["object", [refer(value), kind.__name__]]


def decode(data: Any, resolve: Callable[[int, str], Any]) -> Any:
    if data is None or isinstance(data, (bool, int, float, str)):
        return data
    tag, body = data
    if tag in COLLECTIONS:
        return COLLECTIONS[tag]([decode(item, resolve) for item in body])
    if tag in MAPPINGS:
        return MAPPINGS[tag]({decode(k, resolve): decode(v, resolve) for k, v in body})
    if tag in NUMBER_MODULES:
        return getattr(__import__(NUMBER_MODULES[tag]), tag)(str(body))
    builders: dict[str, Callable[[], Any]] = {
        "int": lambda: int(body, 16),
        "bytes": lambda: bytes.fromhex(body),
        "bytearray": lambda: bytearray.fromhex(body),
        "complex": lambda: complex(*body),
        "range": lambda: range(*body),
        "object": lambda: resolve(int(body[0]), str(body[1])),
    }
    return builders[tag]()


def send(channel: BinaryIO, message: Any) -> None:
    channel.write(json.dumps(message).encode() + b"\n")
    channel.flush()


def receive(channel: BinaryIO) -> Any:
    line = channel.readline(MAX_MESSAGE)
    if not line:
        raise EOFError
    return json.loads(line)
