package account_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault/keyfile"
	"perch/web/webtest"
)

func TestManyCallsOnFourInstancesMakeOneRefresh(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	var agents []apptest.Session
	for range 4 {
		agents = append(agents, apptest.Start(t, w.Beside).Connect(ana.Key, apptest.Connection{}))
		w.wantCaller(agents[len(agents)-1], "ana")
	}
	// First Perch knows that the token has expired, and then it learns so from a 401.
	for _, passed := range []time.Duration{time.Hour, 0} {
		before := w.up.Counts()
		w.Clock.Add(passed)
		w.up.ExpireTokens()
		var calls sync.WaitGroup
		for i := range 32 {
			calls.Go(func() { w.wantCaller(agents[i%4], "ana") })
		}
		calls.Wait()
		after := w.up.Counts()
		want(t, "refreshes, calls and new sessions", fmt.Sprint(after.Refreshes-before.Refreshes, after.Calls-before.Calls, after.Sessions-before.Sessions), "1 32 0")
	}
}

// mortal is the table of an instance that is killed: from then on none of its writes arrives.
type mortal struct {
	table.Table
	// writesLeft counts the writes to accounts that still arrive.
	writesLeft atomic.Int64
}

func (m *mortal) Write(_ context.Context, ops ...table.Op) error {
	if strings.HasSuffix(ops[0].Item.PK, "#ACCOUNTS") && m.writesLeft.Add(-1) < 0 {
		panic(http.ErrAbortHandler)
	}
	return m.Table.Write(context.Background(), ops...)
}

func TestAKillDuringARefreshLosesOnlyAReplyThatWasNotStored(t *testing.T) {
	// The first write takes the lease, and the second stores the reply.
	for name, c := range map[string]struct {
		writes   int64
		reaches  bool
		survives bool
	}{
		"before the request arrives": {writes: 1, survives: true},
		"before the reply is stored": {writes: 1, reaches: true},
		"after the reply is stored":  {writes: 2, reaches: true, survives: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ana := w.user("ana", access.Member)
			w.add("")
			w.connect(ana)
			dying := &mortal{Table: w.Options.Table}
			dying.writesLeft.Store(c.writes)
			victim := apptest.Start(t, w.Beside, func(o *app.Options) { o.Table = dying })
			if !c.reaches {
				w.up.Set(at("/token", says(http.StatusBadGateway, "")))
			}
			w.Clock.Add(time.Hour)
			w.up.ExpireTokens()
			func() {
				defer func() { want(t, "killed", recover() != nil, c.writes == 1) }()
				caller := gateway.Caller{Principal: apptest.Must(victim.Access.Authenticate(t.Context(), access.KeyProof(ana.Key), access.Report))}
				_, _ = victim.Gateway.CallTool(t.Context(), caller, gateway.ToolCall{Server: "work", Tool: "whoami"})
			}()

			w.up.Set(upstreamtest.Protection{})
			w.Clock.Add(15 * time.Second) // the lease is over
			if !c.survives {
				w.press(ana, w.refusedWithLink(ana.agent, "work__whoami", "connected again", "invalid_grant"))
			}
			w.wantCaller(ana.agent, "ana")
		})
	}
}

func TestAReplyOutlastsTheTablesFaults(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	faulty := tabletest.Inject(w.Options.Table, 1, tabletest.Faults{})
	instance := apptest.Start(t, w.Beside, func(o *app.Options) { o.Table = faulty })
	agent := instance.Connect(ana.Key, apptest.Connection{})
	w.wantCaller(agent, "ana")
	w.up.Set(upstreamtest.Protection{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			faulty.Set(tabletest.Faults{Throttle: 0.4})
		} else {
			faulty.Set(tabletest.Faults{})
		}
		return false
	}})
	for faulty.Injected() == 0 {
		w.Clock.Add(time.Hour)
		w.wantCaller(agent, "ana")
	}
}

