"""The LangGraph agent, instrumented by OpenLLMetry."""

import langgraph_agent
import telemetry  # noqa: F401
from opentelemetry.instrumentation.langchain import LangchainInstrumentor

LangchainInstrumentor().instrument()

langgraph_agent.main()
