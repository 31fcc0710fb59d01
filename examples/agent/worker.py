"""Plays the episodes of agent.py in one long-lived process, many at once."""

import contextlib
import os
import threading
from typing import Any

from agent import play, post
from openai import OpenAI

client = OpenAI(api_key="unused")


def attempt(episode: dict[str, Any]) -> None:
    try:
        own = client.with_options(base_url=episode["base_url"])
        play(own, episode["task"], episode["reward_url"])
    except Exception as error:
        # Otherwise its group would wait for env.timeout.
        with contextlib.suppress(OSError):  # the episode has ended already
            post(episode["reward_url"], {"error": repr(error)})


while (episode := post(os.environ["HEADRACE_EPISODES_URL"], {}))["status"] != "finished":
    if episode["status"] == "episode":
        threading.Thread(target=attempt, args=[episode], daemon=True).start()
