"""A server written with the official SDK, 1.x or 2.x.

Without arguments it speaks stdio. Given a listening descriptor it speaks HTTP, at /MODE/mcp.
"""

import contextlib
import socket
import sys

import anyio

try:
    from mcp.server.mcpserver import Context, Image, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context, Image
    from mcp.server.fastmcp import FastMCP as MCPServer

MODES = {"events": {}, "json": {"json_response": True}, "stateless": {"stateless_http": True}}
naps = []


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def fail() -> str:
    raise ValueError("no luck")


def picture() -> Image:
    return Image(data=b"png", format="png")


async def chat(ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    await ctx.session.send_ping()
    return "pong"


async def nap(seconds: float) -> str:
    naps.append("asleep")
    try:
        await anyio.sleep(seconds)
    finally:
        naps.append("awake")
    return "rested"


def diary() -> str:
    return naps[-1] if naps else "empty"


def make_server(**options):
    server = MCPServer("test", log_level="ERROR", **options)
    for function in (add, fail, picture, chat, nap, diary):
        server.tool()(function)
    return server


def serve_http(descriptor):
    import uvicorn

    old = MCPServer.__name__ == "FastMCP"
    servers = {mode: make_server(**(options if old else {})) for mode, options in MODES.items()}
    apps = {
        mode: server.streamable_http_app(**({} if old else MODES[mode]))
        for mode, server in servers.items()
    }

    async def route(scope, receive, send):
        mode = scope["path"].split("/")[1]
        # Stands for a server that has only the revision without a handshake.
        if mode == "newest" and b"mcp-method" not in dict(scope["headers"]):
            error = b'{"jsonrpc": "2.0", "error": {"code": -32022, "message": "too old"}}'
            await send({"type": "http.response.start", "status": 400})
            await send({"type": "http.response.body", "body": error})
            return
        await apps.get(mode, apps["events"])({**scope, "root_path": f"/{mode}"}, receive, send)

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            for server in servers.values():
                await stack.enter_async_context(server.session_manager.run())
            config = uvicorn.Config(route, lifespan="off", log_level="error")
            with anyio.move_on_after(120):
                await uvicorn.Server(config).serve([socket.socket(fileno=descriptor)])

    anyio.run(main)


if sys.argv[1:]:
    serve_http(int(sys.argv[1]))
else:
    make_server().run()
