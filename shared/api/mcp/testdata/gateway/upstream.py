"""A server on the official Python SDK: upstream.py TRANSPORT PORT."""

import sys

from mcp.server.mcpserver import Image, MCPServer
from pydantic import BaseModel

server = MCPServer("weather", instructions="Temperatures are in Celsius.", log_level="ERROR")


class Forecast(BaseModel):
    city: str
    celsius: list[float]


@server.tool()
def forecast(city: str, days: int | None = None) -> Forecast:
    """Forecast the weather in a city."""
    return Forecast(city=city, celsius=[21.5] * (days or 1))


@server.tool()
def radar() -> Image:
    """Draw the rain radar."""
    return Image(data=b"GIF89a", format="gif")


@server.tool()
def broken() -> str:
    """Always raise."""
    raise ValueError("the station is down")


@server.resource("weather://stations")
def stations() -> str:
    return "Oslo, Lima"


@server.resource("weather://city/{name}")
def city(name: str) -> str:
    return f"Sunny in {name}"


@server.prompt()
def pack(city: str) -> str:
    """Ask what to pack."""
    return f"What should I pack for {city}?"


server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
