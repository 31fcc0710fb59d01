"""The stored samples, unpacked into a folder in which commands run."""

import contextlib
import functools
import json
import sqlite3
import subprocess
from pathlib import Path

from support.redis_server import RedisServer
from support.runs import Run, json_lines

ARCHIVES = sorted(Path(__file__).parent.glob("samples-*.tar.xz"), key=lambda p: (len(p.name), p))
# They depend on the time, or are wording.
PASSING = ("silent_s", "eval_s", "reason")


def output_of(done):
    def lasting(value):
        if isinstance(value, dict):
            return {key: lasting(item) for key, item in value.items() if key not in PASSING}
        return [lasting(item) for item in value] if isinstance(value, list) else value

    return lasting(json_lines(done.stdout))


class SampleRun(Run):
    def __init__(self, headrace, home, name):
        self.headrace, self.home = headrace, home
        self.config, self.folder = home / f"{name}.yaml", home / name


class Samples:
    def __init__(self, headrace, home):
        self.headrace, self.home = functools.partial(headrace, cwd=home), home

    def run(self, name):
        return SampleRun(self.headrace, self.home, name)

    def unpack(self, archive):
        self.home.mkdir()
        subprocess.run(["tar", "-xJmf", archive, "-C", self.home], check=True)
        self.expected = json.loads((self.home / "expected.json").read_text())
        self.replace(self.expected["home"], str(self.home), "*/config.yaml")
        return self

    def replace(self, old, new, *patterns):
        for path in (path for pattern in patterns for path in self.home.glob(pattern)):
            path.write_text(path.read_text().replace(old, new))

    def sql(self, run, statement, *values):
        with contextlib.closing(sqlite3.connect(self.home / run / "store.db")) as store, store:
            return store.execute(statement, values).fetchall()

    def end_lease(self):
        """This machine's clock may be behind the one by which the killed learner held it."""
        self.sql("agent", "UPDATE lease SET expires = 0")

    @contextlib.contextmanager
    def redis(self):
        with RedisServer(self.home, "--appendonly", "no") as server:
            self.replace(self.expected["redis"], server.url, "fleet.yaml", "fleet/*.[jy]*[nl]")
            (server.run_key,) = server.command("KEYS", "*:run")
            server.command("HSET", server.run_key, "lease_expires", 0)
            yield server
