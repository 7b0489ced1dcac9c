package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"perch/infra/awstest"
)

// The cloud test has a new account, on an emulator. These are the other cases.
func TestOnlyLimitsThatMatterAreWarnedOf(t *testing.T) {
	const roomy = `{"AccountLimit":{"ConcurrentExecutions":1000,"UnreservedConcurrentExecutions":900}`
	for name, c := range map[string]struct {
		status          int
		reply, mailFrom string
		want            []string
	}{
		"an established account":   {http.StatusOK, roomy + `,"ProductionAccessEnabled":true}`, "perch@example.com", nil},
		"a sandbox, but no mail":   {http.StatusOK, roomy + `,"ProductionAccessEnabled":false}`, "", nil},
		"others reserve the quota": {http.StatusOK, `{"AccountLimit":{"ConcurrentExecutions":1000,"UnreservedConcurrentExecutions":10}}`, "", []string{"only 10 invocations"}},
		"no permission to look":    {http.StatusForbidden, `{}`, "perch@example.com", []string{"quota could not be read", "sandbox could not be read"}},
	} {
		account := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.reply)
		}))
		t.Cleanup(account.Close)
		if got := limitWarnings(t.Context(), awstest.Config(account.URL), c.mailFrom); !slices.EqualFunc(got, c.want, strings.Contains) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
