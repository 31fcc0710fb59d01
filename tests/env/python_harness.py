"""Drives `env.python` through env_driver, with the user's code written as a string."""

import itertools
import json
import os
import sys
import textwrap
from unittest import mock

from env.env_harness import PATIENCE, Env

ROW = {"prompt": [{"role": "user", "content": "Go."}]}
PRELUDE = "import asyncio, os, pathlib, random, signal, sys, threading, time\n"
# Each tool evaluates what the test sends it.
TOOLS = """
    import json, subprocess
    def run(code: str) -> str:
        return eval(code)
    async def wait(code: str) -> str:
        value = eval(code)
        return await value if asyncio.iscoroutine(value) else value
    def reward(completions):
        time.sleep(1000 * (completions[0][-1]["content"] == "hang"))
        pathlib.Path("completions.json").write_text(json.dumps(completions))
        return [1] * len(completions)
    def meet(count):
        pathlib.Path(f"{os.getpid()}.here").touch()
        while len(list(pathlib.Path().glob("*.here"))) < count:
            time.sleep(0.005)
        return os.getpid()
    async def gate():
        with open("arrived", "a") as file:
            file.write(".")
        while not os.path.exists("open"):
            await asyncio.sleep(0.2)
        return os.getpid()
    class Box:
        def reset(self, **row):
            self.kept = 0
        def act(self, code: str):
            return eval(code)
    class AsyncBox(Box):
        async def act(self, code: str):
            return await wait(code)
"""
SECTION = {"rewards": "reward", "tools": ["run", "wait"]}


def calling(name, **arguments):
    call = {"id": "call_0", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


class PythonEnv(Env):
    """`code` becomes task.py. A bare name in `python` is short for task.py:name."""

    def __init__(self, folder, code, python, timeout=PATIENCE, interpreter=sys.executable, **env):
        (folder / "task.py").write_text(PRELUDE + textwrap.dedent(code))
        section = {"python": self._expand(python), **env}
        with mock.patch.dict(os.environ, HEADRACE_PYTHON=str(interpreter)):
            super().__init__(["--env", json.dumps(section)], timeout, folder)
        self._ids = itertools.count()

    @classmethod
    def _expand(cls, value):
        if isinstance(value, str):
            return value if ":" in value else f"task.py:{value}"
        if isinstance(value, list):
            return [cls._expand(each) for each in value]
        if isinstance(value, dict):
            named = ("rewards", "tools", "environment", "function")
            return {key: cls._expand(each) if key in named else each for key, each in value.items()}
        return value

    def gather(self, ids):
        replies = {}
        for _ in ids:
            reply = self.poll()
            assert "id" in reply, reply
            replies[reply["id"]] = reply
        return [replies[id] for id in ids]

    def begin(self, count=1, row=ROW, seed=0, size=None):
        """Resets a group, and gives its ids. The replies are in `prompts`."""
        assert self.opened == {}
        ids = [next(self._ids) for _ in range(count)]
        for id in ids:
            group = {"group": ids[0], "group_size": size or count}
            assert self.call("reset", id=id, seed=seed, task=row, **group) == {}
        self.prompts = self.gather(ids)
        return ids

    def say(self, id, message, last=False):
        if isinstance(message, str):
            message = {"role": "assistant", "content": message}
        assert self.call("step", id=id, message=message, last=last) == {}

    def use(self, id, name, /, **arguments):
        """Calls a tool, and gives its result."""
        self.say(id, calling(name, **arguments))
        (reply,) = self.gather([id])
        assert not reply.get("done", True), reply
        return reply["messages"][0]["content"]

    def finish(self, ids, answers=None):
        for id, answer in zip(ids, answers or ["done"] * len(ids), strict=True):
            self.say(id, answer)
        return self.gather(ids)

    def score(self, *answers, **options):
        return self.finish(self.begin(len(answers), **options), answers)
