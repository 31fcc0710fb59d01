"""Plays the episodes of agent.py in one long-lived process, many at once."""

import os
import threading

from agent import play, post
from openai import OpenAI

client = OpenAI(api_key="unused")
while (episode := post(os.environ["HEADRACE_EPISODES_URL"], {}))["status"] != "finished":
    if episode["status"] == "episode":
        own = client.with_options(base_url=episode["base_url"])
        job = (own, episode["task"], episode["reward_url"])
        threading.Thread(target=play, args=job, daemon=True).start()
