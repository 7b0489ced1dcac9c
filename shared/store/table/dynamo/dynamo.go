// Package dynamo keeps a table in DynamoDB, as template.yaml declares it.
//
// It repeats failed requests itself, in place of the SDK, because a write has
// to know whether an earlier attempt may have taken effect.
package dynamo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"perch/shared/store/table"
)

const (
	maxAttempts    = 6
	firstPause     = 25 * time.Millisecond
	attemptTimeout = 5 * time.Second
)

// formatKey holds the table's format version. Scan leaves it out.
var formatKey = table.Key{PK: "FORMAT", SK: "FORMAT"}

// Table is a table.Table in DynamoDB.
type Table struct {
	client operations
	name   *string
}

// operations is what Perch calls of the client. A program that has templates keeps every
// method of a type that an interface can lead to, so a client here would bring all of the service's operations.
type operations struct {
	BatchGetItem       operation[dynamodb.BatchGetItemInput, dynamodb.BatchGetItemOutput]
	Query              operation[dynamodb.QueryInput, dynamodb.QueryOutput]
	Scan               operation[dynamodb.ScanInput, dynamodb.ScanOutput]
	PutItem            operation[dynamodb.PutItemInput, dynamodb.PutItemOutput]
	DeleteItem         operation[dynamodb.DeleteItemInput, dynamodb.DeleteItemOutput]
	TransactWriteItems operation[dynamodb.TransactWriteItemsInput, dynamodb.TransactWriteItemsOutput]
}

type operation[In, Out any] func(context.Context, *In, ...func(*dynamodb.Options)) (*Out, error)

// Open checks that the table can be read and has a format that Perch knows.
// That takes one call, which also leaves a connection ready for the first request.
func Open(ctx context.Context, cfg aws.Config, name string) (*Table, error) {
	c := dynamodb.NewFromConfig(cfg, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	t := &Table{name: &name, client: operations{
		BatchGetItem: c.BatchGetItem, Query: c.Query, Scan: c.Scan, PutItem: c.PutItem, DeleteItem: c.DeleteItem, TransactWriteItems: c.TransactWriteItems,
	}}
	err := table.Retry(ctx, func() error {
		format, it, err := table.Load[int](ctx, t, formatKey)
		if err != nil {
			return err
		}
		if format < table.Format {
			return t.Write(ctx, table.Put(it.With(table.Format)))
		}
		return table.CheckFormat(format)
	})
	if err != nil {
		return nil, fmt.Errorf("open table %s: %w", name, err)
	}
	return t, nil
}

// errAgain asks attempt for another try, as a throttled request does.
var errAgain = errors.New("not finished")

// attempt calls request until it ends in something that waiting will not cure.
func attempt(ctx context.Context, request func(context.Context) error) error {
	for n := 1; ; n++ {
		once, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := request(once)
		cancel()
		switch {
		case err == nil || (!throttled(err) && !lost(err)):
			return err
		case n == maxAttempts && throttled(err):
			return fmt.Errorf("%w: %w", table.ErrThrottled, err)
		case n == maxAttempts:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(firstPause << (n - 1))):
		}
	}
}

// throttled reports whether DynamoDB turned the request away for lack of capacity.
func throttled(err error) bool {
	return errors.Is(err, errAgain) ||
		retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() ||
		cancelledFor(err, "ThrottlingError", "ProvisionedThroughputExceeded")
}

// lost reports whether the request failed in a way that hides its outcome.
func lost(err error) bool {
	if _, running := errors.AsType[*types.TransactionInProgressException](err); running {
		return true
	}
	if _, cut := errors.AsType[*smithy.DeserializationError](err); cut {
		return true
	}
	return !throttled(err) && (errors.Is(err, context.DeadlineExceeded) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool())
}

func cancelledFor(err error, codes ...string) bool {
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	return ok && slices.ContainsFunc(cancelled.CancellationReasons, func(reason types.CancellationReason) bool {
		return slices.Contains(codes, aws.ToString(reason.Code))
	})
}
