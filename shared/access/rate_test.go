package access_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/base/fault"
)

func TestARateHoldsAcrossInstancesForEachSenderAndForAll(t *testing.T) {
	p := apptest.Start(t)
	instances := []*access.Service{p.Access, apptest.Start(t, p.Beside).Access}
	rate := access.Rate{Name: "test", Window: time.Minute, PerSender: 2, Total: 7}
	for i, step := range []struct {
		peer, forwarded string
		wait            time.Duration
		retryAfter      string
	}{
		{peer: "192.0.2.1:1"},
		{peer: "192.0.2.1:2", wait: 20 * time.Second},
		{peer: "192.0.2.1:3", forwarded: "192.0.2.9", retryAfter: "40"},
		{peer: "127.0.0.1:1", forwarded: "192.0.2.9, 192.0.2.1", retryAfter: "40"},
		{peer: "127.0.0.1:1", forwarded: "192.0.2.1, 192.0.2.2"},
		{peer: "[2001:db8::1]:1"},
		{peer: "[2001:db8::2]:1"},
		{peer: "[2001:db8::3]:1", retryAfter: "60"},
		{peer: "192.0.2.3:1"},
		{peer: "192.0.2.4:1"},
		{peer: "192.0.2.5:1", retryAfter: "40"},
		{peer: "192.0.2.1:1", wait: 40 * time.Second},
	} {
		p.Clock.Add(step.wait)
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		r.RemoteAddr = step.peer
		r.Header.Set("X-Forwarded-For", step.forwarded)
		err := instances[i%2].LimitOpen(w, r, rate)
		if got := w.Header().Get("Retry-After"); got != step.retryAfter || fault.Is(err, fault.KindTooMany) != (got != "") {
			t.Errorf("step %d: Retry-After %q, %v", i, got, err)
		}
	}
}

func TestAStrangerIsLimitedAtEachEntranceAndStoresOnlyACount(t *testing.T) {
	p := apptest.Start(t)
	items := func() int { return len(apptest.Must(p.Table.Scan(t.Context(), "")).Items) }
	before := items()
	form := []string{"Content-Type", "application/x-www-form-urlencoded"}
	entrances := []string{"POST //login", "GET //login/sso", "GET //login/callback", "GET //login/link", "POST //login/link", "GET //invitation", "POST //invitation"}
	for i := range access.SignInRate.PerSender {
		if reply := p.Do("", entrances[i%len(entrances)], fmt.Sprintf("form_id=%d&token=x&api_key=x", i), form...); reply.Status != 401 && reply.Status != 404 {
			t.Fatalf("request %d: %d", i, reply.Status)
		}
	}
	for _, entrance := range entrances {
		p.Do("", entrance, "", form...).Expect(http.StatusTooManyRequests, "Try again in 60 seconds")
		p.Do("", entrance, strings.Repeat("x", access.MaxOpenBodyBytes+1), form...).Expect(http.StatusRequestEntityTooLarge, "64 KiB")
	}
	if stored := items() - before; stored != 1 {
		t.Errorf("%d items were stored", stored)
	}
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusOK)
}
