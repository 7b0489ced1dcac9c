//go:build integration

package cli_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

// One person's agent calls one server in turn with a fixed header and with that person's token.
func BenchmarkGatewayPersonalToken(b *testing.B) {
	perch, mock, protected := perchtest.New(b).Build().Serve(), upstreamtest.NewMock(b, "lookup"), upstreamtest.NewProtected(b)
	protected.Set(upstreamtest.Protection{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		authorized := r.URL.Path == "/mcp" && r.Header.Get("Authorization") != ""
		if authorized { // so that the server's own time is next to none
			mock.ServeHTTP(w, r)
		}
		return authorized
	}})
	for name, headers := range map[string]map[string]string{"fixed": gateway.BearerToken("a-token-that-an-admin-pasted"), "personal": nil} {
		if _, err := client.Post[gateway.Server](b.Context(), perch.Admin, "/servers", gateway.NewServer{Name: name, URL: protected.URL, Headers: headers}); err != nil {
			b.Fatal(err)
		}
	}
	invited, err := client.Post[struct {
		URL string `json:"invitation_url"`
	}](b.Context(), perch.Admin, "/people", map[string]string{"email": "ana@example.com", "role": "member"})
	if err != nil {
		b.Fatal(err)
	}
	ana := webtest.Visitor(b, perch.URL).Join(invited.URL)
	ana.Connect("personal")
	agent := gatewayPeer(perch, "builder")
	agent.header.Set("Authorization", "Bearer "+ana.Open("/me").Submit("/me/keys", "label", "laptop").Says(".secret pre"))

	times := map[string][]time.Duration{}
	for n := range int64(3000) {
		for _, name := range [][]string{{"fixed", "personal"}, {"personal", "fixed"}}[n%2] {
			took, err := agent.lookup(name+"__", n)
			if err != nil {
				b.Fatal(err)
			}
			times[name] = append(times[name], took)
		}
	}
	for name, took := range times {
		b.ReportMetric(gatewayMillis(took, 50), fmt.Sprintf("%s-p50-ms", name))
	}
	b.ReportMetric(100*(gatewayMillis(times["personal"], 50)/gatewayMillis(times["fixed"], 50)-1), "added-%")
}
