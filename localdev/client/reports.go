package client

import (
	"context"
	"fmt"
	"net/http"

	"perch/shared/api/rest"
	"perch/shared/api/v1"
	"perch/shared/fleet"
)

// Post sends a JSON body, once, and decodes the reply.
func Post[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return Do[T](ctx, c, Request{Method: http.MethodPost, Path: path, Body: body})
}

// Repeat is Post for a request that counts once however often it arrives.
func Repeat[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return Do[T](ctx, c, Request{Method: http.MethodPost, Path: path, Body: body, Repeatable: true})
}

// Register returns the id of an agent, and leaves its description as it is.
func (c *Client) Register(ctx context.Context, name string, expect rest.Expectation) (string, error) {
	agent, err := Repeat[v1.Registered](ctx, c, "/agents/register", rest.Registration{Name: name, KeepProfile: true, Expectation: expect})
	return agent.ID, err
}

// Report sends reports in order, and returns a result for each. All but
// heartbeats need an idempotency key, since they may be sent again.
func (c *Client) Report(ctx context.Context, reports ...fleet.Report) ([]rest.ReportResult, error) {
	var body rest.Reports
	for _, r := range reports {
		body.Reports = append(body.Reports, rest.ReportOf(r))
	}
	reply, err := Repeat[rest.ReportResults](ctx, c, "/reports", body)
	if err == nil && len(reply.Results) != len(reports) {
		return nil, fmt.Errorf("%s answered %d of %d reports: is it a Perch?", c.URL, len(reply.Results), len(reports))
	}
	return reply.Results, err
}
