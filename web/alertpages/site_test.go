package alertpages_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

const workspace = access.DefaultWorkspace

// site is a whole Perch, with an admin signed in to its dashboard.
type site struct {
	*apptest.Perch
	admin *webtest.Person
}

func newSite(t *testing.T) *site {
	p := apptest.Start(t)
	return &site{Perch: p, admin: webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)}
}

// fail has a run report an error, and lets the jobs send the alerts.
func (s *site) fail(agent, message string) {
	report := fleet.Report{Target: fleet.Target{AgentName: agent, RunID: "1"}, Kind: fleet.KindError, Message: message}
	apptest.Must(s.Fleet.Report(s.T.Context(), access.System(workspace, "test"), report))
	s.RunJobs()
}

// receiver is the far end of a webhook.
type receiver struct {
	URL string

	mu     sync.Mutex
	status int
	bodies []string
}

func newReceiver(t testing.TB, status int, says string) *receiver {
	r := &receiver{status: status}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bodies = append(r.bodies, string(apptest.Must(io.ReadAll(request.Body))))
		w.WriteHeader(r.status)
		fmt.Fprint(w, says)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/hook/private-path"
	return r
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *receiver) received() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bodies
}

func (s *site) addRule(to *receiver) alert.Rule {
	rule, _, err := s.Alerts.CreateRule(s.T.Context(), access.System(workspace, "test"), alert.Fields{Name: new("On call"), Condition: new("agent_error"), Channel: new("generic"), URL: &to.URL})
	if err != nil {
		s.T.Fatal(err)
	}
	return rule
}
