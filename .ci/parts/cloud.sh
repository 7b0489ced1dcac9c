# What the tests of a deployment run.

PERCH_TEST_SAM="$(install_sam)/sam"
PERCH_TEST_LAMBDA_EMULATOR=$(install_go aws-lambda-rie github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@v0.0.0-20261030222936-bef5c4ba774d)
export PERCH_TEST_SAM PERCH_TEST_LAMBDA_EMULATOR
