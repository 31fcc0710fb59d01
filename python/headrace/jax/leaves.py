"""Evaluates the leaves of Go actors that have `rollout.evaluator=HOST:PORT`.

Each connection brings its own weights, so this knows of no run. It asks for no password.
"""

import argparse
import contextlib
import functools
import json
import socketserver
import struct
import sys
from typing import Any

from headrace._errors import InputError
from headrace.jax.__main__ import check_installed

try:
    check_installed()
except InputError as lack:
    sys.exit(f"error: {lack}")

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from headrace.jax import go_network, tensors
from headrace.jax.slots import Arrays

PROTOCOL = 1
HELLO, WEIGHTS, LEAVES = range(3)
HEADER = struct.Struct("<4I")
MOST_BYTES, LEAST_BATCH = 1 << 30, 16


@functools.partial(jax.jit, static_argnums=(0, 1))
def _evaluate(shape: str, dtype: Any, weights: Arrays, rows: jax.Array) -> jax.Array:
    komi = jax.lax.bitcast_convert_type(rows[:, -1:], jnp.float32)
    with jax.default_matmul_precision("highest" if dtype == jnp.float32 else "default"):
        logits = go_network.forward(json.loads(shape), weights, rows[:, :-1], komi, dtype)
    return jnp.concatenate([logits[head] for head in ("policy", "value", "lead")], 1)


def evaluate(shape: str, dtype: Any, weights: Arrays, body: bytes) -> NDArray[np.float32]:
    """Batches are padded to a power of two, so that few are compiled."""
    rows = np.frombuffer(body, "<i4").reshape(-1, json.loads(shape)["size"] ** 2 + 1)
    padding = max(LEAST_BATCH, 1 << (len(rows) - 1).bit_length()) - len(rows)
    answer = _evaluate(shape, dtype, weights, np.pad(rows, ((0, padding), (0, 0))))
    return np.asarray(answer)[: len(rows)]


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    dtype: Any = jnp.bfloat16

    def converse(self) -> None:
        shape = ""
        held: dict[int, Arrays] = {}
        while head := self.rfile.read(HEADER.size):
            protocol, kind, slot, size = HEADER.unpack(head)
            if protocol != PROTOCOL or slot > 1 or size > MOST_BYTES:
                raise ValueError("this is no actor of this release of Headrace")
            body = self.rfile.read(size)
            if kind == HELLO:
                shape = body.decode()
                self.wfile.write(struct.pack("<I", PROTOCOL))
            elif kind == WEIGHTS:
                held[slot] = jax.device_put(tensors.view(np.frombuffer(body, np.uint8)))
            else:
                self.wfile.write(evaluate(shape, self.dtype, held[slot], body).tobytes())

    def handle(self) -> None:
        try:
            self.converse()
        except (OSError, ValueError, LookupError, TypeError, struct.error) as error:
            print(f"{self.client_address[0]} is dropped: {error!r}", file=sys.stderr)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m headrace.jax.leaves", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="any other lets its network in")
    parser.add_argument("--port", type=int, default=7070, help="0 picks a free one (default: 7070)")
    parser.add_argument("--precision", choices=("bf16", "f32"), default="bf16")
    args = parser.parse_args()
    Connection.dtype = jnp.float32 if args.precision == "f32" else jnp.bfloat16
    try:
        server = Server((args.host, args.port), Connection)
    except (OSError, OverflowError) as error:
        sys.exit(f"error: cannot listen on {args.host}:{args.port}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"{args.host}:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
