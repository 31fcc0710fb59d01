"""A model hub on loopback, with a second server that stands for its file storage."""

import hashlib
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import quote, unquote

REPO = "org/tiny"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
VARIABLES = """HF_HOME HF_HUB_CACHE HUGGINGFACE_HUB_CACHE XDG_CACHE_HOME HF_TOKEN HF_TOKEN_PATH
    HUGGING_FACE_HUB_TOKEN HF_HUB_OFFLINE TRANSFORMERS_OFFLINE HF_HUB_ETAG_TIMEOUT
    HF_HUB_DOWNLOAD_TIMEOUT""".split()


def etag(name, data):
    if name.endswith(".safetensors"):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 20

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            pass  # the client may give up on a reply

    def reply(self, status, headers=(), body=b"", keep=None):
        """Sends a reply, and hangs up after `keep` bytes of its body if that is given."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:keep])
        self.close_connection = keep is not None

    def send_file(self, data, headers=(), keep=None):
        if "Range" not in self.headers:
            return self.reply(200, headers, data, keep)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        self.reply(206, {**dict(headers), **span}, data[start:], keep)

    def do_GET(self):
        self.server.answer(self)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class MockHub:
    """Serves REPO. `bare` makes it a mirror: no redirects, and no details on errors or on GET.

    `faults[method, name]` is a list of functions of (handler, data), each of which answers one
    request in the hub's place.
    """

    def __init__(self, tls=None):
        self.commits, self.refs, self.faults, self.requests = {}, {}, {}, []
        self.bare = False
        self.gate = None  # the token that opens the model
        self.front, self.storage = Server(self.answer, tls), Server(self.answer_storage)
        self.storage.url = self.storage.url.replace("127.0.0.1", "localhost")  # another host
        self.files = {
            "config.json": b'{"model_type": "llama"}',
            "tokenizer.json": b'{"model": {}}',
            "tokenizer_config.json": b"{}",
            "chat_template.jinja": b"{{ messages }}",
            WEIGHTS: random.Random(1).randbytes(1_200_000),
            "pytorch_model.bin": b"never wanted",
        }
        self.commit = self.publish(self.files)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.front.stop()
        self.storage.stop()

    def environment(self, home):
        """Changes to the environment that leave this hub and `home` as the only settings."""
        return dict.fromkeys(VARIABLES) | {
            "HOME": home,
            "HF_ENDPOINT": self.front.url,
            "no_proxy": "*",
        }

    def publish(self, files, ref="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit

    def shard(self, *names):
        del self.files[WEIGHTS]
        weight_map = {f"tensor{i}": name for i, name in enumerate(names * 2)}
        self.files[INDEX] = json.dumps({"weight_map": weight_map}).encode()
        self.files.update({name: name.encode() * 9 for name in names if isinstance(name, str)})

    def asked(self, method, name=None):
        return [r for r in self.requests if r.method == method and name in (None, r.name)]

    def downloads(self, name=None):
        """The GET requests that were answered with more than a redirect to storage."""
        gets = self.asked("GET", name)
        return [r for r in gets if r.storage or self.bare or not r.name.endswith(".safetensors")]

    def note(self, http, name, revision=None):
        self.requests.append(
            SimpleNamespace(
                method=http.command,
                name=name,
                revision=revision,
                storage=http.server is self.storage,
                token=http.headers["Authorization"],
                range=http.headers["Range"],
            )
        )

    def faulted(self, http, name, data):
        queue = self.faults.get((http.command, name))
        if queue:
            queue.pop(0)(http, data)
            return True
        return False

    def refuse(self, http, status, code, commit=None):
        http.reply(status, {} if self.bare else {"X-Error-Code": code, "X-Repo-Commit": commit})

    def answer(self, http):
        path = http.path.removeprefix("/moved")
        repo, _, rest = path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        large = name.endswith(".safetensors")
        if not (self.bare or large or path != http.path):
            return http.reply(307, {"Location": "/moved" + path}, b"see there")
        self.note(http, name, revision)
        commit = self.refs.get(revision, revision)
        data = self.commits.get(commit, {}).get(name)
        if (self.bare or not large or http.command == "HEAD") and self.faulted(http, name, data):
            return
        if repo != REPO:
            return self.refuse(http, 404 if self.bare else 401, "RepoNotFound")
        if self.gate and http.headers["Authorization"] != f"Bearer {self.gate}":
            return self.refuse(http, 403 if http.headers["Authorization"] else 401, "GatedRepo")
        if commit not in self.commits:
            return self.refuse(http, 404, "RevisionNotFound")
        if data is None:
            return self.refuse(http, 404, "EntryNotFound", commit)
        tag = f'"{etag(name, data)}"'
        if large and not self.bare:
            link = {"X-Linked-Etag": tag, "X-Linked-Size": len(data), "X-Repo-Commit": commit}
            target = f"{self.storage.url}/{commit}/{quote(name)}"
            return http.reply(302, {**link, "ETag": '"pointer"', "Location": target}, b"see there")
        plain = self.bare and http.command == "GET"
        http.send_file(data, {} if plain else {"ETag": "W/" + tag, "X-Repo-Commit": commit})

    def answer_storage(self, http):
        commit, _, name = map(unquote, http.path[1:].partition("/"))
        self.note(http, name)
        data = self.commits[commit][name]
        if not self.faulted(http, name, data):
            http.send_file(data, {"ETag": '"storage"'})


def status(code, headers=()):
    return lambda http, data: http.reply(code, headers, b"an error page")


def cut(keep):
    return lambda http, data: http.send_file(data, keep=keep)


def hang_up(http, data):
    http.close_connection = True


def stall(http, data):
    """Says nothing until the client hangs up."""
    http.rfile.read(1)
    http.close_connection = True