func TestOnePersonsTroubleHarmsNobodyElse(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	w.add("")
	w.connect(ana, bo)

	w.up.EndGrantsOf("ana")
	w.refusedWithLink(ana.agent, "work__whoami", "connected again")
	link := w.refusedWithLink(ana.agent, "work__whoami", "invalid_grant")
	want(t, "refreshes of a dead grant", w.up.Counts().Refreshes, 1)
	w.wantCaller(bo.agent, "bo")
	want(t, "health", w.server().Health, gateway.Healthy)
	w.Do(w.Admin, "GET /servers/work/accounts", nil).Expect(http.StatusOK, "needs_reconnect")
	w.press(ana, link)

	w.up.Set(upstreamtest.Protection{CallScope: "write"})
	link = w.refusedWithLink(ana.agent, "work__whoami", "more access", "write")
	w.Do(bo.Key, "GET /accounts", nil).Expect(http.StatusOK, `"status":"connected"`)
	w.press(ana, link).Expect("#account", "read write")
	w.wantCaller(ana.agent, "ana")

	// A scope that was asked for, and not granted, is not asked for in a circle.
	w.up.Set(at("/mcp", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
		w.WriteHeader(http.StatusForbidden)
	}))
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "not granted")
	want(t, "health", w.server().Health, gateway.Healthy)
}

func TestAnAuthorizationServerThatIsDownCostsNoAccount(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	w.up.Set(at("/token", says(http.StatusServiceUnavailable, `{"error":"temporarily_unavailable"}`)))
	w.Clock.Add(time.Hour - 30*time.Second)
	w.wantCaller(ana.agent, "ana") // with the old token, which has a moment left
	w.Clock.Add(time.Minute)
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "was not called", "temporarily_unavailable")
	w.up.Set(upstreamtest.Protection{})
	w.wantCaller(ana.agent, "ana")
}

func TestACallThatMayHaveRunIsNotRepeatedAfterA401(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	w.wantCaller(ana.agent, "ana")
	var calls atomic.Int32
	// The stream of the call breaks off, and the token is refused when Perch asks for the rest.
	w.up.Set(at("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		calls.Add(1)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 1\ndata:\n\n")
	}))
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "may have run")
	want(t, "calls", calls.Load(), 1)
}

func TestAServersErrorsRepeatNoToken(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	w.wantCaller(ana.agent, "ana")
	for _, body := range []string{
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"bad %[1]s","data":{"sent":"%[1]s"}}}`,
		strings.Repeat("x", 170) + ` %[1]s`,
	} {
		w.up.Set(at("/mcp", func(w http.ResponseWriter, r *http.Request) {
			status := http.StatusOK
			if body[0] != '{' {
				status = http.StatusBadGateway
			}
			says(status, fmt.Sprintf(body, r.Header.Get("Authorization")))(w, r)
		}))
		reply := w.Do(ana.Key, "POST //mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"work__whoami"}}`).Expect(http.StatusOK, "[redacted]")
		for _, secret := range w.up.Issued() {
			wantNone(t, "the reply", string(reply.Body), secret[:10])
		}
	}
}

func TestTokensAreDeletedAndRevoked(t *testing.T) {
	for name, end := range map[string]func(*world, user){
		"by their holder": func(_ *world, u user) {
			u.browser.Open("/accounts/work").Submit("/accounts/work/disconnect").Expect(".notice.ok", "deleted and revoked")
		},
		"by their agent": func(w *world, u user) {
			w.Do(u.Key, "DELETE /accounts/work", nil).Expect(http.StatusOK, `"revoked":true`)
		},
		"by an admin": func(w *world, _ user) {
			w.Do(w.Admin, "DELETE /servers/work/accounts/ana@example.com", nil).Expect(http.StatusOK)
			w.Do(w.Admin, "GET /audit", nil).Expect(http.StatusOK, "ana@example.com on server work")
		},
		"with the person": func(w *world, u user) { w.Do(w.Admin, "DELETE /people/"+u.ID, nil).Expect(http.StatusNoContent) },
		"with the server": func(w *world, _ user) {
			w.Do(w.Admin, "DELETE /servers/work", nil).Expect(http.StatusNoContent)
			want(w.t, "what is left", len(w.stored("upstream registration", "vetted entries")), 0)
		},
		"for other scopes": func(w *world, _ user) {
			w.Do(w.Admin, "PATCH /servers/work", `{"scopes":"less"}`).Expect(http.StatusOK)
		},
		"for a fixed token": func(w *world, _ user) {
			w.Do(w.Admin, "PATCH /servers/work", `{"headers":{"Authorization":"Bearer fixed"}}`).Expect(http.StatusOK, "rejected its token")
		},
		"for a new address": func(w *world, u user) {
			moved, sent := upstreamtest.NewProtected(w.t), atomic.Bool{}
			moved.Set(upstreamtest.Protection{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
				sent.CompareAndSwap(false, r.Header.Get("Authorization") != "")
				return false
			}})
			w.Do(w.Admin, "PATCH /servers/work", `{"url":"`+moved.URL+`"}`).Expect(http.StatusOK, moved.Issuer)
			w.refusedWithLink(u.agent, "work__whoami")
			want(w.t, "a token was sent", sent.Load(), false)
		},
		"by the hourly job, after a crash": func(w *world, _ user) {
			if err := w.Table.Write(w.t.Context(), table.Remove(w.stored("server")[0].Key)); err != nil {
				w.t.Fatal(err)
			}
			w.Clock.Add(time.Hour)
			w.RunJobs("catalog")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ana := w.user("ana", access.Member)
			w.add("")
			w.connect(ana)
			w.wantAccounts(1)
			end(w, ana)
			w.wantAccounts(0)
		})
	}
}

