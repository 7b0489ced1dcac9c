# Real agent frameworks with their OpenTelemetry instrumentation, which tests
# run against the scripted model in a network namespace with loopback alone.

install_python frameworks --no-compile \
	'pydantic-ai-slim[openai]==2.85.0' openai==3.77.0 \
	langgraph==1.3.6 langchain==1.7.1 langchain-core==1.9.8 langchain-openai==1.8.11 \
	opentelemetry-instrumentation-langchain==0.62.4 openinference-instrumentation-langchain==0.1.90 \
	openai-agents==0.30.0 openinference-instrumentation-openai-agents==2.6.0 \
	opentelemetry-instrumentation-openai-v2==2.4b0 opentelemetry-util-genai==0.4b0 \
	opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.2
PERCH_TEST_FRAMEWORKS_PYTHON="$CI_CACHE/frameworks/bin/python"
PERCH_TEST_FRAMEWORKS_MODULES="$(install_npm frameworks-npm ai@7.1.21 @ai-sdk/otel@1.0.185 @ai-sdk/openai@4.0.145 zod@4.6.7 \
	@opentelemetry/api@1.9.1 @opentelemetry/resources@2.12.2 @opentelemetry/sdk-trace-node@2.12.2 @opentelemetry/exporter-trace-otlp-http@0.223.3)"
PERCH_TEST_NODE="$(install_node)"
export PERCH_TEST_FRAMEWORKS_PYTHON PERCH_TEST_FRAMEWORKS_MODULES PERCH_TEST_NODE
