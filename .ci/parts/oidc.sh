# A real OpenID Connect provider, for signing in. It runs on PERCH_TEST_NODE.

PERCH_TEST_OIDC_PROVIDER="$(install_npm oidc-provider oidc-provider@9.13.3)/oidc-provider/lib/index.js"
export PERCH_TEST_OIDC_PROVIDER
