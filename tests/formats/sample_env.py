"""The samples' environment, which fills every field of a record. Each archive has its own copy."""

import json
import os
import sys
import time
import zlib

turns = {}
for line in sys.stdin:
    request = json.loads(line)
    number, reply = request["id"], {}
    if request["op"] == "close":
        continue
    if request["op"] == "reset":
        turns[number] = 0
        reply["messages"] = [{"role": "user", "content": request["task"]["prompt"]}]
    else:
        while os.path.exists("hold"):
            open("held", "w").close()
            time.sleep(0.01)
        turns[number] += 1
        luck = zlib.crc32(json.dumps(request["message"]).encode())
        reply = {
            "reward": luck % 100 / 100,
            "rewards": {"luck": luck % 5},
            "success": luck % 2 == 0,
        }
        reply |= {"messages": [{"role": "user", "content": "é?"}], "rewrite": luck % 3 == 0}
        reply["done"] = turns[number] == 2 and luck % 4 > 0
        if luck % 11 == 0:
            reply = {"error": "bad luck"}
    print(json.dumps({"id": number, **reply}), flush=True)
