package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"perch/localdev/client"
)

func TestOnlyWhatIsSafeAndMayPassIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		request       client.Request
		status, tries int
		body, want    string
	}{
		"a read":        {client.Request{Method: "GET"}, 503, 4, `{"error": "Busy"}`, "Busy"},
		"a keyed write": {client.Request{Method: "POST", Header: http.Header{"Idempotency-Key": {"k"}}}, 429, 4, "", "429"},
		"another write": {client.Request{Method: "POST"}, 503, 1, "<html>", "is PERCH_URL the address of a Perch?"},
		"a wrong key":   {client.Request{Method: "GET"}, 401, 1, `{"error": "No"}`, "set PERCH_API_KEY"},
		"a redirect":    {client.Request{Method: "POST", Repeatable: true}, 302, 1, "", "302 Found"},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				tries.Add(1)
				w.Header().Set("Location", "/login")
				w.WriteHeader(c.status)
				_, _ = w.Write([]byte(c.body))
			}))
			defer server.Close()
			perch := client.New(server.URL, "key")
			if _, _, err := perch.Send(t.Context(), c.request); err == nil || !strings.Contains(err.Error(), c.want) || int(tries.Load()) != c.tries {
				t.Errorf("got %v after %d tries", err, tries.Load())
			}
		})
	}
}
