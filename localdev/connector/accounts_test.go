package connector_test

import (
	"errors"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

func TestAServersToolsAppearOnceItsAccountIsConnected(t *testing.T) {
	r, protected := newRig(t), upstreamtest.NewProtected(t)
	r.perch.Do(r.perch.Admin, "POST /servers", `{"name":"diary","url":"`+protected.URL+`"}`).Expect(201)
	changed := make(chan struct{}, 4)
	s := r.connect(clientOptions{changed: changed})
	s.lists("diary__perch_connect", "-diary__whoami")
	s.refused("diary__perch_connect", `{}`, r.perch.URL+"/accounts/diary")

	_, err := r.connect(clientOptions{opensLinks: true}).CallTool(t.Context(), &mcp.CallToolParams{Name: "diary__whoami"})
	refusal, _ := errors.AsType[*jsonrpc.Error](err)
	equal(t, "a client that opens links is asked to", refusal != nil && refusal.Code == mcp.CodeURLElicitationRequired, true)

	protected.SignInAs("ana")
	webtest.Visitor(t, r.perch.URL).SignIn(r.perch.Admin).Connect("diary")
	s.ok("diary__whoami", `{}`, "ana as ana")
	<-changed
	s.lists("-diary__perch_connect", "diary__whoami")
}
