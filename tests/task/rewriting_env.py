"""Sends the conversations that its row lists, one a turn, each with `rewrite`.

In the row's `turns`, a string is a user's message and a number is the answer of that turn, echoed
without spaces around it. A turn may instead be an object of `items` and further members of a reply.
"""

import json
import sys
import zlib

episodes = {}


def conversation(turn, answers):
    reply = dict(turn) if isinstance(turn, dict) else {"items": turn}
    reply["messages"] = [
        {"role": "user", "content": item}
        if isinstance(item, str)
        else {"role": "assistant", "content": answers[item].strip(" "), "refusal": None}
        for item in reply.pop("items")
    ]
    return reply


for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "close":
        continue
    turns, answers = episodes.setdefault(
        request["id"], ((request.get("task") or {}).get("turns"), [])
    )
    if request["op"] == "step":
        answers.append(request["message"]["content"])
    if request.get("last") or len(answers) == len(turns):
        reply = {"reward": zlib.crc32(json.dumps(answers).encode()) % 1000, "done": True}
    else:
        reply = {"rewrite": True, **conversation(turns[len(answers)], answers)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
