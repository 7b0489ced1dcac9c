# Schemathesis, which sends the REST API requests made from its OpenAPI
# document. aws.sh pins it, with the tests' other Python packages.

export PERCH_TEST_SCHEMATHESIS="$CI_CACHE/venv/bin/schemathesis"
