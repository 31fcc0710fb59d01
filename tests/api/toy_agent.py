"""A quick stand-in for an agent, without the openai package, which is slow to import.

It answers "0" and then, in a new conversation, "a", and is rewarded for a capital letter and then
for a small one. A row's `do` is code to run first. A worker plays `argv[1]` episodes at once.
"""

import json
import os
import socket
import sys
import threading
import time  # noqa: F401


def post(url, body):
    address, _, path = url.removeprefix("http://").partition("/")
    host, port = address.split(":")
    data = json.dumps(body).encode()
    head = f"POST /{path} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n"
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(head.encode() + data)
        return json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])


def play(base_url, task, reward_url, **_):
    def ask(prompt):
        body = {"messages": [{"role": "user", "content": prompt}]}
        return post(f"{base_url}/chat/completions", body)["choices"][0]["message"]["content"]

    exec((task or {}).get("do", ""), globals() | locals())
    first, second = ask("0"), ask("a")
    parts = {"first": "A" <= first[:1] <= "Z", "second": "a" <= second[:1] <= "z"}
    post(reward_url, {"reward": sum(parts.values()) / 2, "rewards": parts})


def work(room):
    def play_and_leave(episode):
        play(**episode)
        room.release()

    while room.acquire():
        episode = post(os.environ["HEADRACE_EPISODES_URL"], {})
        if episode["status"] == "finished":
            print("the worker heard of the end")
            return
        if episode["status"] == "wait":
            room.release()
        else:
            threading.Thread(target=play_and_leave, args=[episode], daemon=True).start()


if "HEADRACE_EPISODES_URL" in os.environ:
    threading.stack_size(1 << 18)
    threading.excepthook = lambda _: None  # episodes that the run's end overtook
    work(threading.Semaphore(int(sys.argv[1])))
else:
    variables = os.environ
    task = json.loads(variables["HEADRACE_TASK"])
    play(variables["OPENAI_BASE_URL"], task, variables["HEADRACE_REWARD_URL"])
