"""A small MCP server that misbehaves on request: over stdio as a script, over HTTP in a thread.

Its tool `run` executes the Python in the argument `code`, which may set `result`, or `reply` to
the members of the whole answer or to None for no answer.
"""

import json
import os
import sys
import time

TOOLS = [
    {"name": "run", "description": "Runs code.", "inputSchema": {"type": "object"}},
    {"name": "echo", "inputSchema": {"type": "object", "properties": {"text": {}}}},
    {"name": "third"},
]


def text(value):
    return {"content": [{"type": "text", "text": value}]}


class Mock:
    def __init__(self, version="2025-06-18", tools=TOOLS):
        self.version, self.tools = version, tools
        self.seen = []

    def calls(self):
        return [message for message in self.seen if message.get("method") == "tools/call"]

    def answer(self, message, **scope):
        """The reply, or None."""
        self.seen.append(message)
        method, params = message.get("method"), message.get("params", {})
        if "id" not in message or not method:
            return None
        result = {}
        scope.update(os=os, sys=sys, json=json, time=time, text=text, mock=self, id=message["id"])
        if method == "initialize":
            result = {"protocolVersion": self.version, "capabilities": {"tools": {}}}
        elif method == "tools/list":
            page = int(params.get("cursor", 0))
            result = {"tools": self.tools[page : page + 2]}
            if page + 2 < len(self.tools):
                result["nextCursor"] = str(page + 2)
        elif method == "tools/call" and params["name"] == "run":
            exec(params["arguments"]["code"], scope)  # noqa: S102
            result = scope.get("result", text("ran"))
        elif method == "tools/call":
            result = text(params["arguments"].get("text", ""))
        reply = scope.get("reply", {"result": result})
        return reply and {"jsonrpc": "2.0", "id": message["id"], **reply}


if __name__ == "__main__":
    mock = Mock(**json.loads(os.environ.get("MOCK", "{}")))
    for line in sys.stdin:
        if reply := mock.answer(json.loads(line)):
            print(json.dumps(reply))
