package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	v1 "perch/shared/api/v1"
	"perch/shared/base/urlpath"
)

// Ask asks a person a question, and returns at once.
func (c *Client) Ask(ctx context.Context, q v1.NewQuestion) (v1.Question, error) {
	return Repeat[v1.Question](ctx, c, "/questions", q)
}

// OpenPrompt puts a coding client's prompt in its owner's inbox.
func (c *Client) OpenPrompt(ctx context.Context, prompt v1.Prompt) (v1.Question, error) {
	return Post[v1.Question](ctx, c, "/prompts", prompt)
}

// WaitForAnswer returns a question once it is closed, or as it is after Perch's longest wait.
func (c *Client) WaitForAnswer(ctx context.Context, id string) (v1.Question, error) {
	return Get[v1.Question](ctx, c, fmt.Sprintf("/questions/%s?wait_seconds=%d", urlpath.Segment(id), v1.MaxWaitSeconds))
}

// Question returns a question as it is now.
func (c *Client) Question(ctx context.Context, id string) (v1.Question, error) {
	return Get[v1.Question](ctx, c, "/questions/"+urlpath.Segment(id))
}

// Withdraw takes a pending question back. reason finishes the sentence "It was withdrawn, because".
func (c *Client) Withdraw(ctx context.Context, id, reason string) error {
	path := "/questions/" + urlpath.Segment(id) + "?reason=" + url.QueryEscape(reason)
	_, _, err := c.Send(ctx, Request{Method: http.MethodDelete, Path: path, Repeatable: true})
	return err
}
