//go:build integration

package cloudtest

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

// member invites a person, and returns their browser once they have accepted.
func (d *deployed) member(t *testing.T, email string) *webtest.Person {
	invited := apptest.Decode[rest.InvitedPerson](d.client(t).Do(d.admin, "POST /people", fmt.Sprintf(`{"email":%q,"role":"member"}`, email)))
	return webtest.Visitor(t, d.URL).Join(invited.InvitationURL)
}

// beginCall makes a call that may wait for a person. The function that it returns gives the result's text.
func beginCall(t *testing.T, session apptest.Session, name string, args map[string]any) (result func() string) {
	texts := make(chan string, 1)
	go func() {
		reply, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			texts <- err.Error()
			return
		}
		texts <- reply.Content[0].(*mcp.TextContent).Text
	}()
	return func() string { return <-texts }
}

func (s *story) pendingQuestion(t *testing.T) v1.Question {
	s.await(t, "/questions?status=pending", `"status":"pending"`)
	return apptest.Get[[]v1.Question](s.client(t), "/questions?status=pending")[0]
}

func (s *story) question(t *testing.T) {
	person := s.member(t, "ana@example.com")
	session := s.client(t).Connect(s.agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"restorer"}, "X-Perch-Run": {"one"}}})
	asked := beginCall(t, session, "ask_person", map[string]any{"question": "Which region should I restore first?"})

	q := s.pendingQuestion(t)
	person.Open(ask.Path(q.ID)).Expect("main", "Which region").Submit(ask.Path(q.ID)+"/answer", "answer", "The nearest one")
	says(t, asked(), q.ID)
	tool(t, session, "get_answer", fmt.Sprintf(`{"id":%q}`, q.ID), "The nearest one", "ana@example.com")
}

func (s *story) heldCall(t *testing.T) {
	p, person, server := s.client(t), s.member(t, "bea@example.com"), upstreamtest.NewMock(t, "release")
	p.Do(p.Admin, "POST /servers", fmt.Sprintf(`{"name":"ops","url":%q}`, server.URL)).Expect(http.StatusCreated)
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"ops","ask":["release"]}`).Expect(http.StatusOK)
	session := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"releaser"}, "X-Perch-Run": {"one"}}})
	const heldArgument = "the-cluster-in-the-cellar"
	arguments := map[string]any{"to": heldArgument}
	s.secrets = append(s.secrets, heldArgument)
	called := beginCall(t, session, "ops__release", arguments)

	q := s.pendingQuestion(t)
	for _, it := range s.items(t) {
		if bytes.Contains(it.Data, []byte(heldArgument)) {
			t.Errorf("%v holds the call's arguments in clear", it.Key)
		}
	}
	page := person.Open(ask.Path(q.ID)).Expect("main", heldArgument)
	if server.Counts().Calls != 0 {
		t.Fatal("the call ran before its approval")
	}
	page.Submit(ask.Path(q.ID)+"/answer", "decision", "approve")
	// A request that has waited may have too little time left for the call, and then says to repeat it.
	if strings.Contains(called(), "Call again") {
		tool(t, session, "ops__release", fmt.Sprintf(`{"to":%q}`, heldArgument))
	}

	repeated := beginCall(t, session, "ops__release", arguments)
	again := s.pendingQuestion(t)
	person.Open(ask.Path(again.ID)).Submit(ask.Path(again.ID)+"/answer", "decision", "deny")
	if text := repeated(); server.Counts().Calls != 1 {
		t.Errorf("one approval allowed %d calls; the repeat got %s", server.Counts().Calls, text)
	}
}
