"""An MCP server with one tool, written with the official SDK: pip install 'mcp>=2'."""

import zlib

from mcp.server.mcpserver import MCPServer

server = MCPServer("warehouse", log_level="WARNING")


@server.tool()
def stock(item: str) -> int:
    """Counts how many of an item are in stock."""
    # Stands for a look-up in a database. The model cannot guess it.
    return zlib.crc32(item.lower().encode()) % 900 + 100


server.run()
