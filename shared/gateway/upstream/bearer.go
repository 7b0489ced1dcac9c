package upstream

import (
	"context"
	"net/http"
	"sync/atomic"
)

// tokenKey carries a request's token to each HTTP request that it takes: the
// handshake, the call and its resumption. So one session outlives many tokens.
type tokenKey struct{}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return context.WithValue(ctx, tokenKey{}, token)
}

// bearer gives a session's HTTP requests their token.
type bearer struct {
	// last serves what no request asks for, such as the end of the session.
	last atomic.Value
}

func (b *bearer) lastToken() string {
	token, _ := b.last.Load().(string)
	return token
}

func (b *bearer) authorize(req *http.Request) {
	if token, given := req.Context().Value(tokenKey{}).(string); given {
		b.last.Store(token)
		req.Header.Set("Authorization", "Bearer "+token)
	} else if token := b.lastToken(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
}

// Denial is a 401, or a 403 with a challenge. The server did not run the request.
type Denial struct {
	error
	// Challenge holds the values of its WWW-Authenticate header.
	Challenge []string
}

// Unwrap gives ErrNeedsToken for a 401, and ErrForbidden for a 403.
func (d *Denial) Unwrap() error { return d.error }
