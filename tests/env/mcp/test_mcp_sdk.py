"""Servers written with the official SDK. HEADRACE_MCP_PYTHON names an interpreter with another."""

import os
import socket
import subprocess
import sys

import pytest
from env.env_harness import eventually
from mcp_harness import HERE, Mcp

SERVER = [os.environ.get("HEADRACE_MCP_PYTHON", sys.executable), str(HERE / "sdk_server.py")]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        descriptor = listener.fileno()
        with subprocess.Popen([*SERVER, str(descriptor)], pass_fds=[descriptor]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            process.kill()


@pytest.mark.parametrize("mode", ["stdio", "events", "json", "stateless", "newest"])
def test_tools_errors_pings_and_cancellation(address, mode):
    with Mcp(SERVER if mode == "stdio" else f"{address}/{mode}/mcp") as env:
        add = env.begin(1)["tools"][0]["function"]
        assert add["description"] == "Adds two numbers."
        assert add["parameters"]["required"] == ["a", "b"]
        assert env.use(1, "add", a=2, b=40) == "42"
        assert env.use(1, "add", a="two").startswith("Error executing tool add")
        assert env.use(1, "fail").startswith("Error executing tool fail")
        assert env.use(1, "picture") == "[image: image/png]"
        if mode in ("events", "stdio"):
            assert env.use(1, "chat") == "pong"
        if mode != "stateless":
            env.begin(2)
            env.send(2, ("nap", {"seconds": 100}))
            eventually(lambda: env.use(1, "diary") == "asleep")
            env.call("close", id=2)
            eventually(lambda: env.use(1, "diary") == "awake")
        assert env.say(1, content="4")["success"]
    assert "the MCP server" not in env.log
