"""An agent with a short memory: it notes what matters in a letter, and answers from the note alone.

`answer` is an ordinary use of the openai client. Training needs only the lines below it.
"""

import json
import os
import urllib.request
from typing import Any

from openai import BadRequestError, OpenAI


def answer(client: OpenAI, letter: str, question: str) -> str:
    def ask(prompt: str) -> str:
        reply = client.chat.completions.create(
            model="policy", messages=[{"role": "user", "content": prompt}], max_tokens=16
        )
        return reply.choices[0].message.content or ""

    note = ask(f"{letter}\n\nWrite a short note that answers this: {question}")
    return ask(f"Note: {note}\n\n{question} Answer in one word.")


def post(url: str, body: object) -> Any:
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)


def play(client: OpenAI, task: dict[str, str], reward_url: str) -> None:
    try:
        words = answer(client, task["letter"], task["question"]).replace(".", " ").split()
    except BadRequestError as error:
        if error.code != "context_length_exceeded":
            raise
        words = []  # without a reward, running into a limit would cost the model nothing
    found, exact = task["answer"] in words, words == [task["answer"]]
    brevity = 1 / len(words) if words else 0
    post(reward_url, {"reward": found + exact + brevity / 10, "success": exact})


if __name__ == "__main__":
    play(OpenAI(), json.loads(os.environ["HEADRACE_TASK"]), os.environ["HEADRACE_REWARD_URL"])
