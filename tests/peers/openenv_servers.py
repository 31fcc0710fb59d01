"""Servers of the openenv package, under one port: python3 openenv_servers.py DESCRIPTOR"""

import runpy
import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation
from pydantic import field_validator

EXAMPLE = runpy.run_path(Path(__file__).resolve().parents[2] / "examples/openenv/guess_server.py")


class Move(Action):
    cell: int
    note: str = ""

    @field_validator("cell")
    @classmethod
    def spare_the_corner(cls, cell):
        if cell == 99:
            raise ValueError("not that one")
        return cell


class Board(Observation):
    cells: list[int]
    rule: str = ""


class Cells(Environment):
    state = State()

    def reset(self, seed=None, rule="none"):
        if rule == "explode":
            raise RuntimeError("no such rule")
        self.cells = [seed]
        return Board(cells=self.cells, rule=rule)

    def step(self, action):
        if action.cell in self.cells:
            raise ValueError("that cell is taken")
        self.cells.append(action.cell)
        return Board(cells=self.cells, reward=action.cell == 0 or None, done=action.cell == 0)


class Sums(MCPEnvironment):
    state = State()

    def __init__(self):
        tools = FastMCP("sums")

        @tools.tool
        def divide(a: int, b: int) -> float:
            """Divides a by b."""
            return a / b

        super().__init__(tools)

    def reset(self, seed=None, **_):
        return Observation(metadata={"question": "What is 6 / 3?"})

    async def step_async(self, action, **more):
        result = await super().step_async(action, **more)
        if isinstance(result, CallToolObservation) and result.result:
            result.reward = result.done = result.result.data == 2
        return result

    def _step_impl(self, action, **_):
        raise NotImplementedError


app = FastAPI()
app.mount("/example", EXAMPLE["app"])
app.mount("/single", create_app(EXAMPLE["GuessingGame"], EXAMPLE["Guess"], EXAMPLE["Hint"]))
app.mount("/cells", create_app(Cells, Move, Board))
app.mount("/sums", create_app(Sums, CallToolAction, CallToolObservation))
app.mount("/bare", create_app(Sums, Action, Observation))
config = uvicorn.Config(app, log_level="critical", ws_ping_interval=0.2, ws_ping_timeout=2)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