func TestDeletingAWorkspaceRevokesItsTokens(t *testing.T) {
	w := newWorld(t)
	root := w.Admin
	w.Admin = w.Workspace("lab")
	w.add("")
	w.connect(w.withKeys("solo"))
	w.wantAccounts(1)
	w.Do(root, "GET /servers/work/accounts", nil).Expect(http.StatusNotFound)
	w.Do(root, "DELETE /workspaces/lab", nil)
	w.RunJobs("retention")
	w.wantAccounts(0)
}

func TestAFailedRevocationStillDeletesAndSaysSo(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	w.up.Set(at("/revoke", says(http.StatusInternalServerError, "")))
	w.Do(ana.Key, "DELETE /accounts/work", nil).Expect(http.StatusOK, `"revoked":false`, "HTTP 500")
	want(t, "accounts", len(w.stored("upstream account")), 0)
}

func TestANewAuthorizationServerGetsNothingOfTheOldOnes(t *testing.T) {
	for _, given := range []bool{false, true} {
		t.Run(fmt.Sprint("given client ", given), func(t *testing.T) {
			w := newWorld(t)
			ana, more := w.user("ana", access.Member), ""
			if given {
				more = `,"client_id":"` + upstreamtest.GivenClientID + `","client_secret":"` + upstreamtest.GivenClientSecret + `"`
			}
			w.add(more)
			w.connect(ana)
			moved, secrets := upstreamtest.NewProtected(t), append(w.up.Issued(), upstreamtest.GivenClientID)
			moved.Set(upstreamtest.Protection{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
				_ = r.ParseForm()
				wantNone(t, "a request to the new one", fmt.Sprint(r.Form, r.Header), secrets...)
				return false
			}})
			w.up.Set(upstreamtest.Protection{Resource: func(m map[string]any) { m["authorization_servers"] = []string{moved.Issuer} }})
			w.up.EndGrantsOf("ana")
			page := w.press(ana, w.refusedWithLink(ana.agent, "work__whoami"))
			if given {
				page.Expect(".notice.bad", "is now at "+moved.Issuer, "an admin has to")
			} else {
				want(t, "registrations there", moved.Counts().Registrations, 1)
			}
		})
	}
}

func TestALostKeyAsksToConnectAgain(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	w.connect(ana)
	w.Perch = apptest.Start(t, w.Beside, func(o *app.Options) { o.KeyStore = keyfile.In(t.TempDir()) })
	ana.agent, ana.browser = w.Connect(ana.Key, apptest.Connection{}), webtest.Visitor(t, w.URL).Holding(ana.SignIn)
	w.Do(ana.Key, "GET /accounts", nil).Expect(http.StatusOK, "needs_reconnect")
	w.press(ana, w.refusedWithLink(ana.agent, "work__whoami", "no longer has the key"))
	w.wantCaller(ana.agent, "ana")
}
