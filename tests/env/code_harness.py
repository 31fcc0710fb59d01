"""Plays the `code` environment through tests/tools/env_driver."""

import functools
import itertools
import json
import subprocess

import pytest
from env.env_harness import Env


@functools.cache
def why_unavailable(user=None):
    """Asks bubblewrap itself, so that a fault of ours cannot pass for the machine's."""
    words = "bwrap --unshare-all --unshare-user --ro-bind / / --size 4096 --tmpfs /tmp true"
    try:
        done = subprocess.run(words.split(), capture_output=True, text=True, user=user, cwd="/")
    except OSError as error:
        return str(error)
    return done.stderr if done.returncode else None


def need_sandbox(user=None):
    if why_unavailable(user):
        pytest.skip(f"this machine cannot make the sandbox: {why_unavailable(user)}")


class Code(Env):
    def __init__(self, options=None, **settings):
        section = {"name": "code", "options": options or {}}
        super().__init__(["--env", json.dumps(section)], **settings)
        self.ids = itertools.count()

    def begin(self, row):
        """Gives the episode's id and the reply to its reset."""
        id = next(self.ids)
        assert self.call("reset", id=id, seed=0, task=row) == {}
        return id, self.poll()

    def attempt(self, row, reply, last=False):
        id, opening = self.begin(row)
        assert "messages" in opening, opening
        answer = self.ask(id, reply, last)
        self.call("close", id=id)
        return answer

    def share(self, row, reply):
        answer = self.attempt(row, reply, last=True)
        assert "failed" not in answer, answer
        assert answer["success"] == (answer["rewards"]["tests_passed"] == 1)
        return answer["rewards"]["tests_passed"]

    def feedback(self, row, reply):
        answer = self.attempt(row, reply)
        assert answer.get("done") is False and answer["reward"] == 0, answer
        return answer["messages"][0]["content"]

    def check(self, program, *tests):
        """The program must pass the tests."""
        answer = self.attempt({"prompt": "Go.", "tests": list(tests)}, program)
        assert answer.get("success"), answer
