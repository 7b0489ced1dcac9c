package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// overtaken is a table on which a change comes at the worst time for a reader:
// after it has read the lists of the waiting, and before it reads those of the working.
type overtaken struct {
	table.Table
	change func()

	waitingLists int
	read         chan struct{}
	changed      sync.Once
}

func (o *overtaken) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if strings.HasSuffix(q.PK, string(fleet.Working)) {
		o.changed.Do(func() {
			for range o.waitingLists {
				<-o.read
			}
			o.change()
		})
	}
	page, err := o.Table.Query(ctx, q)
	if strings.HasSuffix(q.PK, string(fleet.Waiting)) {
		o.read <- struct{}{}
	}
	return page, err
}

func TestNoListLosesWhatChangesHealthWhileItIsRead(t *testing.T) {
	const workspace = access.DefaultWorkspace
	today := fleet.Scope{First: apptest.Epoch.Truncate(24 * time.Hour), Last: apptest.Epoch.Truncate(24 * time.Hour)}
	tests := map[string]struct {
		waitingLists int
		count        func(ctx context.Context, agents *fleet.Service, ownerID string) int
	}{
		"agents": {1, func(ctx context.Context, agents *fleet.Service, _ string) int {
			return len(apptest.Must(agents.Agents(ctx, workspace, fleet.Filter{}, paging.Request{})).Rows)
		}},
		"agents of two healths": {1, func(ctx context.Context, agents *fleet.Service, _ string) int {
			live := fleet.Filter{Healths: []fleet.Health{fleet.Working, fleet.Waiting}}
			return len(apptest.Must(agents.Agents(ctx, workspace, live, paging.Request{})).Rows)
		}},
		"an open overview": {1, func(ctx context.Context, agents *fleet.Service, _ string) int {
			return len(apptest.Must(agents.RefreshAgents(ctx, workspace, fleet.Filter{}, paging.Request{})).Rows)
		}},
		"names": {1, func(ctx context.Context, agents *fleet.Service, _ string) int {
			return len(apptest.Must(agents.AgentNames(ctx, workspace, 10)))
		}},
		"runs": {2, func(ctx context.Context, agents *fleet.Service, _ string) int {
			return len(apptest.Must(agents.WorkspaceRuns(ctx, workspace, fleet.RunFilter{}, paging.Request{})).Rows)
		}},
		"a person's runs": {2, func(ctx context.Context, agents *fleet.Service, ownerID string) int {
			return len(apptest.Must(agents.WorkspaceRuns(ctx, workspace, fleet.RunFilter{OwnerID: ownerID}, paging.Request{})).Rows)
		}},
		"the runs that a budget stops": {2, func(ctx context.Context, agents *fleet.Service, _ string) int {
			return len(apptest.Must(table.Collect(agents.LiveRuns(ctx, workspace, ""), 0)))
		}},
		"a person's digest": {2, func(ctx context.Context, agents *fleet.Service, ownerID string) int {
			scope := today
			scope.OwnerID = ownerID
			return int(apptest.Must(agents.CountRuns(ctx, workspace, scope)).Count)
		}},
		"a digest of some agents": {1, func(ctx context.Context, agents *fleet.Service, _ string) int {
			met, scope := map[string]bool{}, today
			scope.Agents = func(id, _ string) bool {
				met[id] = true
				return true
			}
			apptest.Must(agents.CountRuns(ctx, workspace, scope))
			return len(met)
		}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := apptest.Start(t)
			person := p.Person(workspace, "dev@example.com", access.Member)
			report := func(agent, state string) {
				p.Do(person.Key, "POST /status", `{"agent":"`+agent+`","run_id":"`+agent+`","state":"`+state+`"}`).Expect(http.StatusOK)
				p.RunJobs()
			}
			report("steady", "running")
			report("moving", "running")
			records := &overtaken{
				Table: p.Options.Table, change: func() { report("moving", "waiting") },
				waitingLists: test.waitingLists, read: make(chan struct{}, 100),
			}
			reader := apptest.Start(t, p.Beside, func(o *app.Options) { o.Table = records })
			if got := test.count(t.Context(), reader.Fleet, person.Owner.ID); got != 2 {
				t.Errorf("%d were found, of 2", got)
			}
			if counts := apptest.Must(p.Fleet.Counts(t.Context(), workspace)); counts.Agents[fleet.Waiting] != 1 {
				t.Errorf("no agent changed its health: %+v", counts)
			}
		})
	}
}

// preempted is a table on which a change comes before the first query of some kind.
type preempted struct {
	table.Table
	before  func(table.Query) bool
	change  func()
	changed sync.Once
}

func (i *preempted) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if i.before(q) {
		i.changed.Do(i.change)
	}
	return i.Table.Query(ctx, q)
}

func TestASearchDownTheListFindsAnAgentThatJumpsToItsTop(t *testing.T) {
	p := apptest.Start(t) // the index of names is not complete, so a search reads the list
	picks := []string{p.Register("pick-0"), p.Register("pick-1")}
	for i := range 2*paging.MaxLimit + 10 {
		p.Clock.Add(time.Second)
		p.Register(fmt.Sprint("other-", i))
	}
	p.RunJobs()
	health := apptest.Must(p.Fleet.Agent(t.Context(), access.DefaultWorkspace, picks[0])).Health

	for i, healths := range [][]fleet.Health{nil, {health}} {
		var pages atomic.Int32
		records := &preempted{
			Table:  p.Options.Table,
			before: func(q table.Query) bool { return q.Cursor != "" && pages.Add(1) == 2 },
			change: func() {
				p.Clock.Add(time.Second)
				p.Status(picks[i], "run", fleet.Completed, "")
				p.RunJobs()
			},
		}
		reader := apptest.Start(t, p.Beside, func(o *app.Options) { o.Table = records })
		found := namesFound(reader, fleet.Filter{Name: "pick", Healths: healths}, 10)
		if len(found) != 2 || found[0] != fmt.Sprint("pick-", i) {
			t.Errorf("among the healths %q, found %q", healths, found)
		}
	}
}

func TestTheMostUrgentRunsKeepOneWhoseTroubleChanges(t *testing.T) {
	for _, filed := range []bool{false, true} {
		p := apptest.Start(t)
		id := p.Register("worker")
		for _, run := range []string{"moving", "steady"} {
			p.Clock.Add(time.Second)
			p.Status(id, run, fleet.Awaiting, "")
		}
		p.RunJobs()
		counts := apptest.Must(p.Fleet.Counts(t.Context(), access.DefaultWorkspace))
		p.Status(id, "moving", fleet.Error, "")
		if filed {
			p.RunJobs()
		}
		var got []string
		for _, run := range apptest.Must(p.Fleet.MostUrgent(t.Context(), access.DefaultWorkspace, "", counts, 8)) {
			got = append(got, fmt.Sprint(run.ID, " ", run.Health))
		}
		if want := []string{"moving failed", "steady waiting"}; !slices.Equal(got, want) {
			t.Errorf("with the change filed (%v): %q, want %q", filed, got, want)
		}
	}
}
