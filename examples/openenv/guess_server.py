"""A guessing game as an OpenEnv server: pip install openenv; python3 guess_server.py [PORT]"""

import random
import re
import sys
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app


class Guess(Action):
    text: str


class Hint(Observation):
    text: str
    success: bool = False


class GuessingGame(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int | None = None, episode_id: str | None = None, **row: Any) -> Hint:
        self.secret = random.Random(seed).randint(1, 7)
        return Hint(text="Guess my number, from 1 to 7. Reply with one digit.")

    def step(self, action: Guess, timeout_s: float | None = None, **_: Any) -> Hint:
        digit = re.search(r"[1-7]", action.text)
        if not digit:
            return Hint(text="Reply with one digit, from 1 to 7.", reward=-0.1)
        if int(digit[0]) == self.secret:
            return Hint(text="Right.", success=True, reward=1, done=True)
        return Hint(text="Higher." if int(digit[0]) < self.secret else "Lower.")

    @property
    def state(self) -> State:
        return State()


# Without max_concurrent_envs, episodes would be played one at a time.
app = create_app(GuessingGame, Guess, Hint, max_concurrent_envs=256)

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]) if len(sys.argv) > 1 else 8000, log_level="warning")
