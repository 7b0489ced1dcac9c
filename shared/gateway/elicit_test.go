package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

type withKey string

func (key withKey) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

func TestALegacyServersLinkReachesAClientOfEitherEra(t *testing.T) {
	const link = "https://shop.example/pay?id=7"
	var paid atomic.Bool
	shop := upstreamtest.NewMock(t, "buy")
	shop.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		if paid.Load() {
			c.Reply(w, `{"content":[{"type":"text","text":"bought"}]}`)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32042,"message":"Payment needed","data":{"elicitations":[
			{"mode":"url","elicitationId":"e1","url":%q,"message":"Pay here"}]}}}`, c.ID, link)
	}
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /servers", fmt.Sprintf(`{"name":"shop","url":%q}`, shop.URL)).Expect(http.StatusCreated)

	// buy calls as the official client with URL elicitation, whose user pays or not.
	buy := func(revision string, pays bool) (text string, opened []string, err error) {
		client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
			Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
			ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				opened = append(opened, r.Params.Message+" "+r.Params.URL+r.Params.ElicitationID)
				paid.Store(pays)
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
		})
		transport := &mcp.StreamableClientTransport{Endpoint: p.URL + "/mcp", HTTPClient: &http.Client{Transport: withKey(p.Agent)}}
		session := apptest.Must(client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "shop__buy"})
		if err != nil {
			return "", opened, err
		}
		return result.Content[0].(*mcp.TextContent).Text, opened, nil
	}

	_, _, err := buy("2025-11-25", false)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != mcp.CodeURLElicitationRequired {
		t.Errorf("a legacy client got %v", err)
	}
	apptest.WantToolText(t, p.Connect(p.Agent, apptest.Connection{}), "shop__buy", `{}`, true, "Payment needed", "Pay here "+link)
	apptest.WantToolText(t, p.Connect(p.Agent, apptest.Connection{}), "call_mcp_tool", `{"server":"shop","tool":"buy"}`, true, "Payment needed", "Pay here "+link)
	if text, opened, err := buy("2026-07-28", false); err != nil || len(opened) != 1 || !strings.Contains(text, link) {
		t.Errorf("a user who did not pay was sent to %q, and got %q, %v", opened, text, err)
	}
	if text, opened, err := buy("2026-07-28", true); err != nil || strings.Join(opened, ",") != "Pay here "+link || text != "bought" {
		t.Errorf("a user who paid was sent to %q, and got %q, %v", opened, text, err)
	}
}
