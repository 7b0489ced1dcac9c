# Python for the tests, and moto in place of AWS. No test can reach a real
# account: the credentials are dummies, and every client is sent to loopback.

install_python venv 'moto[dynamodb,s3,ses,cloudformation]==5.2.7' flask==3.1.3 flask-cors==6.1.0 mcp==2.4.1 schemathesis==4.32.5
export PERCH_TEST_PYTHON="$CI_CACHE/venv/bin/python"
export PERCH_TEST_DATA="${PERCH_TEST_DATA:-$(dirname "$PWD")/shared/data}"

unset AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_EC2_METADATA_DISABLED=true
export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null

read -r PERCH_TEST_AWS_ENDPOINT < <(exec "$PERCH_TEST_PYTHON" .ci/aws_emulator.py $$ 2>>"$CI_CACHE/moto.log") ||
	{ echo "moto did not start; see $CI_CACHE/moto.log" >&2; false; }
export PERCH_TEST_AWS_ENDPOINT AWS_ENDPOINT_URL="$PERCH_TEST_AWS_ENDPOINT"
