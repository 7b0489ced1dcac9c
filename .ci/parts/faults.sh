# Schemathesis, which sends the REST API requests made from its OpenAPI document.

install_python schemathesis schemathesis==4.32.5
export PERCH_TEST_SCHEMATHESIS="$CI_CACHE/schemathesis/bin/schemathesis"
