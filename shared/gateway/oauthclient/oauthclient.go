// Package oauthclient is Perch as the OAuth client of an upstream server: it
// finds the authorization server, registers there, and gets, refreshes and
// revokes tokens. It stores nothing: package account keeps what it returns.
//
// Every address passes the egress guard. Each error is a phrase about "its
// authorization server" or "its metadata", and holds no secret, nor more of an
// address than its origin.
package oauthclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"perch/shared/base/egress"
	"perch/shared/base/text"
)

const (
	// Timeout bounds each method that talks to a server, however many requests it makes.
	Timeout = 8 * time.Second

	maxDocumentBytes = 256 << 10
	// maxQuotedChars bounds what an error repeats of a server's own words.
	maxQuotedChars = 200
)

// Protocol talks to authorization servers.
type Protocol struct {
	guard *egress.Guard
	// direct follows no redirect, which would send a request's secrets on.
	direct *http.Client
}

// New returns a Protocol that connects through a guard.
func New(guard *egress.Guard) *Protocol {
	direct := *guard.Client()
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Protocol{guard: guard, direct: &direct}
}

// ErrUnreachable means that no answer came.
var ErrUnreachable = errors.New("could not be reached")

// unreachable describes an error of the network without the address, which net/http quotes in full.
func unreachable(subject string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s %w: it did not answer in time", subject, ErrUnreachable)
	}
	return fmt.Errorf("%s %w: %s", subject, ErrUnreachable, quote(egress.Scrub(err).Error()))
}

// quote makes a server's words fit on a line of a message.
func quote(said string) string { return text.Squeeze(text.Chars(said, maxQuotedChars)) }

// readJSON reports whether a reply's body is JSON of a value's shape, within the limit.
func readJSON(response *http.Response, into any) bool {
	return json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(into) == nil
}
