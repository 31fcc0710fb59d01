"""An OpenEnv server in the standard library, and a driver of `env.openenv` against any server.

A test says what the server does by replacing `reset` and `step`. Each gets a request's data and
returns a whole reply: an object, raw bytes of frames, or None to hang up.
"""

import base64
import contextlib
import hashlib
import json
import socket
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "env"))
from env_harness import PATIENCE, Env

CONTINUATION, TEXT, CLOSE, PING, PONG = 0, 1, 8, 9, 10


def observation(reward=None, done=False, **members):
    data = {"observation": members | {"metadata": members.get("metadata", {})}}
    return {"type": "observation", "data": data | {"reward": reward, "done": done}}


def error(code, message, **more):
    return {"type": "error", "data": {"message": message, "code": code, **more}}


def frame(payload, opcode=TEXT, last=True):
    size = len(payload)
    if size < 126:
        length = bytes([size])
    else:
        length = struct.pack(">BH", 126, size) if size < 1 << 16 else struct.pack(">BQ", 127, size)
    return bytes([last << 7 | opcode]) + length + payload


def action_schema(required=(), **members):
    return {"properties": {"metadata": {"type": "object"}, **members}, "required": list(required)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 2 * PATIENCE

    def log_message(self, *_):
        pass

    def do_GET(self):
        mock, route = self.server, self.path.partition("?")[0]
        mock.visits.append((self.path, self.headers["Authorization"]))
        self.close_connection = True
        if mock.status or route not in ("/ws", "/schema" if mock.schema else "/ws"):
            self.send_error(mock.status or 404)
        elif route == "/schema":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            self.wfile.write(json.dumps({"action": mock.schema}).encode())
        else:
            with contextlib.suppress(OSError, struct.error):
                self.serve_session(mock)

    def serve_session(self, mock):
        salted = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(salted.encode()).digest())
        head = b"HTTP/1.1 101 OK\r\nupgrade: websocket\r\nsec-websocket-accept: %s\r\n\r\n" % proof
        with mock.lock:
            admitted = len(mock.sessions) < mock.capacity
            if admitted:
                self.wfile.write(head)
                mock.sessions.add(self)
                mock.peak = max(mock.peak, len(mock.sessions))
            mock.refusals += not admitted
        if not admitted:
            figures = {"max_sessions": mock.capacity} if mock.states_capacity else {}
            refusal = json.dumps(error("CAPACITY_REACHED", "Server at capacity", **figures))
            self.wfile.write(head + frame(refusal.encode()) + frame(b"\x03\xe8", CLOSE))
            return
        try:
            self.converse(mock)
        finally:
            with mock.lock:
                mock.sessions.remove(self)
        self.wfile.write(frame(b"\x03\xe8", CLOSE))

    def converse(self, mock):
        while True:
            opcode, payload = self.read_frame()
            if opcode == PONG:
                mock.pongs.append(payload)
                continue
            request = json.loads(payload) if opcode == TEXT else {"type": "close"}
            if request["type"] == "close":
                return
            mock.requests.append(request["data"])
            reply = getattr(mock, request["type"])(request["data"])
            if reply is None:
                return
            self.wfile.write(reply if type(reply) is bytes else frame(json.dumps(reply).encode()))

    def read_frame(self):
        first, size = struct.unpack("BB", self.rfile.read(2))
        assert first & size & 0x80
        size &= 0x7F
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
        mask = self.rfile.read(4) * (size // 4 + 1)
        masked = int.from_bytes(self.rfile.read(size), "big")
        return first & 0xF, (masked ^ int.from_bytes(mask[:size], "big")).to_bytes(size, "big")


class Mock(ThreadingHTTPServer):
    """Its port is taken at once, but refuses connections until `start`."""

    request_queue_size = 128

    def __init__(self, capacity=1, tls=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.host = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.url = f"http://{self.host}"
        self.capacity, self.states_capacity, self.status, self.tls = capacity, True, None, tls
        self.schema = action_schema(["message"], message={"type": "string"})
        self.lock, self.sessions, self.started = threading.Lock(), set(), False
        self.requests, self.visits, self.pongs, self.refusals, self.peak = [], [], [], 0, 0
        self.over = threading.Event()

    def reset(self, data):
        return observation(text=f"seed {data['seed']}")

    def step(self, data):
        return observation(1, True, text="over")

    def hang(self, _):
        self.over.wait(2 * PATIENCE)

    def start(self):
        self.server_activate()
        if self.tls:
            self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        self.started = True
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def drop_sessions(self):
        with self.lock:
            for session in self.sessions:
                session.connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.over.set()
        if self.started:
            self.shutdown()
        self.server_close()


class Client(Env):
    def __init__(self, url, timeout=PATIENCE, max_output=4096, **options):
        section = {"openenv": url, "max_output": max_output, "options": options}
        super().__init__(["--env", json.dumps(section)], timeout)

    def reset(self, id, code="", seed=None, task=None):
        row = {"task": task} if task else {}
        assert self.call("reset", id=id, seed=id if seed is None else seed, **row) == {}

    def open(self, id=0, **start):
        self.reset(id, **start)
        return self.poll()

    def call_tools(self, id, *calls):
        listed = [
            {"id": f"call_{n}", "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(calls)
        ]
        message = {"role": "assistant", "content": "", "tool_calls": listed}
        assert self.call("step", id=id, message=message) == {}
        return self.poll()


def contents(reply):
    return [message["content"] for message in reply["messages"]]
