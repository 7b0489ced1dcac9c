# Prometheus's own server, which scrapes Perch's metrics.

export PERCH_TEST_PROMETHEUS="$CI_CACHE/prometheus-2.34.0/bin/prometheus"
[ -x "$PERCH_TEST_PROMETHEUS" ] ||
	micromamba create --yes --quiet --prefix "$CI_CACHE/prometheus-2.34.0" --channel conda-forge --no-deps prometheus=2.34.0 >&2
