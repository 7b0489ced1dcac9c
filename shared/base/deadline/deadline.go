// Package deadline tells a job whether it has time for its next step. Lambda ends
// an invocation at its deadline, so a job stops early and leaves the rest due.
package deadline

import (
	"context"
	"time"
)

// Within reports whether the context's deadline is less than d away. It is false if there is none.
func Within(ctx context.Context, d time.Duration) bool {
	at, bounded := ctx.Deadline()
	return bounded && time.Until(at) < d
}

// Allows reports whether the context has not ended, and will last for d.
func Allows(ctx context.Context, d time.Duration) bool {
	return ctx.Err() == nil && !Within(ctx, d)
}
