# OpenTelemetry's own SDK and exporter, for the tests of the OTLP intake.

install_python otel opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.2
export PERCH_TEST_OTEL_PYTHON="$CI_CACHE/otel/bin/python"
