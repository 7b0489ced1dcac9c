"""Drives perch connect with the official Python client.

Usage: client.py MODE PERCH [ROOT]. It prints what it saw as JSON.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters, types


async def main(mode: str, perch: str, root: str = "") -> None:
    async def list_roots(_: object) -> types.ListRootsResult:
        return types.ListRootsResult(roots=[types.Root(uri=Path(root).as_uri())])

    server = StdioServerParameters(command=perch, args=["connect"], env=dict(os.environ))
    async with Client(server, mode=mode, list_roots_callback=list_roots if root else None) as client:

        async def call(tool: str, **arguments: Any) -> str:
            result = await client.call_tool(tool, arguments)
            return ("error: " if result.is_error else "") + result.content[0].text

        seen = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "prompts": [prompt.name for prompt in (await client.list_prompts()).prompts],
            "workflow": await call("run_workflow", name="todo-report", inputs={"marker": "FIXME"}),
            "agents": await call("list_agents"),
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
