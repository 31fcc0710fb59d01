"""Drives env.mcp through tests/tools/env_driver."""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from env.env_harness import OBEDIENT, PATIENCE, Env
from env.mcp.mcp_mock import Mock

HERE = Path(__file__).resolve().parent
MOCK = [sys.executable, "-S", str(HERE / "mcp_mock.py")]
PID = "result = text(str(os.getpid()))"
SEEN = "result = text(json.dumps(mock.seen))"
ROW = {"prompt": "Two and two?", "answer": 4}


def turn(*calls, content=""):
    """Each call is a name and its arguments."""
    made = [
        {"id": f"call_{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, **({"tool_calls": made} if made else {})}


def contents(reply):
    assert "messages" in reply, reply
    return [message["content"] for message in reply["messages"]]


class Mcp(Env):
    """The servers around the check environment, or around the obedient one."""

    def __init__(self, servers, timeout=PATIENCE, obedient=False, **section):
        inner = {"command": OBEDIENT} if obedient else {"name": "check"}
        config = json.dumps({**inner, "mcp": servers, **section})
        super().__init__(["--env", config], timeout, HERE)

    def begin(self, id, **task):
        assert self.opened == {}
        assert self.call("reset", id=id, seed=0, task=task or ROW) == {}
        return self.poll()

    def send(self, id, *calls, content="", last=False):
        assert self.call("step", id=id, message=turn(*calls, content=content), last=last) == {}

    def say(self, id, *calls, **options):
        self.send(id, *calls, **options)
        return self.poll()

    def use(self, id, name, **arguments):
        [content] = contents(self.say(id, (name, arguments)))
        return content

    def crowd(self, count, call):
        """Has `count` episodes make `call(id)` at once. Gives each one's reply."""
        for id in range(count):
            self.begin(id)
        for id in range(count):
            self.send(id, call(id))
        return {reply["id"]: reply for reply in (self.poll() for _ in range(count))}


def refusal(servers, status=2, **options):
    with Mcp(servers, **options) as env:
        assert env.opened.get("status") == status, env.opened
    return env.opened["error"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, events):
        self.respond(200, events.encode(), Content_Type="text/event-stream; charset=utf-8")

    def serve(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        server.requests.append((self.command, message.get("method"), self.headers))
        if server.intercept(self, message):
            return
        if message.get("method") == "initialize":
            server.session += 1
            self.respond(200, server.mock.answer(message), Mcp_Session_Id=f"s{server.session}")
        elif self.headers["Mcp-Session-Id"] != f"s{server.session}":
            self.respond(404)
        elif self.command != "POST":
            self.respond(405 if self.command == "GET" else 200)
        elif reply := server.mock.answer(message, http=self):
            self.respond(200, reply, Content_Type="application/json")
        elif not (message.get("method") and "id" in message):
            self.respond(202)

    do_POST = do_GET = do_DELETE = serve


class Web(ThreadingHTTPServer):
    """The mock over HTTP. `intercept(handler, message)` is true if it has dealt with a request."""

    request_queue_size = 512

    def __init__(self, intercept=lambda http, message: False, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        self.mock, self.intercept = Mock(), intercept
        self.session, self.requests, self.connections = 0, [], []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def verify_request(self, request, address):
        self.connections.append(request)
        return True

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            try:
                connection.shutdown(socket.SHUT_RDWR)
            except OSError:
                continue
