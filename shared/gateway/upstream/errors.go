package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// The ways in which a request fails without an answer. Each text completes a
// sentence that starts with the server's name, and none holds a secret.
var (
	ErrNeedsToken  = errors.New("needs a token")
	ErrForbidden   = errors.New("answered HTTP 403 Forbidden")
	ErrUnreachable = errors.New("could not be reached")
	ErrTimeout     = errors.New("did not answer in time")
	ErrHungUp      = errors.New("closed the connection before it answered")
	ErrTooLarge    = errors.New("sent too much")
	ErrMalformed   = errors.New("sent a reply that is not valid MCP")
)

// ErrTokenRejected is ErrNeedsToken from a server that was sent one.
var ErrTokenRejected = fmt.Errorf("rejected the token that it was sent, and %w", ErrNeedsToken)

// errStale means that the request was not run, because the session is gone.
// It is the only failure after which a request is sent again.
var errStale = errors.New("keeps forgetting its session")

// statusError is an HTTP refusal that holds no JSON-RPC answer.
type statusError struct {
	status int
	detail string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("answered HTTP %d %s", e.status, http.StatusText(e.status))
	if e.detail != "" {
		text += ": " + e.detail
	}
	return text
}

// Is lets a 403 be known as ErrForbidden.
func (e *statusError) Is(target error) bool {
	return target == ErrForbidden && e.status == http.StatusForbidden
}

// interrupted says why a context ended, in this package's terms.
func interrupted(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrTimeout
	}
	return ctx.Err()
}

func tooLarge(what string, limit int) error {
	return fmt.Errorf("%w: the limit for %s is %d MiB", ErrTooLarge, what, limit>>20)
}
