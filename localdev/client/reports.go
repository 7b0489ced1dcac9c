package client

import (
	"context"
	"fmt"
	"net/http"

	v1 "perch/shared/api/v1"
)

// Post sends a JSON body, once, and decodes the reply.
func Post[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return Do[T](ctx, c, Request{Method: http.MethodPost, Path: path, Body: body})
}

// Repeat is Post for a request that counts once however often it arrives.
func Repeat[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return Do[T](ctx, c, Request{Method: http.MethodPost, Path: path, Body: body, Repeatable: true})
}

// Register registers an agent, and leaves its description as it is.
func (c *Client) Register(ctx context.Context, name string, expect v1.Expectation) (v1.Registered, error) {
	return Repeat[v1.Registered](ctx, c, "/agents/register", v1.Registration{Name: name, KeepProfile: true, Expectation: expect})
}

// Report sends reports in order, and returns a result for each. All but
// heartbeats need an idempotency key, since they may be sent again.
func (c *Client) Report(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
	reply, err := Repeat[v1.ReportResults](ctx, c, "/reports", v1.Reports{Reports: reports})
	if err == nil && len(reply.Results) != len(reports) {
		return nil, fmt.Errorf("%s answered %d of %d reports: is it a Perch?", c.URL, len(reply.Results), len(reports))
	}
	return reply.Results, err
}

// StopSignal asks whether a run is stopped, and peeks at its messages. It asks once, for a caller that cannot wait.
func (c *Client) StopSignal(ctx context.Context, agentName, runID string) (v1.Signal, error) {
	once := *c
	once.NoRetry = true
	return Get[v1.Signal](ctx, &once, v1.PeekMessagesPath(agentName, runID))
}
