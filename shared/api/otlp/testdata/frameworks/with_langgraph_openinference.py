"""The LangGraph agent, instrumented by OpenInference."""

import langgraph_agent
import telemetry  # noqa: F401
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()

langgraph_agent.main()
