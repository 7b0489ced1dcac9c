# wrk, which sends the load of BenchmarkRates.

export PERCH_TEST_WRK="$CI_CACHE/wrk-4.2.0/bin/wrk"
[ -x "$PERCH_TEST_WRK" ] ||
	micromamba create --yes --quiet --prefix "$CI_CACHE/wrk-4.2.0" --channel conda-forge wrk=4.2.0 >&2
