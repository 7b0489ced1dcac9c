//go:build integration && linux

package prooftest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/knowledge"
)

// A limit on the size of the server's files stands in for a full disk: it needs
// no privilege, and can be lifted.
func TestIntegrationAFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	server := perchtest.New(t).Serve("--tick", "100ms")
	var roomy unix.Rlimit
	must(t, unix.Prlimit(server.PID, unix.RLIMIT_FSIZE, nil, &roomy))
	l := newLoad(t, 3, func() *client.Client { return server.Admin })
	l.pause = 20 * time.Millisecond
	l.during(func() {
		for range 3 {
			l.awaitAnswers(100)
			must(t, unix.Prlimit(server.PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: roomy.Max}, nil))
			for _, write := range []client.Request{
				post("/status", v1.Report{Agent: "late", State: fleet.Running}),
				post("/embeddings/index", rest.Document{Ref: knowledge.Ref{Type: "note", Name: "late"}, Content: new("No room for this.")}),
			} {
				if err := l.try(write, nil); status(err) != http.StatusServiceUnavailable || !strings.Contains(err.Error(), "disk is full") {
					t.Errorf("%s on a full disk: %v", write.Path, err)
				}
			}
			for _, path := range []string{"/agents", "/errors", "/alerts/history", "/stats"} {
				if err := l.try(get(path), nil); err != nil {
					t.Errorf("%s on a full disk: %v", path, err)
				}
			}
			must(t, unix.Prlimit(server.PID, unix.RLIMIT_FSIZE, &roomy, nil))
		}
	})
	l.auditLive()
}
