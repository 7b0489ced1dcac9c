# What the tests of a deployment run: SAM, and MiniStack in place of an account.

PERCH_TEST_SAM="$(install_sam)/sam"
install_python ministack ministack==1.5.33 aws-sam-translator==1.115.0 boto3==1.43.106 botocore==1.43.106
export PERCH_TEST_SAM PERCH_TEST_MINISTACK_PYTHON="$CI_CACHE/ministack/bin/python"

# The test of an upgrade builds the released version, which a shallow clone lacks.
[ "$(git rev-parse --is-shallow-repository)" != true ] || git fetch --quiet --unshallow
