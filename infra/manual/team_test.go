package manual

import (
	"bufio"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// TestTeamGuide follows docs/team.md from its second step; infra/cloudtest runs the first. It runs
// the guide's own commands, and looks for each word that the guide has in bold on the pages that it passes.
func TestTeamGuide(t *testing.T) {
	guide := string(read(t, filepath.Join(root, "docs/team.md")))
	p := apptest.Start(t)
	var shown strings.Builder
	look := func(page webtest.Page) webtest.Page {
		shown.WriteString(page.Says("body"))
		return page
	}

	ada, bo := webtest.Visitor(t, p.URL).SignIn(p.Admin), webtest.Visitor(t, p.URL)
	invite := func(email, role string) (link string) {
		return look(ada.Open("/settings/people")).Submit("/settings/people", "email", email, "role", role).Says(".secret pre")
	}
	look(ada.Open(invite("ada@example.com", "admin"))).Submit("/invitation")
	ada.Open("/me").Expect("main", "ada@example.com, admin")
	bo.Join(invite("bo@example.com", "member"))

	laptop := perchtest.New(t)
	laptop.Env = append(laptop.Env, "SSH_CONNECTION=1") // so that no browser is opened
	for _, command := range regexp.MustCompile(`(?m)^perch (.+)$`).FindAllStringSubmatch(guide, -1) {
		args := strings.Fields(strings.ReplaceAll(command[1], "https://perch.example.com", p.URL))
		dialog := perchtest.Begin(t, laptop.Command(args...))
		if args[0] == "login" {
			link := dialog.Link(p.URL + "/")
			look(bo.Open(link))
			bo.Allow(link)
		}
		dialog.Wait().Expect(0)
	}

	tickets := upstreamtest.NewMock(t, "close_ticket")
	server := look(ada.Open("/servers")).Submit("/servers", "name", "tickets", "url", tickets.URL)
	look(server).Submit("/servers/tickets/ask")

	receiver := upstreamtest.NewMock(t)
	look(ada.Open("/alerts"))
	look(ada.Open("/alerts/new?condition=agent_waiting&channel_type=generic")).
		Submit("/alerts", "permission_only", "on", "webhook_url", receiver.URL)

	result := callThroughConnector(t, laptop, "tickets__close_ticket")
	var held []v1.Question
	perchtest.Eventually(t, "the call to be held", func() bool {
		held = apptest.Get[[]v1.Question](p, "/questions?status=pending")
		return len(held) > 0
	})
	p.RunJobs()
	ada.Open("/alerts/history").Expect("main", "close_ticket")
	if tickets.Counts().Calls != 0 {
		t.Fatal("the call ran before its approval")
	}
	look(bo.Open("/inbox")).Expect("main", "bo@example.com").Submit(ask.Path(held[0].ID)+"/answer", "decision", "approve")
	if reply := result(); tickets.Counts().Calls != 1 {
		t.Errorf("the approved call did not run: %s", reply)
	}
	ada.Open("/settings/audit").Expect("main", "approved by bo@example.com")

	for _, label := range regexp.MustCompile(`\*\*(.+?)\*\*`).FindAllStringSubmatch(guide, -1) {
		if !strings.Contains(shown.String(), label[1]) {
			t.Errorf("the guide names %q, which is on none of its pages", label[1])
		}
	}
}

// callThroughConnector begins a call as a coding client does. The function that it returns waits for the reply.
func callThroughConnector(t *testing.T, laptop *perchtest.Machine, tool string) (reply func() string) {
	connector := laptop.Command("connect", "--lean")
	input, output := apptest.Must(connector.StdinPipe()), bufio.NewReader(apptest.Must(connector.StdoutPipe()))
	if err := connector.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = connector.Wait()
	})
	replyTo := func(id int) string {
		for {
			if line := apptest.Must(output.ReadString('\n')); strings.Contains(line, fmt.Sprintf(`"id":%d,`, id)) {
				return line
			}
		}
	}
	fmt.Fprintln(input, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"guide","version":"1"}}}`)
	replyTo(1)
	fmt.Fprintf(input, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":{}}}`+"\n", tool)
	return func() string { return replyTo(2) }
}
