"""Signs in to Perch with the official Python SDK: client.py URL ERA AGENT_ID."""

import asyncio
import sys
from typing import Literal, cast

from mcp import Client
from mcp.client.oauth import BrowserAuth


async def main(url: str, era: str, agent_id: str) -> None:
    auth = BrowserAuth("Python test")
    async with Client(url, auth=auth, mode=cast(Literal["auto", "legacy"], era)) as client:
        print(client.protocol_version)
        for run_id in ("first", "refreshed"):
            result = await client.call_tool("post_status", {"agent_id": agent_id, "run_id": run_id, "state": "running"})
            assert not result.is_error, result
            if run_id == "first":
                await auth.for_server(url).refresh()


asyncio.run(main(*sys.argv[1:]))
