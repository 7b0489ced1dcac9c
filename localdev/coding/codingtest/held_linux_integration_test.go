//go:build integration

package codingtest_test

import (
	"context"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"perch/localdev/client"
	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

const phoneWidth, phoneHeight = 390, 844

// The client's first call waits its 10 s in vain. It is approved on a phone before the second.
func TestIntegrationAClientIsHeldAtAGatewayToolAndApprovedOnAPhone(t *testing.T) {
	// These flags keep the client from asking about the tool itself.
	for name, allow := range map[string][]string{
		"claude": {"--allowedTools", "mcp__perch__ops__deploy", "--output-format", "json", "-p"},
		"codex":  append(slices.Clone(drivers["codex"].args), "-c", `mcp_servers.perch.tools.ops__deploy.approval_mode="approve"`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			codingtest.Isolate(t, func(t *testing.T) {
				r, server := newRig(t, name), upstreamtest.NewMock(t, "deploy")
				server.OnCall = func(w http.ResponseWriter, _ *http.Request, call upstreamtest.Call) {
					call.Reply(w, `{"content":[{"type":"text","text":"Release 41 is live"}]}`)
				}
				r.args = allow
				key := r.holdTools(server.URL)

				toldToCallAgain, approved := make(chan struct{}), make(chan struct{})
				deploy := modeltest.Do("ops__deploy", `{"to": "production", "release": 41}`)
				again := deploy
				again.Before = func(ctx context.Context) {
					close(toldToCallAgain)
					select {
					case <-approved:
					case <-ctx.Done():
					}
				}
				session := r.begin(deploy, again)
				select {
				case <-toldToCallAgain:
				case <-time.After(3 * time.Minute):
					t.Fatal("the held call never returned")
				}
				r.expectHealth("waiting permission")
				r.expectModelWasTold("Call again, with exactly the same arguments")
				if calls := server.Counts().Calls; calls > 0 {
					t.Fatalf("the server had %d calls before any approval", calls)
				}

				page := approveOnPhone(t, r.admin.URL, key)
				close(approved)
				for _, text := range []string{"Call deploy on ops?", `"to": "production"`, "project"} {
					if !strings.Contains(page, text) {
						t.Errorf("the inbox lacks %q:\n%s", text, page)
					}
				}
				session.Wait().Expect(0)
				r.expectModelWasTold("Release 41 is live")
				r.expectEnd("succeeded")
				r.expectCalls("ops__deploy success")
				if calls := server.Counts().Calls; calls != 1 {
					t.Errorf("the server had %d calls", calls)
				}
			})
		})
	}
}

// holdTools adds a server whose tools are held, and returns the key of a person who can approve them.
func (r *rig) holdTools(url string) (key string) {
	ctx := r.T.Context()
	apptest.Must(client.Post[gateway.Server](ctx, r.admin, "/servers", gateway.NewServer{Name: "ops", URL: url}))
	filter := map[string]any{"server": "ops", "ask_unless_read_only": true}
	apptest.Must(client.Do[gateway.Policy](ctx, r.admin, client.Request{Method: http.MethodPut, Path: "/gateway/policy/servers", Body: filter}))
	return apptest.Must(client.Post[rest.CreatedKey](ctx, r.admin, "/keys", map[string]string{"label": "me", "role": "admin"})).Secret
}

func (r *rig) expectModelWasTold(text string) {
	r.T.Helper()
	if !slices.ContainsFunc(r.model.Requests(), func(request modeltest.Request) bool { return strings.Contains(string(request.Body), text) }) {
		r.T.Errorf("the model was never told %q", text)
	}
}

// approveOnPhone signs in, approves the one call in the inbox, and returns what the inbox showed of it.
func approveOnPhone(t *testing.T, url, key string) (card string) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("this test needs Chromium, which .ci/parts/browser.sh installs: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute), chromedp.Env("HOME="+t.TempDir()))
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	defer stopBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()

	const approve = "button[value=approve]"
	apptest.Must(0, chromedp.Do(ctx, chromedp.EmulateViewport(phoneWidth, phoneHeight, chromedp.EmulateMobile)))
	apptest.Must(chromedp.Run(ctx, chromedp.Navigate(url+"/inbox")))
	apptest.Must(0, chromedp.Do(ctx, chromedp.SendKeys("[name=api_key]", key+"\r"), chromedp.WaitVisible(approve)))
	card = apptest.Must(chromedp.Run(ctx, chromedp.Text("article")))
	if width := apptest.Must(chromedp.Run(ctx, chromedp.Evaluate[int]("document.documentElement.scrollWidth"))); width > phoneWidth {
		t.Errorf("the inbox is %d pixels wide", width)
	}
	apptest.Must(0, chromedp.Do(ctx, chromedp.Click(approve), chromedp.WaitVisible(".notice.ok")))
	return card
}
