// Package retry says which of Perch's refusals may pass, and tries again after those.
package retry

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	v1 "perch/shared/api/v1"
)

// Passing reports whether the same request may succeed later.
func Passing(err error) bool {
	refusal, refused := errors.AsType[*v1.Error](err)
	return err != nil && (!refused || refusal.Status == http.StatusTooManyRequests || refusal.Status >= 500)
}

// Unauthorized reports whether err says that the credential no longer works.
func Unauthorized(err error) bool {
	refusal, refused := errors.AsType[*v1.Error](err)
	return refused && refusal.Status == http.StatusUnauthorized
}

// Policy says how long to keep trying. The pauses start at 100 ms and triple, with jitter.
type Policy struct {
	// Attempts and For bound the tries by number and by time. Zero sets no bound.
	Attempts uint
	For      time.Duration
	MaxPause time.Duration
}

// Brief outlasts a restart of Perch, and keeps nobody waiting for long.
var Brief = Policy{Attempts: 4, MaxPause: time.Second}

// Do calls try until it succeeds, its error is not one to try again after, a
// bound is reached or ctx ends. It returns the error of the last try.
func (r Policy) Do(ctx context.Context, again func(error) bool, try func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 3, RandomizationFactor: 0.25, MaxInterval: r.MaxPause}
	var last error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // last says more than that ctx ended
		last = try()
		if last != nil && !again(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(r.Attempts), backoff.WithMaxElapsedTime(r.For))
	return last
}
