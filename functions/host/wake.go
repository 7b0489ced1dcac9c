package host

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

	"perch/shared/app"
	"perch/shared/knowledge/extract"
	"perch/shared/search/embed"
	"perch/shared/store/table/dynamo"
)

// Wake reads the table's stream, and starts each job for which work was written.
// It waits for none of them, so none can hold up the stream.
func Wake() {
	start(extract.Extractor{}, func(o app.Options, account aws.Config) (any, error) {
		o.Embedder = embed.None{}
		a, err := app.New(o) // only for its list of jobs: this function may not use the table
		if err = errors.Join(err, require("PERCH_STACK")); err != nil {
			return nil, err
		}
		functions := lambda.NewFromConfig(account)
		return func(ctx context.Context, event events.DynamoDBEvent) (err error) {
			for _, job := range a.Jobs() {
				var work wakeUp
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
	})
}

func invoke(ctx context.Context, functions *lambda.Client, name string, work wakeUp) error {
	payload, err := json.Marshal(work)
	if err == nil {
		_, err = functions.Invoke(ctx, &lambda.InvokeInput{FunctionName: &name, InvocationType: types.InvocationTypeEvent, Payload: payload})
	}
	return err
}
