"""Asks for a sentence with twelve given words, and rewards the share of them that it has.

usage: keywords_env.py MEDIAN_SECONDS SIGMA

The checker stands for a slow tool: in training, each verdict comes after a simulated log-normal
delay. Held-out tasks use words that training never sees.
"""

import json
import random
import re
import sys
import threading
from typing import Any

WORDS = """river garden window doctor market winter letter bridge horse kitchen teacher island
candle forest ticket mirror engine basket castle pencil ocean blanket farmer ladder orange tunnel
button camera desert finger guitar hammer jacket lemon monkey needle onion pillow rabbit shadow
table uncle village wallet apple bottle cloud dinner eagle flower glass honey iron judge king lamp
moon nurse office paper queen road snow train valley wheel bread chair door egg fire gold hill ice
key lake milk night owl park rain salt tree voice wind boat coin drum fish gate hat ink leaf map
nest piano rope ship tower wolf""".split()
ASKED = 12

output_lock = threading.Lock()


def send(reply: dict[str, Any]) -> None:
    with output_lock:
        print(json.dumps(reply), flush=True)


def main() -> None:
    median, sigma = map(float, sys.argv[1:])
    splits = {"eval": WORDS[::4], "train": [word for i, word in enumerate(WORDS) if i % 4]}
    episodes = {}
    for line in sys.stdin:
        request = json.loads(line)
        number = request["id"]
        if request["op"] == "reset":
            words = random.Random(request["seed"]).sample(splits[request["split"]], ASKED)
            delay = random.Random(f"{request['seed']} {number}").lognormvariate(0, sigma)
            episodes[number] = words, median * delay * (request["split"] == "train")
            prompt = f"Write one sentence that uses these words: {', '.join(words)}."
            send({"id": number, "messages": [{"role": "user", "content": prompt}]})
        elif request["op"] == "step":
            words, delay = episodes.pop(number)
            used = set(words) & set(re.findall("[a-z]+", request["message"]["content"].lower()))
            reply = {"id": number, "messages": [], "reward": len(used) / ASKED, "done": True}
            timer = threading.Timer(delay, send, [reply])
            timer.daemon = True
            timer.start()
        else:
            episodes.pop(number, None)


if __name__ == "__main__":
    main()
