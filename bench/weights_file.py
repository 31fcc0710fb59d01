"""The start of a safetensors file, for the benchmarks that make up their own weights."""

import json
import math
import struct
from collections.abc import Mapping, Sequence


def bf16_header(shapes: Mapping[str, Sequence[int]]) -> bytes:
    """The tensors must follow it in this order."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text
