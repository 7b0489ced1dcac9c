"""An agent of the OpenAI Agents SDK with a subagent.

Its arguments are the prompt and, for a tool's error to end the run, "fatal".
"""

import sys

import telemetry  # noqa: F401
from agents import Agent, RunContextWrapper, Runner, default_tool_error_function, function_tool
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from shop import INSTRUCTIONS, look_up_order, refund_order

OpenAIAgentsInstrumentor().instrument()


def record_error(context: RunContextWrapper, error: Exception) -> str:
    trace.get_current_span().record_exception(error)
    return default_tool_error_function(context, error)


def main() -> None:
    refund = function_tool(refund_order, failure_error_function=record_error)
    if "fatal" in sys.argv[2:]:
        refund = function_tool(refund_order, failure_error_function=None)
    billing = Agent(name="billing", model="gpt-4o", tools=[function_tool(look_up_order)])
    tools = [function_tool(look_up_order), billing.as_tool("ask_billing", "Ask the billing agent."), refund]
    Runner.run_sync(Agent(name="support", model="gpt-4o", instructions=INSTRUCTIONS, tools=tools), sys.argv[1])


main()
