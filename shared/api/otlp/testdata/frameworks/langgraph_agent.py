"""A LangGraph agent with a subagent. Its argument is the prompt."""

import sys

import langchain.agents
from shop import INSTRUCTIONS, look_up_order, refund_order


def main() -> None:
    billing = langchain.agents.create_agent("openai:gpt-4o", name="billing", tools=[look_up_order])

    def ask_billing(input: str) -> str:
        """Ask the billing agent."""
        return billing.invoke({"messages": [("user", input)]})["messages"][-1].text

    tools = [look_up_order, ask_billing, refund_order]
    support = langchain.agents.create_agent("openai:gpt-4o", name="support", system_prompt=INSTRUCTIONS, tools=tools)
    support.invoke({"messages": [("user", sys.argv[1])]})
