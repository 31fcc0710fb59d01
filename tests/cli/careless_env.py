"""A sound environment of two turns and a tool, but for the mistake that its argument names."""

import itertools
import json
import sys
import zlib

MISTAKE = sys.argv[1]
counter = itertools.count()
episodes = {}


def say(role, content):
    return {"role": role, "content": content}


def tools():
    parameters = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    function = {"name": "lookup", "parameters": parameters}
    if MISTAKE == "schema":
        function = json.loads(sys.argv[2])
    return [{"type": "function", "function": function}] * (1 + (MISTAKE == "twins"))


def reset(request):
    task = request["task"] or {}
    if task.get("broken") or MISTAKE == f"fails in {request['split']}":
        return {"error": "no such \x1b[2Jtask"}
    episodes[request["id"]] = {"turns": [], "seed": request["seed"]}
    text = {
        "unseeded": f"{request['split']} {next(counter)}",
        "one task": "Task",
        "hidden state": "Task",
        "no split": f"Task {request['seed']}",
        "ignores rows": "Task",
        "long": f"{request['split']} {request['seed']} " + "x" * 200,
        "names tool": f"Use lookup for {request['split']} {request['seed']}",
        "escapes": f"\x1b[2J\r\x9b\n== {request['split']} {request['seed']}",
    }.get(MISTAKE, f"{request['split']} {task.get('q', request['seed'])}")
    messages = [say("user", task["q"] if MISTAKE == "bare rows" else text)]
    messages += [say("assistant", "42")] * (MISTAKE == "gives answer")
    return {"messages": messages, "tools": None if MISTAKE == "ignores rows" else tools()}


def go_on(request, episode):
    return {
        "echoes": [request["message"], say("tool", "ok")],
        "silent": [],
        "live tool": [say("tool", str(next(counter)))],
        "hidden state": [say("tool", str(episode["seed"]))],
        "no text": [{"role": "tool", "text": "ok"}],
        "odd role": [say("human", "ok")],
        "tool errors": [say("tool", "Error: no")],
        "verbose": [say("tool", "x" * 100)],
    }.get(MISTAKE, [say("tool", "ok")])


def step(request):
    episode = episodes[request["id"]]
    episode["turns"].append(request["message"])
    reward = zlib.crc32(json.dumps(episode["turns"]).encode()) % 100 / 100
    if MISTAKE in ("endless", "endless but paid"):
        return {"messages": go_on(request, episode), "reward": reward * (MISTAKE != "endless")}
    if len(episode["turns"]) < 2 and MISTAKE == "rewrites":
        return {"messages": [say("user", "Begin again")], "rewrite": True}
    if len(episode["turns"]) < 2 and MISTAKE != "ignores rows":
        return {"messages": go_on(request, episode)}
    success = {"no success": None, "backwards": reward < 0.5}.get(MISTAKE, reward >= 0.5)
    reward = {"noisy": reward + next(counter), "flat": episode["seed"]}.get(MISTAKE, reward)
    success = True if MISTAKE in ("noisy", "flat") else success
    return {"reward": reward, "rewards": {"style": 0.25}, "done": True, "success": success}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] != "close":
            reply = reset(request) if request["op"] == "reset" else step(request)
            reply |= {"max_tokens": 1} if MISTAKE == "curt" else {}
            print(json.dumps({"id": request["id"], **reply}), flush=True)
