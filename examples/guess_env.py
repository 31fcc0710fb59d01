"""A whole environment: the model guesses a number and is told "higher" or "lower".

In a config file beside this one:

    env:
      command: [python3, guess_env.py]
      max_turns: 6
"""

import json
import random
import re
import sys
from typing import Any

Json = dict[str, Any]

HIGHEST = 20
secrets: dict[int, int] = {}  # by episode id: one process plays many episodes at once


def user_says(text: str) -> list[Json]:
    return [{"role": "user", "content": text}]


def reset(request: Json) -> Json:
    # The episodes of a group share a seed, and must be given the same problem.
    secrets[request["id"]] = random.Random(request["seed"]).randint(1, HIGHEST)
    return {"messages": user_says(f"Guess my number from 1 to {HIGHEST}. Reply with one number.")}


def step(request: Json) -> Json:
    secret = secrets[request["id"]]
    numbers = re.findall(r"[0-9]{1,9}", request["message"].get("content") or "")
    guess = int(numbers[0]) if len(numbers) == 1 else None
    if guess == secret:
        return {"reward": 1.0, "done": True, "success": True}
    if guess is None or request.get("last"):
        return {"reward": 0.0, "done": True, "success": False}
    hint = "Higher." if secret > guess else "Lower."
    return {"messages": user_says(hint), "reward": 0.0, "done": False}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] == "close":
            secrets.pop(request["id"], None)
            continue
        reply = reset(request) if request["op"] == "reset" else step(request)
        print(json.dumps({"id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
