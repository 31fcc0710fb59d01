"""An environment that costs nothing, for timing: its reward all but always differs in a group.

A task has a `prompt`, and may have a `reply` to the first turn.
"""

import json
import sys
from typing import Any


def reward(text: str) -> float:
    return text.count("e") + len(text) / 1000


def main() -> None:
    replies: dict[int, str] = {}
    for line in sys.stdin:
        request = json.loads(line)
        number, answer = request["id"], dict[str, Any]()
        if request["op"] == "close":
            continue
        if request["op"] == "reset":
            text = request["task"]["prompt"]
            replies[number] = request["task"].get("reply", "")
        else:
            text = replies.pop(number, "")
            answer = {"reward": reward(request["message"]["content"]), "done": not text}
        answer["messages"] = [{"role": "user", "content": text}] if text else []
        print(json.dumps({"id": number, **answer}), flush=True)


if __name__ == "__main__":
    main()
