"""TrainingExample records and small SGF games, made without Headrace."""

import io
import random
import struct


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(planes, policy, result):
    message = b""
    for tag, values in ((b"\x0a", planes), (b"\x12", policy)):
        message += tag + varint(4 * len(values)) + struct.pack(f"<{len(values)}f", *values)
    if result:
        message += b"\x1d" + struct.pack("<f", result)
    return varint(len(message)) + message


def decode(data):
    """The (planes, policy, result) of records as `encode` writes them."""
    stream = io.BytesIO(data)

    def number():
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while stream.tell() < len(data):
        end, fields = number() + stream.tell(), {0x1D: (0.0,)}
        while stream.tell() < end:
            tag = number()
            size = 4 if tag == 0x1D else number()
            fields[tag] = struct.unpack(f"<{size // 4}f", stream.read(size))
        yield fields[0x0A], fields[0x12], fields[0x1D][0]


def examples_of(size, moves, winner):
    """The (planes, policy, result) of a game that Black starts, and that has no capture."""
    points = size * size
    for turn, move in enumerate(moves):
        planes = []
        for age in range(8):
            before = moves[: max(turn - age, 0)]
            for side in (turn % 2, 1 - turn % 2):
                planes += [float(point in before[side::2]) for point in range(points)]
        planes += [float(turn % 2 == 0)] * points
        policy = [float(other == move) for other in range(points + 1)]
        yield planes, policy, 0.0 if winner == "0" else 1.0 if winner == "BW"[turn % 2] else -1.0


def sgf_of(size, moves, result):
    def name(move):
        return "" if move == size * size else chr(97 + move % size) + chr(96 + size - move // size)

    nodes = "".join(f";{'BW'[turn % 2]}[{name(move)}]" for turn, move in enumerate(moves))
    return f"(;GM[1]SZ[{size}]KM[0.5]RE[{result}]{nodes})\n"


def quiet_game(size, seed, length):
    """Moves on points that do not touch."""
    points = [point for point in range(size * size) if (point % size + point // size) % 2 == 0]
    return random.Random(seed).sample(points, length)
