"""`headrace serve` on a free loopback port, for as long as a test needs it."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from urllib.parse import urlsplit

import openai

PATIENCE = 60  # seconds before a test gives up


def user(text):
    return [{"role": "user", "content": text}]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, process, log, announced):
        self.process, self.log_file, self.announced = process, log, announced
        self.url = url = announced["url"]
        self.address = urlsplit(url).hostname, urlsplit(url).port
        # No proxy from the environment, so that nothing leaves loopback.
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.client = openai.OpenAI(
            base_url=url, api_key="none", max_retries=0, timeout=PATIENCE, http_client=direct
        )

    def chat(self, messages, **options):
        messages = user(messages) if isinstance(messages, str) else messages
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def complete(self, prompt, **options):
        return self.client.completions.create(model="any", prompt=prompt, **options)

    def send(self, body, path="/v1/completions", method="POST", headers=None):
        """Returns the connection, with its reply unread."""
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, headers or {})
        return connection

    def ask(self, *args, **options):
        """The status and the parsed body."""
        with contextlib.closing(self.send(*args, **options)) as connection:
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    def connect(self):
        return socket.create_connection(self.address, timeout=PATIENCE)

    def log(self):
        return os.pread(self.log_file.fileno(), 1 << 20, 0).decode()

    def stop(self):
        """Returns the totals that it logs last."""
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0, self.log()
        last = self.log().splitlines()[-1]
        return {name: int(count) for count, name in re.findall(r"(\d+) (?:tokens )?(\w+)", last)}


@contextlib.contextmanager
def serve(build, model, *words, key_variable=""):
    """Ends the server with Ctrl-C, which must succeed."""
    command = [str(word) for word in (build / "headrace", "serve", model, "--port", 0, *words)]
    env = {**os.environ, "HEADRACE_API_KEY": key_variable}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=env, text=True
        ) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            announced = json.loads(url) if "--json" in words else {"url": url}
            url = announced["url"]
            assert url.startswith("http://127.0.0.1:"), os.pread(log.fileno(), 1 << 20, 0)
            server = Server(process, log, announced)
            with server.client:
                yield server
            server.stop()
        finally:
            process.kill()
