"""Slow tools that fail in every way they can, in three kinds of environment. See soak.py.

`soak_tools.py program` is an env.command, and `soak_tools.py agent` an env.agent. `Bench` and
`judge` are for env.python. Each fault is noted in the file $SOAK_FAULTS as it happens.
"""

import json
import os
import random
import signal
import socket
import sys
import threading
import time
from typing import Any

TIMEOUT_S = 2
# The chance of each fault in one call.
CHANCES = {
    "program": {
        "error": 0.02,
        "print": 0.02,
        "flood": 0.005,
        "orphan": 0.003,
        "malformed": 0.002,
        "late": 0.002,
        "hang": 0.002,
        "crash": 0.001,
        "freeze": 0.0005,
    },
    "python": {"error": 0.02, "print": 0.02, "hang": 0.003, "crash": 0.003, "freeze": 0.002},
    "agent": {"error": 0.03, "print": 0.03, "hang up": 0.03, "hang": 0.02, "crash": 0.02},
}
# The host seeds the module's own generator alike for a whole group.
luck = random.SystemRandom()
printing = threading.Lock()


def draw_fault(kind: str) -> str:
    left = luck.random()
    for fault, chance in CHANCES[kind].items():
        if (left := left - chance) < 0:
            with open(os.environ["SOAK_FAULTS"], "a") as faults:
                faults.write(f"{kind}: {fault}\n")
            return fault
    return ""


def draw_delay() -> float:
    return luck.lognormvariate(-2, 0.8)


def say(line: str) -> None:
    with printing:
        print(line, flush=True)


def do_harm(fault: str) -> None:
    """The faults that any process can have."""
    if fault == "print":
        say(f"debug {luck.random()} {{")
        print(f"warning {luck.random()}", file=sys.stderr)
    elif fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif fault == "orphan":
        os.posix_spawnp("sleep", ["sleep", "3600"], os.environ)
    elif fault == "hang":
        time.sleep(3600)


def answer_step(request: dict[str, Any]) -> None:
    fault = draw_fault("program")
    time.sleep(TIMEOUT_S * 1.2 if fault == "late" else draw_delay())
    do_harm(fault)
    result = "x" * (500_000 if fault == "flood" else luck.randrange(1, 12))
    reply: dict[str, Any] = {
        "messages": [{"role": "tool", "content": result}],
        "reward": "high" if fault == "malformed" else luck.random(),
        "rewards": {"part": luck.random()},
        "done": luck.random() < 0.4,
    }
    if fault == "error":
        reply = {"error": f"the tool failed with code {luck.random()}"}
    say(json.dumps({"id": request["id"], **reply}))


def program() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] == "reset":
            prompt = {"role": "user", "content": str(request["seed"])}
            say(json.dumps({"id": request["id"], "messages": [prompt]}))
        elif request["op"] == "step":
            threading.Thread(target=answer_step, args=[request], daemon=True).start()
    os._exit(0)


def call_slowly() -> None:
    fault = draw_fault("python")
    time.sleep(draw_delay())
    do_harm(fault)
    if fault == "error":
        raise RuntimeError(f"the tool failed with code {luck.random()}")


class Bench:
    def reset(self, **row: Any) -> str:
        call_slowly()
        return str(random.random())

    def get_reward(self) -> float:
        call_slowly()
        return luck.random()


def judge(completions: list[Any], **columns: Any) -> list[float]:
    call_slowly()
    return [luck.random() for _ in completions]


def post(url: str, body: object, wait: bool = True) -> None:
    """Without urllib, whose import would be most of an episode's work."""
    address, path = url.removeprefix("http://").split("/", 1)
    host, port = address.split(":")
    text = json.dumps(body)
    with socket.create_connection((host, int(port))) as server:
        server.sendall(
            f"POST /{path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        while wait and server.recv(65536):
            pass


def agent() -> None:
    fault = draw_fault("agent")
    request = {
        "model": "policy",
        "messages": [{"role": "user", "content": os.environ["HEADRACE_SEED"]}],
        "stream": luck.random() < 0.5,
    }
    post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", request, wait=fault != "hang up")
    time.sleep(draw_delay())
    do_harm(fault)
    outcome = {"error": "the agent gave up"} if fault == "error" else {"reward": luck.random()}
    post(os.environ["HEADRACE_REWARD_URL"], outcome)


if __name__ == "__main__":
    {"program": program, "agent": agent}[sys.argv[1]]()
