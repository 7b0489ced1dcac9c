// Package client is how Perch's own commands call a running Perch over REST.
// It adds the credential, renews a login, retries what is safe to repeat, and turns refusals into
// errors that say what to do. The shapes are those of api/v1.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"perch/localdev/client/retry"
	"perch/localdev/config"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// Client calls one Perch with one key or login.
type Client struct {
	URL, Key string
	// Login, unless empty, takes the place of Key.
	Login config.LoginFile
	HTTP  *http.Client
	// NoRetry is for a caller that retries in its own way.
	NoRetry bool
	// Now is the clock that times the caller's reports. Perch is told it with each request.
	Now func() time.Time
}

// New returns a client of the Perch at a base URL.
func New(baseURL, key string) *Client {
	return &Client{URL: baseURL, Key: key, Now: time.Now, HTTP: &http.Client{
		Timeout: 90 * time.Second,
		// A redirect would turn a POST into a GET, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// For returns a client of an endpoint.
func For(e config.Endpoint) *Client {
	c := New(e.URL, e.Key)
	c.Login = e.Login
	return c
}

// Request is one call.
type Request struct {
	Method string
	// Path is under /api/v1, and may have a query.
	Path string
	// Body, unless nil, is sent as JSON; a []byte is sent as it is.
	Body   any
	Header http.Header
	// Repeatable says that the request counts once however often it arrives. A
	// GET, and a request with an Idempotency-Key, always does.
	Repeatable bool
}

// Send makes a request, and returns the body and header of its successful reply.
func (c *Client) Send(ctx context.Context, r Request) (body []byte, header http.Header, err error) {
	payload, raw := r.Body.([]byte)
	if r.Body != nil && !raw {
		if payload, err = text.JSON(r.Body); err != nil {
			return nil, nil, fmt.Errorf("encode request: %w", err)
		}
	}
	policy := retry.Brief
	repeatable := r.Repeatable || r.Method == http.MethodGet || r.Header.Get("Idempotency-Key") != ""
	if c.NoRetry || !repeatable {
		policy.Attempts = 1
	}
	err = policy.Do(ctx, retry.Passing, func() (err error) {
		body, header, err = c.once(ctx, r, payload)
		return err
	})
	return body, header, err
}

func (c *Client) once(ctx context.Context, r Request, payload []byte) ([]byte, http.Header, error) {
	reply, err := c.Exchange(ctx, r.Method, v1.Prefix+r.Path, r.Header, payload)
	if err != nil {
		return nil, nil, err
	}
	if reply.Status >= 300 {
		return nil, nil, c.Refusal(reply)
	}
	return reply.Body, reply.Header, nil
}

// Reply is an answer of any status, read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Exchange sends a request with the credential, to a path from Perch's root. It
// is sent again only if Perch refused a login's token, and so did nothing.
func (c *Client) Exchange(ctx context.Context, method, path string, header http.Header, payload []byte) (Reply, error) {
	token, err := c.Bearer(ctx)
	if err != nil {
		return Reply{}, err
	}
	reply, err := c.roundTrip(ctx, method, path, header, payload, token)
	if err != nil || reply.Status != http.StatusUnauthorized || c.Login == "" {
		return reply, err
	}
	if token, err = c.renew(ctx, token); err != nil {
		return Reply{}, err
	}
	return c.roundTrip(ctx, method, path, header, payload, token)
}

func (c *Client) roundTrip(ctx context.Context, method, path string, header http.Header, payload []byte, token string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(payload))
	if err != nil {
		return Reply{}, err
	}
	request.GetBody = nil // or net/http would itself repeat a request that has an Idempotency-Key
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, header)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	request.Header.Set(v1.SentAtHeader, c.Now().UTC().Format(time.RFC3339Nano))
	response, err := c.HTTP.Do(request)
	if err != nil {
		return Reply{}, c.Unreachable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{}, c.Unreachable(err)
	}
	return Reply{Status: response.StatusCode, Header: response.Header, Body: body}, nil
}

// Unreachable explains an error of the HTTP client.
func (c *Client) Unreachable(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("cannot reach Perch at %s (is it running, and is PERCH_URL right?): %w", c.URL, err)
}

// Refusal explains a reply that is not the one asked for.
func (c *Client) Refusal(reply Reply) error {
	refusal := &v1.Error{Status: reply.Status}
	switch {
	case json.Unmarshal(reply.Body, refusal) != nil || refusal.Message == "":
		refusal.Message = fmt.Sprintf("%s answered %d %s; is PERCH_URL the address of a Perch?", c.URL, reply.Status, http.StatusText(reply.Status))
	case reply.Status == http.StatusUnauthorized && c.Login == "":
		why := strings.TrimRight(strings.TrimSuffix(refusal.Message, vocab.HowToSendKey), ". ")
		refusal.Message = fmt.Sprintf("%s does not accept this key (%s); run `perch login %[1]s`, or set PERCH_API_KEY to one that an admin made with `perch keys create`", c.URL, why)
	case reply.Status == http.StatusForbidden && c.Login != "":
		refusal.Message += ". `perch login` gives an agent's rights only; for more, set PERCH_URL and PERCH_API_KEY"
	}
	return refusal
}

// Do makes a request, and decodes its reply.
func Do[T any](ctx context.Context, c *Client, r Request) (T, error) {
	reply, _, err := decoded[T](ctx, c, r)
	return reply, err
}

// Get reads a path.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return Do[T](ctx, c, Request{Method: http.MethodGet, Path: path})
}

// List reads every page of a list.
func List[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	all := []T{}
	for more := true; more; {
		rows, header, err := decoded[[]T](ctx, c, Request{Method: http.MethodGet, Path: path})
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
		path, _, more = strings.Cut(strings.TrimPrefix(header.Get("Link"), "<"+v1.Prefix), ">")
	}
	return all, nil
}

func decoded[T any](ctx context.Context, c *Client, r Request) (reply T, header http.Header, err error) {
	body, header, err := c.Send(ctx, r)
	if err == nil && len(body) > 0 {
		if err = json.Unmarshal(body, &reply); err != nil {
			err = fmt.Errorf("%s did not answer as a Perch does: %w", c.URL, err)
		}
	}
	return reply, header, err
}
