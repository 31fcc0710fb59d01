"""An agent on the openai client that sleeps between its two calls to the model."""

import asyncio
import json
import os
import random
import urllib.request
from typing import Any

import naps
from openai import AsyncOpenAI


def post(url: str, body: object) -> Any:
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)


async def play(client: AsyncOpenAI, reward_url: str) -> None:
    messages: list[Any] = [{"role": "user", "content": "Tired?"}]
    reply = await client.chat.completions.create(model="policy", messages=messages)
    messages += [reply.choices[0].message, {"role": "user", "content": await naps.nap()}]
    await client.chat.completions.create(model="policy", messages=messages)
    await asyncio.to_thread(post, reward_url, {"reward": random.random()})


async def main() -> None:
    client, url = AsyncOpenAI(api_key="unused"), os.environ["HEADRACE_EPISODES_URL"]
    async with asyncio.TaskGroup() as playing:
        while (episode := await asyncio.to_thread(post, url, {}))["status"] != "finished":
            if episode["status"] == "episode":
                own = client.with_options(base_url=episode["base_url"])
                playing.create_task(play(own, episode["reward_url"]))


asyncio.run(main())
