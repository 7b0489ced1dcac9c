# ripgrep, beside which search_files is measured. Only that benchmark needs it,
# so a machine that cannot install it can still run the tests.

PERCH_TEST_RIPGREP="$CI_CACHE/ripgrep/bin/rg"
[ -x "$PERCH_TEST_RIPGREP" ] ||
	micromamba create --yes --quiet --prefix "$CI_CACHE/ripgrep" --channel conda-forge ripgrep=14.1.1 >&2 ||
	PERCH_TEST_RIPGREP=rg
export PERCH_TEST_RIPGREP
