// Package cloudtest runs template.yaml without AWS. SAM builds the functions,
// each runs under the Lambda runtime interface emulator with the template's
// environment, and their AWS calls pass a check of their policies on the way
// to moto. The tests themselves stand in for API Gateway, the table's stream
// and the scheduler.
package cloudtest
