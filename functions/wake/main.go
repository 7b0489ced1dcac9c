// The wake function reads the table's stream, and starts each job for which work
// was written. It waits for none of them, so none can hold up the stream.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"perch/functions/host"
	"perch/shared/app"
	"perch/shared/store/table/dynamo"
)

func main() { host.Start(handler, "PERCH_STACK") }

func handler(_ app.Options, account aws.Config) (any, error) {
	functions, jobs := lambda.NewFromConfig(account), app.JobSpecs()
	return func(ctx context.Context, event events.DynamoDBEvent) (err error) {
		for _, job := range jobs {
			var work host.WakeUp
			for _, record := range event.Records {
				if key, queue := dynamo.Woken(record); slices.Contains(job.Queues, queue) {
					work.Woken = append(work.Woken, key)
				}
			}
			if len(work.Woken) > 0 {
				err = errors.Join(err, invoke(ctx, functions, os.Getenv("PERCH_STACK")+"-"+job.Name, work))
			}
		}
		return err
	}, nil
}

func invoke(ctx context.Context, functions *lambda.Client, name string, work host.WakeUp) error {
	payload, err := json.Marshal(work)
	if err == nil {
		_, err = functions.Invoke(ctx, &lambda.InvokeInput{FunctionName: &name, InvocationType: types.InvocationTypeEvent, Payload: payload})
	}
	return err
}
