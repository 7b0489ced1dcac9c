package deadline_test

import (
	"context"
	"testing"
	"time"

	"perch/shared/base/deadline"
)

func TestAStepNeedsALiveContextWithEnoughTime(t *testing.T) {
	anHour, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		name           string
		ctx            context.Context
		step           time.Duration
		within, allows bool
	}{
		{name: "no deadline", ctx: t.Context(), step: time.Hour, allows: true},
		{name: "a short step", ctx: anHour, step: time.Minute, allows: true},
		{name: "a long step", ctx: anHour, step: 2 * time.Hour, within: true},
		{name: "cancelled", ctx: cancelled, step: time.Minute},
	} {
		if within, allows := deadline.Within(c.ctx, c.step), deadline.Allows(c.ctx, c.step); within != c.within || allows != c.allows {
			t.Errorf("%s: Within is %t, and Allows is %t", c.name, within, allows)
		}
	}
}
