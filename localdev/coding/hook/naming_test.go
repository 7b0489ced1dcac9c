package hook_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// clone makes a working copy in a folder of the machine's home, with a remote unless that is "".
func (r *replay) clone(folder, remote string) {
	config := ""
	if remote != "" {
		config = "[remote \"origin\"]\n\turl = " + remote + "\n"
	}
	r.machine.Write(filepath.Join(r.machine.Home, folder, ".git", "HEAD"), "ref: refs/heads/main\n")
	r.machine.Write(filepath.Join(r.machine.Home, folder, ".git", "config"), config)
}

// promptIn gives a session in a folder of the machine's home a prompt.
func (r *replay) promptIn(folder, session string) (answer string) {
	r.T.Helper()
	defer r.deliver()
	return r.spool("codex", fmt.Sprintf(`{"hook_event_name": "UserPromptSubmit", "session_id": %q, "cwd": %q}`, session, filepath.Join(r.machine.Home, folder)))
}

func (r *replay) expectAgents(want ...string) {
	r.T.Helper()
	var got []string
	for _, agent := range apptest.Get[[]v1.Agent](r.Perch, "/agents") {
		var ids []string
		for _, run := range apptest.Get[[]v1.Run](r.Perch, "/agents/"+agent.ID+"/runs") {
			ids = append(ids, run.RunID)
		}
		slices.Sort(ids)
		got = append(got, agent.Name+": "+strings.Join(ids, " "))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.T.Fatalf("the agents are %q, want %q", got, want)
	}
}

func TestClonesShareAnAgentAndNamesakesStayApart(t *testing.T) {
	r := newReplay(t)
	r.clone("work", "https://ann:CANARYWORD@github.com/acme/shop.git")
	r.clone("again", "git@github.com:Acme/Shop")
	r.clone("other/shop", "git@github.com:rival/shop")
	r.clone("third/shop", "git@gitlab.com:rival/shop")
	r.promptIn("work/cart/total", "s1")
	r.promptIn("again", "s2")
	r.promptIn("other/shop", "s3")
	r.promptIn("third/shop", "s4")
	r.expectAgents("gitlab.com/rival/shop: s4", "rival/shop: s3", "shop: s1 s2")

	r.machine.Write(filepath.Join(r.machine.Home, "work/.git/HEAD"), "ref: refs/heads/fix-cart\n")
	r.promptIn("work", "s1")
	run := apptest.Get[[]v1.Run](r.Perch, agentPath(r.Perch, "shop")+"/runs")[1]
	if want := (v1.Origin{Client: "codex", Host: apptest.Must(os.Hostname()), Repository: "github.com/acme/shop", Branch: "fix-cart"}); run.Origin != want {
		t.Errorf("the run is from %+v, want %+v", run.Origin, want)
	}
	if strings.Contains(filesUnder(t, r.machine.Dirs.State), "CANARYWORD") {
		t.Error("the remote's password was kept")
	}

	r.stop(`{"run_id": "s1"}`)
	if answer := r.spool("codex", claudeEvent("s1", "PreToolUse", bash("t1", "ls"))); !strings.Contains(answer, "deny") {
		t.Errorf("a stop did not reach a repository's session: %q", answer)
	}
	r.deliver()
	r.Do(r.Admin, "DELETE "+agentPath(r.Perch, "shop"), nil).Expect(204)
	r.promptIn("again", "s5")
	r.expectAgents("Shop: s5", "gitlab.com/rival/shop: s4", "rival/shop: s3")
}

func TestARepositoryTakesTheAgentThatHasItsHistory(t *testing.T) {
	r := newReplay(t)
	r.promptIn("shop", "old1") // by its folder's name, as every session of format 1
	r.promptIn("my-till", "old2")
	r.clone("elsewhere", "git@github.com:acme/shop")
	r.clone("my-till", "git@github.com:acme/till")
	r.clone("fresh", "")
	r.promptIn("elsewhere", "new1")
	r.promptIn("my-till/src", "new2")
	r.promptIn("fresh/src", "unpushed")
	r.clone("fresh", "git@github.com:acme/fresh")
	r.promptIn("fresh", "pushed")
	r.promptIn("fresh", "unpushed")
	r.expectAgents("fresh: pushed unpushed", "my-till: new2 old2", "shop: new1 old1")

	r.clone("other/fresh", "")
	r.promptIn("other/fresh", "namesake")
	r.expectAgentCount(4)

	r.machine.Write(filepath.Join(r.machine.Home, "elsewhere/.perch/settings.yml"), "agent: checkout\n")
	r.promptIn("elsewhere/src", "named")
	if got := runs(r.Perch, "checkout"); got != "named working" {
		t.Errorf("the repository's own setting gave %q", got)
	}
}

func TestRegisteringACheckoutGivesItsAgentsName(t *testing.T) {
	r := newReplay(t)
	r.Do(r.Agent, "POST /agents/register", `{"name": "repository:github.com/acme/shop#1a2b3c4d/work"}`).Expect(201, `"name":"shop"`)
}

func (r *replay) expectAgentCount(want int) {
	r.T.Helper()
	if agents := apptest.Get[[]v1.Agent](r.Perch, "/agents"); len(agents) != want {
		r.T.Fatalf("want %d agents, got %+v", want, agents)
	}
}

func TestFirstSessionsAtOnceGiveEachRepositoryOneAgent(t *testing.T) {
	r := newReplay(t)
	var sessions sync.WaitGroup
	for i := range 6 {
		sessions.Go(func() {
			name := fmt.Sprintf("repository:github.com/team%d/api#%d/api", i%2, i)
			results, err := r.client().Report(t.Context(), v1.Report{Kind: "heartbeat", Agent: name, RunID: fmt.Sprint(i)})
			if err != nil || results[0].Error != "" {
				t.Errorf("%+v, %v", results, err)
			}
		})
	}
	sessions.Wait()
	r.expectAgentCount(2)
}

func TestTheConnectorAndPerchRunTellTheirOriginToo(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, realClock)
	r := &replay{Perch: p, machine: perchtest.New(t).Use(p.URL, p.Agent)}
	r.clone("project", "https://ann:CANARYWORD@github.com/acme/shop")
	r.machine.Write("notes.txt", "hello")
	r.machine.Run("run", "--name", "nightly", "--", "true").Expect(0)
	session := connect(t, r.machine.Command("connect"))
	for _, call := range [][2]string{
		{"read_file", `{"path": "notes.txt"}`}, {"post_status", fmt.Sprintf(`{"agent_id": %q, "state": "running"}`, p.Register("helper"))},
	} {
		apptest.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: call[0], Arguments: json.RawMessage(call[1])}))
	}
	for agent, client := range map[string]string{"nightly": "perch-run", "shop": "test", "helper": "test"} {
		want := v1.Origin{Client: client, Host: apptest.Must(os.Hostname()), Repository: "github.com/acme/shop", Branch: "main"}
		if got := apptest.Get[[]v1.Run](p, agentPath(p, agent)+"/runs"); len(got) != 1 || got[0].Origin != want {
			t.Errorf("%s has %+v, want one run from %+v", agent, got, want)
		}
	}
}
