"""Lets a reward in one process use an environment's instance that lives in another.

Values (what has an equality of its own, and can be pickled) travel as copies. Anything else, such
as a connection, a lock or a method, stays where it is and travels as a `Remote`.
"""

import asyncio
import enum
import inspect
import io
import operator
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from headrace.host.faults import fault_of

_PLAIN = {type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset}
_BINARY = "eq ne lt le gt ge add sub mul truediv and or contains getitem setitem delitem"
_SPECIAL: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": getattr(operator, f"__{name}__") for name in _BINARY.split()},
    **{f"__{each.__name__}__": each for each in (len, iter, next, reversed, hash, dir, format)},
    **{f"__{each.__name__}__": each for each in (str, repr, bool, int, float)},
    "__getattr__": getattr,
    "__setattr__": setattr,
    "__delattr__": delattr,
    "__call__": operator.call,
    "__enter__": lambda target: target.__enter__(),
    "__exit__": lambda target, kind, error, _: target.__exit__(kind, error, None),
}

# By address, which a fork keeps. Those of a notebook have no name that pickle could look up.
_classes: dict[int, type] = {}


def remember_classes() -> None:
    """Call it in the zygote, after the imports."""
    pending: list[type] = [object]
    while pending:
        each = pending.pop()
        if id(each) not in _classes:
            _classes[id(each)] = each
            pending += type.__subclasses__(each)


class Address(NamedTuple):
    episode: int
    number: int  # 0 is the instance
    class_id: int
    is_async: bool = False


def address_of(target: Any, episode: int, number: int) -> Address:
    known = next(each for each in type(target).__mro__ if id(each) in _classes)
    return Address(episode, number, id(known), inspect.iscoroutinefunction(target))


class _Copier(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        return ("class", id(value)) if id(value) in _classes else None


class _Packer(_Copier):
    def __init__(self, file: io.BytesIO, lend: Callable[[Any], Address] | None) -> None:
        super().__init__(file)
        self._lend = lend

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind is Remote:
            return ("remote", *object.__getattribute__(value, "_headrace_address"))
        if kind in _PLAIN or id(value) in _classes or not self._lend:
            return super().persistent_id(value)
        has_equality = any("__eq__" in vars(each) for each in kind.__mro__[:-1])
        if (has_equality and not inspect.isroutine(value)) or isinstance(value, enum.Enum):
            try:
                return ("copy", _copy(value))
            except Exception:  # it holds something that must stay
                pass
        return ("remote", *self._lend(value))


def _copy(value: Any) -> bytes:
    file = io.BytesIO()
    _Copier(file).dump(value)
    return file.getvalue()


def _pack(value: Any, lend: Callable[[Any], Address] | None = None) -> bytes:
    file = io.BytesIO()
    _Packer(file, lend).dump(value)
    return file.getvalue()


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, exchange: "Exchange") -> None:
        super().__init__(io.BytesIO(data))
        self._exchange = exchange

    def persistent_load(self, key: Any) -> Any:
        if key[0] == "class":
            return _classes[key[1]]
        if key[0] == "copy":
            return _Unpacker(key[1], self._exchange).load()
        return self._exchange.find(Address(*key[1:]))


class Exchange:
    """One worker's side: what it has lent, and its way to what others have."""

    def __init__(self, ask: Callable[[int, bytes], "Future[bytes]"]) -> None:
        self._ask = ask
        self.lent: dict[int, list[Any]] = {}  # by episode, from its instance on

    def find(self, address: Address) -> Any:
        if address.episode in self.lent:
            return self.lent[address.episode][address.number]
        return Remote(self, address)

    def request(self, address: Address, name: str, args: Any, kwargs: Any) -> "Future[bytes]":
        return self._ask(address.episode, _pack((address.number, name, args, kwargs)))

    def outcome(self, answer: bytes) -> Any:
        succeeded, value = _Unpacker(answer, self).load()
        if not succeeded:
            raise value
        return value

    def perform(self, episode: int, request: bytes) -> Any:
        number, name, args, kwargs = _Unpacker(request, self).load()
        return _SPECIAL[name](self.lent[episode][number], *args, **kwargs)

    def pack_value(self, episode: int, value: Any) -> bytes:
        lent = self.lent[episode]

        def lend(target: Any) -> Address:
            lent.append(target)
            return address_of(target, episode, len(lent) - 1)

        return _pack((True, value), lend)

    def pack_error(self, error: Exception) -> bytes:
        fault = fault_of(error)
        if fault.line:
            error.add_note(f"In the environment's process:\n{fault.traceback}")
        try:
            answer = _copy((False, error))
            _Unpacker(answer, self).load()
        except Exception:
            return _copy((False, RuntimeError(fault.traceback)))
        return answer


class Remote:
    """Passes on whatever is done to it. Its own names are odd so that they hide none."""

    __slots__ = ("_headrace_address", "_headrace_exchange")

    def __init__(self, exchange: Exchange, address: Address) -> None:
        object.__setattr__(self, "_headrace_exchange", exchange)
        object.__setattr__(self, "_headrace_address", address)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What isinstance() believes."""
        return _classes[object.__getattribute__(self, "_headrace_address").class_id]


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(remote: Any, /, *args: Any, **kwargs: Any) -> Any:
        exchange, address = remote._headrace_exchange, remote._headrace_address
        if name == "__exit__":
            args = (*args[:2], None)  # a traceback cannot travel

        async def later() -> Any:
            answer = exchange.request(address, name, args, kwargs)
            return exchange.outcome(await asyncio.wrap_future(answer))

        if name == "__call__" and address.is_async:
            return later()
        return exchange.outcome(exchange.request(address, name, args, kwargs).result())

    return forward


for _name in _SPECIAL:
    setattr(Remote, _name, _forwarder(_name))
