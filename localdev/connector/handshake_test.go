package connector_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

// hasInstructionsOf reports whether a session began with Perch's instructions, and with those of a sample server.
func (s session) hasInstructionsOf(server string) bool {
	s.t.Helper()
	text := s.InitializeResult().Instructions
	equal(s.t, "has Perch's own instructions", strings.Count(text, "call register_agent"), 1)
	return strings.Contains(text, "## Server "+server) && strings.Contains(text, "Read the notes")
}

func TestDistantPerchsInstructionsArePresentFromTheLastCopyIfNeedBe(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		r, options := newRig(t), clientOptions{revision: revision}
		sample := upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern)
		r.addUpstream("team", sample)
		var stall sync.RWMutex
		proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(r.perch.URL)))
		distant := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			stall.RLock()
			defer stall.RUnlock()
			time.Sleep(50 * time.Millisecond) // the distance
			proxy.ServeHTTP(w, request)
		}))
		r.Env = append(r.Env, "PERCH_URL="+distant.URL)
		equal(t, "in the first session", r.connect(options).hasInstructionsOf("team"), true)

		r.addUpstream("later", sample)
		stall.Lock()
		equal(t, "while Perch does not answer", r.connect(options).hasInstructionsOf("team"), true)
		stall.Unlock()
		perchtest.Eventually(t, "the late answer to be saved", func() bool {
			copies := must(filepath.Glob(filepath.Join(r.Dirs.State, "instructions", "[0-9a-f]*")))
			return strings.Contains(string(must(os.ReadFile(copies[0]))), "later")
		})

		distant.Close()
		equal(t, "while Perch is down", r.connect(options).hasInstructionsOf("later"), true)
		r.Env = append(r.Env, "PERCH_API_KEY="+r.perch.Viewer)
		equal(t, "under another key", r.connect(options).hasInstructionsOf("team"), false)
	}
}

func TestLocalPerchsInstructionsArePresentBeforeItStarts(t *testing.T) {
	m := perchtest.New(t)
	m.Write(m.Dirs.SettingsFile(), "daemon: {auto_start: false}")
	server := m.Serve()
	sample := gateway.NewServer{Name: "team", URL: upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern)}
	must(client.Post[gateway.Server](t.Context(), server.Admin, "/servers", sample))
	equal(t, "while it runs", connect(m, clientOptions{}).hasInstructionsOf("team"), true)
	server.Kill()
	equal(t, "while it is down", connect(m, clientOptions{}).hasInstructionsOf("team"), true)
}
