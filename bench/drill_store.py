"""The fault drill's own view of a run on Redis, by the keys that docs/fleet/redis.md lists."""

import ctypes
import functools
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

FATES = ("waiting", "trained", "stale", "no_signal", "failed")
# The stages of a group are the fates, and then the one of a group in the learner's hands.
STAGES = (*FATES, "waiting")
# Every write of the drill's own comes with one to this key.
MARK = b"drill:mark"

Word = bytes | str | int

# An entry of a stream cannot change, so a damaged copy takes its place. Returns the group's id.
DAMAGE_RECORD = """
local prefix, how, share = ARGV[1], ARGV[2], tonumber(ARGV[3])
local name = redis.call('ZRANGE', prefix .. 'ready', -1, -1)[1]
if not name then return nil end
local group = redis.call('HGET', prefix .. 'groups', name)
local entry, rest = struct.unpack('s', group, 57)
local record = redis.call('XRANGE', prefix .. 'records', entry, entry)[1][2][4]
redis.call('SET', KEYS[1], 'damage')
redis.call('XDEL', prefix .. 'records', entry)
if how ~= 'removed' then
    entry = redis.call('XADD', prefix .. 'records', '0-*', 'id', name, 'record',
                       spoil(record, how, share))
    local counters = redis.call('HGET', prefix .. 'run', 'counters')
    redis.call('HSET', prefix .. 'run', 'counters',
               string.sub(counters, 1, -9) .. struct.pack('<d', tonumber(string.sub(entry, 3))))
    redis.call('HSET', prefix .. 'groups', name,
               string.sub(group, 1, 56) .. entry .. '\\0' .. string.sub(group, rest))
end
return tonumber(name)
"""
# Returns the name of the published weights, and leaves those alone that it is given.
DAMAGE_WEIGHTS = """
local prefix, how, share = ARGV[1], ARGV[2], tonumber(ARGV[3])
local name = redis.call('HGET', prefix .. 'run', 'weights')
if not name or name == ARGV[4] then return ARGV[4] end
local key = prefix .. 'weights:' .. name
local field = tostring(math.floor(share * redis.call('HLEN', key)))
redis.call('SET', KEYS[1], 'damage')
if how == 'removed' then
    redis.call('HDEL', key, field)
else
    redis.call('HSET', key, field, spoil(redis.call('HGET', key, field), how, share))
end
return name
"""
SPOIL = """
local function spoil(bytes, how, share)
    local kept = string.sub(bytes, 1, math.floor(share * #bytes))
    if how == 'cut short' then return kept end
    return kept .. string.char(bit.bxor(string.byte(bytes, #kept + 1), 1)) ..
        string.sub(bytes, #kept + 2)
end
"""


class Refused(OSError):
    """The server answered with an error."""


@functools.cache
def xxh3_function() -> Any:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    function.restype = ctypes.c_uint64
    return function


def xxh3(data: bytes, seed: int = 0) -> int:
    return int(xxh3_function()(data, len(data), seed))


def encode(command: Sequence[Word]) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in command]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


def decode(stream: IO[bytes]) -> Any:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError("Redis's words end too soon")
    kind, text = line[:1], line[1:-2]
    if kind == b"-":
        raise Refused(text.decode())
    if kind == b"+":
        return text
    number = int(text)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"*":
        return [decode(stream) for _ in range(number)]
    data = stream.read(number + 2)
    if len(data) < number + 2:
        raise ConnectionError("Redis's words end too soon")
    return data[:-2]


class Counters(NamedTuple):
    epoch: int = 0
    shut_epoch: int = 0
    step: int = 0
    state: int = 0
    next_id: int = 0
    produced: int = 0
    published_step: int = 0
    fates: tuple[int, ...] = (0,) * len(FATES)


def unpack_counters(packed: bytes) -> Counters:
    numbers = struct.unpack("<40d", packed)
    epoch, shut_epoch, step, state, next_id, produced = map(int, numbers[1:7])
    fates = tuple(map(int, numbers[18:23]))
    return Counters(epoch, shut_epoch, step, state, next_id, produced, int(numbers[14]), fates)


class Group(NamedTuple):
    fate: str  # of its episodes that did not fail
    step: int
    scored: int
    failed: int
    samples: int
    checksum: int

    @property
    def episodes(self) -> int:
        return self.scored + self.failed


def unpack_group(packed: bytes) -> Group:
    stage, step, scored, failed, samples = map(int, struct.unpack_from("<5d", packed))
    checksum = int.from_bytes(packed[-8:], "little")
    return Group(STAGES[stage], step, scored, failed, samples, checksum)


@dataclass
class Snapshot:
    counters: Counters
    groups: dict[int, Group]
    records: list[tuple[int, int]]  # each entry of the stream: its group, and its bytes' checksum


class Store:
    def __init__(self, address: tuple[str, int], password: str, name: str) -> None:
        self.address, self.password, self.name = address, password, name
        self.link: socket.socket | None = None
        self.prefix = ""

    def close(self) -> None:
        if self.link:
            self.replies.close()
            self.link.close()
        self.link = None

    def ask(self, *commands: Sequence[Word]) -> Any:
        """The reply to the last of them."""
        try:
            if not self.link:
                self.link = socket.create_connection(self.address, timeout=60)
                self.replies: IO[bytes] = self.link.makefile("rb")
                commands = (["AUTH", self.password], *commands)
            self.link.sendall(b"".join(map(encode, commands)))
            return [decode(self.replies) for _ in commands][-1]
        except OSError:
            self.close()
            raise

    def counters(self) -> Counters | None:
        """None while the server is down or loading, or has no run yet."""
        try:
            if not self.prefix and (run := self.ask(["GET", f"headrace:name:{self.name}"])):
                self.prefix = f"headrace:{{{run.decode()}}}:"
            packed = self.ask(["HGET", f"{self.prefix}run", "counters"])
        except OSError:
            return None
        return unpack_counters(packed) if packed else None

    def fates(self, ids: Sequence[int]) -> list[str]:
        names = [f"{group:016}" for group in ids]
        found = self.ask(["HMGET", f"{self.prefix}groups", *names]) if names else []
        return [unpack_group(packed).fate for packed in found if packed]

    def snapshot(self, mark: str) -> Snapshot:
        """Of one moment, which `mark` shows in the server's log of writes."""
        _, counters, groups, entries = self.ask(
            ["MULTI"],
            ["SET", MARK, mark],
            ["HGET", f"{self.prefix}run", "counters"],
            ["HGETALL", f"{self.prefix}groups"],
            ["XRANGE", f"{self.prefix}records", "-", "+"],
            ["EXEC"],
        )
        return Snapshot(
            unpack_counters(counters),
            dict(zip(map(int, groups[::2]), map(unpack_group, groups[1::2]), strict=True)),
            [(int(name), xxh3(record, int(name))) for _, (_, name, _, record) in entries],
        )

    def damage(self, script: str, how: str, share: float, spared: bytes = b"") -> Any:
        return self.ask(["EVAL", SPOIL + script, 1, MARK, self.prefix, how, str(share), spared])
