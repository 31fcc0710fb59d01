"""Drives hr_env through tests/tools/env_driver."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
DRIVER = Path(os.environ["HEADRACE_BUILD"]).resolve() / "tests" / "env_driver"
OBEDIENT = [sys.executable, "-S", str(HERE / "obedient_env.py")]
PATIENCE = 30


def shell(script):
    return ["sh", "-c", script]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            children = map(int, listing.read_text().split())
        except OSError:
            continue
        for child in children:
            found += [child, *descendants(child)]
    return [each for each in found if is_alive(each)]


def without_watchdogs(pids):
    """They linger for a second after a kill."""
    return [p for p in pids if not Path(f"/proc/{p}/cmdline").read_text().startswith("headrace-w")]


def eventually(condition, meanwhile=lambda: time.sleep(0.02)):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()


class Env:
    def __init__(self, command=OBEDIENT, timeout=PATIENCE, folder=HERE, **popen):
        self.stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [DRIVER, folder, str(timeout), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.stderr,
            env={k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"},
            **popen,
        )
        self.opened = json.loads(self.process.stdout.readline())
        self.log = None  # set on exit

    def __enter__(self):
        return self

    def __exit__(self, *_):
        killed = self.process.returncode is not None
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        with self.stderr:
            self.stderr.seek(0)
            self.log = self.stderr.read().decode()
        assert killed or self.process.returncode == 0, self.log

    def call(self, call, **arguments):
        self.process.stdin.write(json.dumps({"call": call, **arguments}).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def reset(self, id, code="", seed=0):
        assert self.call("reset", id=id, seed=seed, task={"code": code}) == {}

    def step(self, id, content="", last=False):
        message = {"role": "assistant", "content": content}
        assert self.call("step", id=id, message=message, last=last) == {}

    def poll(self):
        reply = self.call("poll", wait=PATIENCE)
        assert reply
        return reply

    def idle(self):
        assert self.call("poll", wait=0.02) == {}

    def start(self, id, code=""):
        """Opens an episode of the obedient environment, and gives the process that has it."""
        self.reset(id, code)
        reply = self.poll()
        assert reply["id"] == id and "messages" in reply, reply
        return reply["messages"][0]["content"]

    def ask(self, id, code="", last=False):
        self.step(id, code, last)
        reply = self.poll()
        assert reply["id"] == id, reply
        return reply

    def evaluate(self, id, expression):
        code = f"reply = {{'messages': [{{'role': 'tool', 'content': {expression}}}]}}"
        return self.ask(id, code)["messages"][0]["content"]

    def play(self, count, width, on_reset=lambda id: "", on_step=lambda id: ""):
        """Plays `count` episodes, `width` at once. Gives each one's last reply, and any error."""
        ends = {}
        for id in range(width):
            self.reset(id, on_reset(id))
        while len(ends) < count:
            reply = self.poll()
            if "error" in reply:
                return ends, reply["error"]
            id = reply["id"]
            assert id not in ends
            if "failed" not in reply and not reply["done"]:
                self.step(id, on_step(id))
                continue
            following = len(ends) + width
            ends[id] = reply
            if following < count:
                self.reset(following, on_reset(following))
        return ends, None
