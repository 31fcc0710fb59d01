"""The sleeping tool as the first step of an OpenEnv server, on the port that is given."""

import random
import sys
from typing import Any

import naps
import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app


class Say(Action):
    text: str


class Hear(Observation):
    text: str


class Sleepy(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int | None = None, episode_id: str | None = None, **row: Any) -> Hear:
        self.rested = False
        return Hear(text="Tired?")

    def step(self, action: Say, timeout_s: float | None = None, **_: Any) -> Hear:
        if self.rested:
            return Hear(text="", reward=random.random(), done=True)
        self.rested = True
        return Hear(text=naps.blocking_nap())

    @property
    def state(self) -> State:
        return State()


app = create_app(Sleepy, Say, Hear, max_concurrent_envs=1000)
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
