"""Calls a held tool with the official Python client, until it runs.

Usage: held.py URL MODE. It prints each reply, and reads a line before it calls again.
"""

import os
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, mode: str) -> None:
    headers = {"Authorization": "Bearer " + os.environ["PERCH_API_KEY"]}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        await client.list_tools()  # so that it checks results against their schemas
        while True:
            result = await client.call_tool("ops__add", {"a": 1, "b": 2})
            print(client.protocol_version, result.is_error, repr(result.content[0].text), flush=True)
            if not result.is_error:
                return
            sys.stdin.readline()


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
