"""Speaks the environment protocol.

Its first request is {"op":"open"} with the settings. Besides replies it sends notices, which have
no id: {"notice":"ready"}, {"notice":"refused","text"} and {"notice":"log","key","text"}.
"""

import asyncio
import contextlib
import json
import resource
import sys
import time
import traceback
import weakref
from dataclasses import dataclass
from typing import Any, NoReturn

from headrace.host.episodes import Episode, Failed, Json, Stage
from headrace.host.faults import Fault, Refusal
from headrace.host.link import CallFailed, Raised
from headrace.host.outline import Outline
from headrace.host.processes import leave
from headrace.host.runner import Runner
from headrace.host.scoring import Group, Scorer
from headrace.host.settings import Settings, read_settings
from headrace.host.zygote import Gone, Zygote

TICK = 0.05
LONGEST_TICK = 0.25  # a longer one means that the machine stood still, and the workers with it
SLOW_IMPORT = 20.0
LONGEST_IMPORT = 600.0
LONGEST_EXIT = 0.8  # SIGTERM comes after a second
MOST_LOG_KEYS = 256


@dataclass
class _Session:
    task: asyncio.Task[None]
    steps: asyncio.Queue[Json]


class Server:
    def __init__(self, zygote: Zygote, output: asyncio.WriteTransport, greeting: Json) -> None:
        self._zygote, self._output, self._greeting = zygote, output, greeting
        self._runner: Runner | None = None
        self._sessions: dict[int, _Session] = {}
        self._groups: weakref.WeakValueDictionary[int, Group] = weakref.WeakValueDictionary()
        self._owed: dict[int, float] = {}  # when each open request was last heard of
        self._logged: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stage: asyncio.Future[Stage] = asyncio.get_running_loop().create_future()
        self._spawn(self._open())
        self._spawn(self._keep_time())

    def _spawn(self, work: Any) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._check)
        return task

    def _check(self, task: asyncio.Task[Any]) -> None:
        """A fault of our own must not leave requests that are kept alive for ever."""
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            traceback.print_exception(error)
            leave(1)

    def _send(self, message: Json) -> None:
        self._output.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")

    def _reply(self, id: int, members: Json) -> None:
        if self._owed.pop(id, None) is not None:
            self._send({"id": id, **members})

    def _log(self, key: str, text: str) -> None:
        if key not in self._logged and len(self._logged) < MOST_LOG_KEYS:
            self._logged.add(key)
            self._send({"notice": "log", "key": key, "text": text})

    def _refuse(self, what: str, fault: Fault) -> NoReturn:
        if not fault.kind:
            raise Refusal(fault.message)
        if "\n" in fault.traceback:
            self._log(fault.place, f"{what}:\n{fault.traceback}")
        hint = f"; the interpreter is {sys.executable}, and HEADRACE_PYTHON names another"
        raise Refusal(f"{what}: {fault}{hint if fault.kind == 'ModuleNotFoundError' else ''}")

    async def _import(self, settings: Settings) -> Outline:
        slow = "still importing; keep a script's own work under `if __name__ == '__main__':`"
        reminder = asyncio.get_running_loop().call_later(SLOW_IMPORT, self._log, slow, slow)
        limit = max(LONGEST_IMPORT, settings.timeout)
        try:
            loaded, threads = await asyncio.wait_for(self._zygote.load(settings), limit)
        except TimeoutError:
            raise Refusal(f"the import took over {limit:g} s; env.timeout allows more") from None
        except Gone as how:
            raise Refusal(f"the process that imports the code {how}") from None
        finally:
            reminder.cancel()
        if isinstance(loaded, Fault):
            self._refuse("the import failed", loaded)
        if threads:
            self._log(
                "threads",
                f"the import started threads ({', '.join(threads)}), which workers do not "
                "inherit; if your code needs them, start them on first use",
            )
        assert isinstance(loaded, Outline)
        return loaded

    async def _prepare(self) -> Stage:
        settings = read_settings(self._greeting)
        outline = await self._import(settings)
        runner = self._runner = Runner(self._zygote, settings, self._log)
        for key in outline.class_keys:
            try:
                outline.classes[key] = await runner.describe(key)
            except Raised as raised:
                self._refuse("making an instance of the environment failed", raised.fault)
            except CallFailed as failure:
                raise Refusal(f"making an instance of the environment {failure}") from None
        columns = set(settings.columns)
        scorer = Scorer(runner, outline, settings.success, columns)
        return Stage(settings, outline, runner, scorer, columns)

    async def _open(self) -> None:
        try:
            self._stage.set_result(await self._prepare())
            self._send({"notice": "ready"})
        except Refusal as refusal:
            self._send({"notice": "refused", "text": str(refusal)})

    async def _keep_time(self) -> None:
        interval, before = self._greeting["keep_alive"], time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            now = time.monotonic()
            for pool in self._runner.pools if self._runner else ():
                pool.tick(min(now - before, LONGEST_TICK))
            before = now
            for id, since in self._owed.items():
                if now - since > interval:
                    self._owed[id] = now
                    self._send({"id": id, "wait": True})
            if self._stage.done() and (how := self._zygote.ended()):
                print(f"the process that holds the imported code {how}", file=sys.stderr)
                leave(1)

    def handle(self, request: Json) -> None:
        id = request["id"]
        if request["op"] == "reset":
            self._owed[id] = time.monotonic()
            steps = asyncio.Queue[Json]()
            self._sessions[id] = _Session(self._spawn(self._serve_episode(request, steps)), steps)
        elif request["op"] == "step" and id in self._sessions:
            self._owed[id] = time.monotonic()
            self._sessions[id].steps.put_nowait(request)
        elif session := self._sessions.pop(id, None):
            self._owed.pop(id, None)
            # Not before its first step, or it would neither join nor leave its group.
            asyncio.get_running_loop().call_soon(session.task.cancel)

    def _join(self, stage: Stage, request: Json) -> Group:
        group = self._groups.get(request["group"])
        if not group or not group.is_open:
            size = request["group_size"] if stage.scorer.needs_groups else 1
            group = Group(stage.scorer, size, stage.settings.timeout)
            self._groups[request["group"]] = group
        group.join(request["id"])
        return group

    async def _serve_episode(self, request: Json, steps: asyncio.Queue[Json]) -> None:
        id, stage = request["id"], await asyncio.shield(self._stage)
        group, episode = self._join(stage, request), Episode(stage, request)
        try:
            self._reply(id, await episode.reset())
            while True:
                step = await steps.get()
                results = await episode.step(step)
                if not results or step.get("last"):
                    break
                self._reply(id, {"messages": results})
            await group.finish(id, episode.rollout)
            was_cut = step.get("last") and (results or step.get("finish_reason") == "length")
            self._reply(id, stage.scorer.verdict(episode.rollout) | {"done": not was_cut})
        except Failed as failure:
            self._reply(id, {"error": str(failure)})
        except Refusal as refusal:
            self._reply(id, {"error": f"env.python: {refusal}", "fatal": True})
        finally:
            self._sessions.pop(id, None)
            await group.leave(id)
            stage.runner.release(id)

    async def close(self) -> None:
        """Gives instances and modules a moment to clean up."""
        for task in self._tasks:
            task.cancel()
        for pool in self._runner.pools if self._runner else ():
            pool.dismiss()
        deadline = time.monotonic() + LONGEST_EXIT
        self._zygote.dismiss()
        while not self._zygote.ended() and time.monotonic() < deadline:
            await asyncio.sleep(0.002)


async def serve(zygote: Zygote, requests: int, replies: int) -> NoReturn:
    with contextlib.suppress(OSError, ValueError):  # each worker takes a descriptor
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(limit=1 << 31)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), open(requests, "rb"))
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, open(replies, "wb"))
    if greeting := await lines.readline():
        server = Server(zygote, output, json.loads(greeting))
        while (line := await lines.readline()).endswith(b"\n"):
            server.handle(json.loads(line))
        await server.close()
    leave(0)
