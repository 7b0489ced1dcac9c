//go:build integration

package prooftest

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
)

// awaitAnswers returns once Perch has answered n more requests.
func (l *load) awaitAnswers(n int) {
	goal := l.answered.Load() + int64(n)
	perchtest.Eventually(l.t, "more answers", func() bool { return l.answered.Load() >= goal || l.t.Failed() })
}

func TestIntegrationNothingIsLostToKill9(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	var server atomic.Pointer[perchtest.Server]
	server.Store(m.Serve("--tick", "100ms"))
	l := newLoad(t, 4, func() *client.Client { return server.Load().Admin })
	l.pause = 10 * time.Millisecond
	random := rand.New(rand.NewPCG(9, 9))
	l.during(func() {
		for range 25 {
			l.awaitAnswers(random.IntN(120))
			server.Load().Kill()
			server.Store(m.Serve("--tick", "100ms"))
		}
	})
	if l.failed.Load() == 0 {
		t.Fatal("no request was cut off")
	}
	l.auditLive()
}
