"""A toy task for whole runs: answer "0" with a capital letter, and then "a" with a small one.

The argument is a JSON object of options, and a row of data may override any of them:

    turns     after which it is done, even if `last` came sooner (2)
    prompt    the first message; `reply` is each later one
    reward    "toy", "noise" (a hash of the answers) or a number
    judge     whether it reports success (true)
    delay     seconds before each reply to a step, which holds up no other episode
    serial    makes the delay hold up every other episode
    fault     "hang", "crash", "garbage", "nan" or "error", at the first step
    parts     named rewards, given with each step
    log       a file to which every request is appended
"""

import json
import math
import os
import string
import sys
import threading
import time
import zlib

DEFAULTS = {"turns": 2, "prompt": "0", "reply": "a", "reward": "toy", "judge": True, "delay": 0}
OPTIONS = DEFAULTS | json.loads(sys.argv[1])
WANTED = string.ascii_uppercase, string.ascii_lowercase
episodes = {}
printing = threading.Lock()


def send(request, reply):
    with printing:
        sys.stdout.write(json.dumps({"id": request["id"], **reply}) + "\n")
        sys.stdout.flush()


def score(episode, message):
    if episode["reward"] == "noise":
        return zlib.crc32(json.dumps(message).encode()) % 1000 / 1000
    if episode["reward"] == "toy":
        return float((message["content"] or " ")[0] in WANTED[len(episode["rewards"]) % 2])
    return episode["reward"]


def step(request, episode):
    fault = episode.get("fault")
    if fault == "crash":
        print("the toy broke on purpose", file=sys.stderr)
        os._exit(3)
    if fault == "garbage":
        with printing:
            os.write(1, b"loading \xff\x1b[2J {\n")
    if fault == "error":
        return {"error": episode.get("error", "the toy refuses")}
    reward = math.nan if fault == "nan" else score(episode, request["message"])
    episode["rewards"].append(reward)
    reply = {
        "reward": reward / episode["turns"],
        "done": len(episode["rewards"]) == episode["turns"],
    }
    if "parts" in episode:
        reply["rewards"] = episode["parts"]
    if not reply["done"]:
        reply["messages"] = [{"role": "tool", "content": episode["reply"]}]
    elif episode["judge"]:
        reply["success"] = min(episode["rewards"]) == 1
    return reply


def main():
    log = open(OPTIONS.get("log", os.devnull), "a", buffering=1)
    for line in sys.stdin:
        log.write(line)
        request = json.loads(line)
        if request["op"] == "reset":
            episode = episodes[request["id"]] = OPTIONS | (request["task"] or {}) | {"rewards": []}
            messages = [{"role": "user", "content": episode["prompt"]}]
            send(request, {"messages": messages, "tools": episode.get("tools")})
        elif request["op"] == "step" and episodes[request["id"]].get("fault") != "hang":
            episode = episodes[request["id"]]
            answer = request, step(request, episode)
            if episode.get("serial"):
                time.sleep(episode["delay"])
                send(*answer)
            elif episode["delay"]:
                timer = threading.Timer(episode["delay"], send, answer)
                timer.daemon = True
                timer.start()
            else:
                send(*answer)
    with printing:
        os._exit(0)


if __name__ == "__main__":
    main()
