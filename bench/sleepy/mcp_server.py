"""The sleeping tool on an MCP server: over stdio, or over HTTP on the port that is given."""

import sys

import naps

# Of the SDK 1, which openenv brings. The types are checked against 2.
from mcp.server.fastmcp import FastMCP  # type: ignore[attr-defined]

server = FastMCP("sleepy", log_level="WARNING", port=int(sys.argv[1]) if sys.argv[1:] else 0)
server.tool()(naps.nap)
server.run("streamable-http" if sys.argv[1:] else "stdio")
