"""Report to Perch through the official Python MCP client, and print the agent's id.

Usage: client.py URL MODE, with the key in PERCH_API_KEY. MODE is how the
client agrees on a revision of the protocol: auto or legacy.
"""

import asyncio
import os
import sys
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, mode: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['PERCH_API_KEY']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):

        async def call(tool: str, **arguments: object) -> dict[str, Any]:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.structured_content

        assert "post_status" in [tool.name for tool in (await client.list_tools()).tools]
        agent = await call("register_agent", name=f"python-{mode}")
        run = {"agent_id": agent["id"], "run_id": agent["run_id"]}
        await call("post_status", **run, state="running", message="Größe: 12 件")
        await call("post_tool_call", **run, tool_name="query", duration_ms=40.0)
        await call("post_error", **run, message="no rows", severity="error")
        assert (await client.call_tool("post_status", {**run, "state": "busy"})).is_error
        assert [a["health"] for a in (await call("list_agents", name=agent["name"]))["items"]] == ["failed"]
        assert len((await call("get_agent_activity", **run))["items"]) == 3
        await call("stop_agent", **run, reason="enough")
        assert (await call("check_stop_signal", **run))["reason"] == "enough"
        await call("post_status", **run, state="stopped", message="bye")
        print(agent["id"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
