package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

// The reports go to one instance and the lists to another, where they share reads and decoded records.
func TestAListShowsTheReportBeforeItAmongOtherLists(t *testing.T) {
	p := apptest.Start(t)
	other := apptest.Start(t, p.Beside)
	var agents errgroup.Group
	for n := range 8 {
		id := p.Register(fmt.Sprint("worker-", n))
		agents.Go(func() error {
			for step := range 15 {
				message := fmt.Sprintf("step %d of %d.", step, n)
				p.Status(id, "run", fleet.Running, message)
				page, err := other.Fleet.Agents(t.Context(), access.DefaultWorkspace, fleet.Filter{}, paging.Request{})
				if err != nil {
					return err
				}
				if !slices.ContainsFunc(page.Rows, func(a fleet.AgentView) bool { return a.Message.Text == message }) {
					return fmt.Errorf("the list lacks %q", message)
				}
			}
			return nil
		})
	}
	if err := agents.Wait(); err != nil {
		t.Error(err)
	}
}

// A view has some kilobytes, so one that escapes is most of what a page of agents allocates.
func TestTranslatingAnAgentAllocatesOnlyWhatItShows(t *testing.T) {
	views := []fleet.AgentView{{LastSeen: apptest.Epoch, LastError: fleet.Preview{At: apptest.Epoch}}}
	const rounds = 1000
	var before, after runtime.MemStats
	var shown v1.Agent
	runtime.ReadMemStats(&before)
	for range rounds {
		shown = translate.Agent(views[0])
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / rounds; each > 1500 || shown.LastMessage == nil {
		t.Errorf("%d bytes were allocated for %+v", each, shown)
	}
}

func TestARowIsNoLargerThanItSays(t *testing.T) {
	p := apptest.Start(t)
	for i, text := range []string{"a", strings.Repeat("<\"\x01日\u2028\\", 25)} {
		quoted := string(apptest.Must(json.Marshal(text)))
		fill := func(body string) string { return strings.ReplaceAll(body, "TEXT", quoted) }
		p.Do(p.Agent, "POST /agents/register", fill(`{"name":TEXT,"description":TEXT,"metadata":[TEXT],"schedule":"0 3 * * *","timezone":"Europe/Berlin","grace_seconds":31536000,"expect_within_seconds":31536000}`)).Expect(http.StatusCreated)
		p.Do(p.Agent, "POST /errors", fill(`{"agent":TEXT,"run_id":TEXT,"message":TEXT,"client":TEXT,"host":TEXT,"branch":TEXT,"usage":{"input_tokens":999999999999,"output_tokens":999999999999,"cost_usd":1234.56789}}`)).Expect(http.StatusOK)
		agent := apptest.Must(p.Fleet.Agents(t.Context(), access.DefaultWorkspace, fleet.Filter{Name: text}, paging.Request{})).Rows[0]
		detail := rest.AgentDetail{Agent: translate.Agent(agent), MetadataJSON: new(string(agent.Metadata))}
		if size := len(apptest.Must(json.Marshal(detail))); size > agent.ReplyBytes() {
			t.Errorf("agent %d takes %d bytes, and says %d", i, size, agent.ReplyBytes())
		}
		if size := len(apptest.Must(json.Marshal(translate.Run(agent.Run)))); size > agent.Run.ReplyBytes() {
			t.Errorf("run %d takes %d bytes, and says %d", i, size, agent.Run.ReplyBytes())
		}
	}
}
