package fleet_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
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
