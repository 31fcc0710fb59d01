"""An environment that runs the Python in each task's "code" or each message's "content".

That code may set `reply`, to None for no answer. By default a reset answers with this process's
id, and a step is done with a reward of 1.
"""

import json
import os
import sys

scope = {"os": os, "sys": sys, "json": json, "seen": []}
for line in sys.stdin:
    request = json.loads(line)
    scope["seen"].append(request)
    if request["op"] == "close":
        continue
    if request["op"] == "reset":
        code = (request["task"] or {}).get("code", "")
        reply = {"messages": [{"role": "user", "content": os.getpid()}]}
    else:
        code = request["message"]["content"]
        reply = {"reward": 1, "done": True}
    scope.update(request=request, line=line, id=request["id"], reply=reply)
    exec(code, scope)  # noqa: S102
    if scope["reply"] is not None:
        # No flush: PYTHONUNBUFFERED must stand in for it.
        print(json.dumps({"id": request["id"], **scope["reply"]}))
