"""Two ways to look into a .tiles file."""

import json
import struct


def inspect(headrace, model, *args):
    return json.loads(headrace("inspect", model, "--json", *args).stdout)


def table(path):
    """Each tensor's type, offset in the file and size, read as docs/tiles.md says."""
    data = path.read_bytes()
    weights, _, size = struct.unpack_from("<3Q", data, 24)
    entries = struct.iter_unpack("<120s8s2i2Q", data[4096 + weights :][:size])
    return {
        name.rstrip(b"\0").decode(): (type_.rstrip(b"\0").decode(), 4096 + offset, length)
        for name, type_, _, _, offset, length in entries
    }
