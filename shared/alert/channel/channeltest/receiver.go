// Package channeltest stands in, on loopback, for the services that alerts go
// to. Each receiver enforces its service's documented limits and answers with
// that service's errors. It shares no code with the channels that it checks.
package channeltest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Token is the secret part of every receiver's URL or recipient. A test can
// look for it where no secret should be.
const Token = "S3CRET0123456789abcdefghijklmnop"

// Post is a request that a receiver accepted.
type Post struct {
	Header http.Header
	Body   string
}

// Receiver is one endpoint of one service.
type Receiver struct {
	// URL and Recipient are what to put in a rule.
	URL, Recipient string

	service  service
	mu       sync.Mutex
	script   []http.HandlerFunc
	accepted []Post
	requests int
	arrived  chan struct{}
}

// New starts a receiver for a channel_type, other than email, until the test ends.
func New(t testing.TB, kind string) *Receiver {
	t.Helper()
	service, known := services[kind]
	if !known {
		t.Fatalf("no receiver for %q", kind)
	}
	r := &Receiver{service: service, Recipient: service.recipient, arrived: make(chan struct{})}
	server := httptest.NewServer(r)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.URL = server.URL + service.path
	return r
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	r.mu.Lock()
	r.requests++
	var handle http.HandlerFunc
	if len(r.script) > 0 {
		handle, r.script = r.script[0], r.script[1:]
	} else {
		answer := r.service.judge(req, body)
		if answer.status/100 == 2 {
			r.accepted = append(r.accepted, Post{req.Header, string(body)})
		}
		handle = answer.write
	}
	close(r.arrived)
	r.arrived = make(chan struct{})
	r.mu.Unlock()
	handle(w, req)
}

// Answer has the next n requests handled by h, and not accepted.
func (r *Receiver) Answer(n int, h http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script = append(r.script, slices.Repeat([]http.HandlerFunc{h}, n)...)
}

// Heal drops the answers that have not been given yet.
func (r *Receiver) Heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script = nil
}

// Fail answers the next n requests with a bare status.
func (r *Receiver) Fail(n, status int) { r.Answer(n, reply{status: status}.write) }

// Throttle answers the next n requests as the service does when past its rate limit.
func (r *Receiver) Throttle(n int, seconds float64) { r.Answer(n, r.service.throttled(seconds).write) }

// Revoke answers the next n requests as the service does once the webhook or key is deleted.
func (r *Receiver) Revoke(n int) { r.Answer(n, r.service.revoked.write) }

// Hang leaves the next n requests unanswered until their sender gives up.
func (r *Receiver) Hang(n int) {
	r.Answer(n, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
}

// Accepted returns the requests accepted so far, oldest first.
func (r *Receiver) Accepted() []Post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.accepted)
}

// Requests counts every request so far, accepted or not.
func (r *Receiver) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Await returns once n requests in all have arrived, and fails the test after a minute.
func (r *Receiver) Await(t testing.TB, n int) {
	t.Helper()
	deadline := time.After(time.Minute)
	for {
		r.mu.Lock()
		have, arrived := r.requests, r.arrived
		r.mu.Unlock()
		if have >= n {
			return
		}
		select {
		case <-arrived:
		case <-deadline:
			t.Fatalf("%d requests arrived, want %d", have, n)
		}
	}
}

// Bodies decodes the requests that r has accepted.
func Bodies[T any](t testing.TB, r *Receiver) []T {
	t.Helper()
	var bodies []T
	for _, post := range r.Accepted() {
		var body T
		if err := json.Unmarshal([]byte(post.Body), &body); err != nil {
			t.Fatal(err)
		}
		bodies = append(bodies, body)
	}
	return bodies
}

type reply struct {
	status     int
	body       string
	retryAfter string
}

func (r reply) write(w http.ResponseWriter, _ *http.Request) {
	if r.retryAfter != "" {
		w.Header().Set("Retry-After", r.retryAfter)
	}
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.body)
}
