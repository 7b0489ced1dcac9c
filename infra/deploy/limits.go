package main

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
)

// leastConcurrency leaves room for the jobs and for requests that wait, each of which holds an instance.
const leastConcurrency = 100

// limitWarnings says which limits of the account will get in Perch's way. AWS
// takes days to raise them, so none stops a deployment, nor does one that cannot be read.
func limitWarnings(ctx context.Context, account aws.Config, mailFrom string) (warnings []string) {
	functions, err := lambda.NewFromConfig(account).GetAccountSettings(ctx, nil)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("Lambda's concurrency quota could not be read: %v", err))
	} else if free := aws.ToInt32(functions.AccountLimit.UnreservedConcurrentExecutions); free < leastConcurrency {
		warnings = append(warnings, fmt.Sprintf("Lambda runs only %d invocations at once in %s, so a burst will fail requests and delay alerts. "+
			`In Service Quotas, ask for 1,000 "Concurrent executions".`, free, account.Region))
	}
	if mailFrom == "" {
		return warnings
	}

	mail, err := sesv2.NewFromConfig(account).GetAccount(ctx, nil)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("Whether SES is in its sandbox could not be read: %v", err))
	} else if !mail.ProductionAccessEnabled {
		warnings = append(warnings, fmt.Sprintf("SES is in its sandbox in %s, so e-mail alerts reach only the addresses that it has verified. "+
			"In the SES console, request production access.", account.Region))
	}
	return warnings
}
