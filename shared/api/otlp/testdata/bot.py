"""A GenAI agent that exports with OpenTelemetry's own SDK, set up only by the environment."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor


def main() -> None:
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("bot")
    with tracer.start_as_current_span("handle ticket"):
        with tracer.start_as_current_span("chat") as chat:
            chat.set_attributes({
                "gen_ai.request.model": "small",
                "gen_ai.usage.input_tokens": 120,
                "gen_ai.usage.output_tokens": 8,
                "gen_ai.usage.cost": 0.25,
            })
        with tracer.start_as_current_span("execute_tool lookup") as call:
            call.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"})
            call.set_status(trace.StatusCode.ERROR, "no such order")
    provider.shutdown()


if __name__ == "__main__":
    main()
