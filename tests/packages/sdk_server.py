"""One tool, on the official Python SDK. The argument is the transport."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("echo")


@server.tool()
def echo(message: str) -> str:
    """Repeat a message."""
    return f"Echo: {message}"


server.run(sys.argv[1], **({"port": int(os.environ["PORT"])} if "PORT" in os.environ else {}))
