"""An environment for bench/dashboard.py: one turn, a noisy reward, and 2 KB of parting words.

Those are stored with the episode but never tokenised, so records have a usual size at little cost.
One episode in 100,000 earns 2, for a search to find.
"""

import json
import random
import sys

chance = random.Random(1)
PARTING = [{"role": "tool", "content": "And so on. " * 180}]

for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "reset":
        reply: dict[str, object] = {"messages": [{"role": "user", "content": "?"}]}
    elif request["op"] == "step":
        reward = 2 if request["id"] % 100_000 == 50_000 else chance.randrange(2)
        reply = {"reward": reward, "done": True, "messages": PARTING}
    else:
        continue
    print(json.dumps({"id": request["id"], **reply}), flush=True)
