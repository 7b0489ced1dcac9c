"""A Pydantic AI agent with a subagent. Its argument is the prompt."""

import sys

import telemetry  # noqa: F401
from pydantic_ai import Agent
from shop import INSTRUCTIONS, look_up_order, refund_order

Agent.instrument_all()

billing = Agent("openai-chat:gpt-4o", name="billing", tools=[look_up_order])


async def ask_billing(input: str) -> str:
    """Ask the billing agent."""
    return (await billing.run(input)).output


def main() -> None:
    tools = [look_up_order, ask_billing, refund_order]
    Agent("openai-chat:gpt-4o", name="support", instructions=INSTRUCTIONS, tools=tools).run_sync(sys.argv[1])


if __name__ == "__main__":
    main()
