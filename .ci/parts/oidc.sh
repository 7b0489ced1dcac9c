# A real OpenID Connect provider, for signing in. It runs on PERCH_TEST_NODE.

oidc_version=9.13.3
export PERCH_TEST_OIDC_PROVIDER="$CI_CACHE/oidc-provider-$oidc_version/node_modules/oidc-provider/lib/index.js"
if [ ! -f "$PERCH_TEST_OIDC_PROVIDER" ]; then
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
		--prefix "$CI_CACHE/oidc-provider-$oidc_version" "oidc-provider@$oidc_version"
fi
