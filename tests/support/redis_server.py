"""A redis-server of the test's own, on a free loopback port."""

import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest


class RedisError(Exception):
    """The server answered with an error."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def read_reply(stream):
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError("the server closed the connection")
    kind, text = line[:1], line[1:-2]
    if kind == b"-":
        raise RedisError(text.decode())
    if kind == b"+":
        return text
    number = int(text)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"$":
        return stream.read(number + 2)[:-2]
    return [read_reply(stream) for _ in range(number)]


def encode_command(words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class RedisServer:
    """Keeps its data in `folder` and syncs every write, unless `extra_args` say otherwise.

    `url` has no password. `command` logs in with that of a "--requirepass" argument.
    """

    def __init__(self, folder, *extra_args):
        self.folder = Path(folder)
        self.extra_args = [str(word) for word in extra_args]
        self.port = None
        self.process = None

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once it has loaded its data. A restart keeps the port."""
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not program:
            pytest.skip("redis-server is not installed")
        self.folder.mkdir(parents=True, exist_ok=True)
        log, port = self.folder / "redis.log", self.port
        # Another program may take the port before the server binds it.
        for _ in range(5):
            self.port = port or free_port()
            arguments = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder]
            arguments += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
            with log.open("wb") as output:
                self.process = subprocess.Popen(
                    [program, *arguments, *self.extra_args],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            deadline = time.monotonic() + 60
            while self.process.poll() is None and time.monotonic() < deadline:
                if b"Ready to accept connections" in log.read_bytes():
                    return
                time.sleep(0.005)
            self.kill()
        raise AssertionError(f"redis-server did not start:\n{log.read_text()}")

    def kill(self):
        """As kill -9."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def command(self, *words):
        """The reply, as bytes, an int, None or a list of these. Raises RedisError."""
        commands = [words]
        if "--requirepass" in self.extra_args:
            commands.insert(
                0, ["AUTH", self.extra_args[self.extra_args.index("--requirepass") + 1]]
            )
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(b"".join(map(encode_command, commands)))
            with connection.makefile("rb") as stream:
                return [read_reply(stream) for _ in commands][-1]
