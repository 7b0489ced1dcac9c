"""Ask a person through the official Python MCP client, and print the question's id and then its answer.

Usage: asker.py URL MODE, with the key in PERCH_API_KEY. MODE is how the
client agrees on a revision of the protocol: auto or legacy.
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, mode: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['PERCH_API_KEY']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        assert {"ask_person", "get_answer"} <= {tool.name for tool in (await client.list_tools()).tools}
        result = await client.call_tool("ask_person", {"question": "Which size?", "choices": ["groß", "klein"], "wait_seconds": 0})
        print(result.structured_content["id"], flush=True)
        while result.structured_content["status"] == "pending":
            result = await client.call_tool("get_answer", {"id": result.structured_content["id"]})
        print(result.structured_content["answer"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
