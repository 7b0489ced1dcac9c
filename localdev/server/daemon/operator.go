package daemon

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"perch/localdev/server/logfile"
	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app/site"
	"perch/shared/base/settings"
	"perch/shared/store/table"
	"perch/web/daemonpages"
)

// Log is the daemon's log in a data folder.
func Log(dataDir string) logfile.File { return logfile.File(filepath.Join(dataDir, "perch.log")) }

// Status says what is running.
type Status struct {
	Version       string    `json:"version"`
	PID           int       `json:"pid"`
	URL           string    `json:"url"`
	DataDir       string    `json:"data_dir"`
	StartedAt     time.Time `json:"started_at"`
	UptimeSeconds int       `json:"uptime_seconds"`
	Clients       int       `json:"clients"`
}

// maxCounted bounds the count of a queue, and the list of connectors.
const maxCounted = 1000

// Queue is the work that a job has waiting.
type Queue struct {
	Name     string    `json:"name"`
	Job      string    `json:"job"`
	Due      int       `json:"due" doc:"Counted up to 1000"`
	OldestAt time.Time `json:"oldest_due_at,omitzero"`
}

// Operator is what an admin of the default workspace can see and do of the daemon.
type Operator struct {
	*Monitor
	Site    *site.Site
	DataDir string
	// Exit ends the daemon, once the requests under way are answered.
	Exit func()
}

// Install adds the daemon's routes and its page to the app.
func (o Operator) Install() {
	type tail struct {
		Lines int `query:"tail" default:"100" minimum:"1" maximum:"10000"`
	}
	spec := func(pattern, summary string) rest.Spec {
		return rest.Spec{Pattern: pattern, Need: access.Operate, Summary: summary}
	}
	o.Site.Routes = append(o.Site.Routes,
		rest.HostRoute(spec("GET /status", "Get what the local daemon is, and where"), func(context.Context, struct{}) (Status, error) { return o.status(), nil }),
		rest.HostRoute(spec("GET /clients", "List the connectors that called in the last hour"), func(context.Context, struct{}) ([]Client, error) {
			return append([]Client{}, o.Clients()...), nil
		}),
		rest.HostRoute(spec("GET /queues", "List the work that is due"), func(ctx context.Context, _ struct{}) ([]Queue, error) { return o.queues(ctx) }),
		rest.HostRoute(spec("GET /usage", "Count the requests since the start"), func(context.Context, struct{}) ([]Usage, error) {
			return append([]Usage{}, o.Usage()...), nil
		}),
		rest.HostRoute(spec("GET /logs", "Get the last lines of the log"), func(_ context.Context, in tail) ([]string, error) {
			return Log(o.DataDir).Tail(in.Lines, nil)
		}),
		// Every version must go on answering this one as it is, so that any perch can end any other.
		rest.HostRoute(spec("POST /exit", "End the local daemon"), func(context.Context, struct{}) (Status, error) {
			o.Exit()
			return o.status(), nil
		}))
	o.Site.Pages = append(o.Site.Pages, daemonpages.Section(o.page))
}

func (o Operator) status() Status {
	started := o.Site.JobStatus.Started
	return Status{
		Version: settings.Version, PID: os.Getpid(), URL: o.Site.Settings.PublicURL, DataDir: o.DataDir,
		StartedAt: started, UptimeSeconds: int(time.Since(started).Seconds()), Clients: len(o.Clients()),
	}
}

func (o Operator) queues(ctx context.Context) (queues []Queue, err error) {
	for _, job := range o.Site.Jobs() {
		for _, name := range job.Queues {
			q := Queue{Name: name, Job: job.Name}
			for item, err := range table.DueItems(ctx, o.Site.Table, name, time.Now()) {
				if err != nil {
					return nil, err
				}
				q.Due++
				if q.Due == 1 {
					q.OldestAt = item.Due.At
				} else if q.Due == maxCounted {
					break
				}
			}
			queues = append(queues, q)
		}
	}
	return queues, nil
}

func (o Operator) page(ctx context.Context) (any, error) {
	queues, err := o.queues(ctx)
	if err != nil {
		return nil, err
	}
	lines, err := Log(o.DataDir).Tail(40, nil)
	return struct {
		Status  Status
		Clients []Client
		Queues  []Queue
		Usage   []Usage
		Log     []string
	}{Status: o.status(), Clients: o.Clients(), Queues: queues, Usage: o.Usage(), Log: lines}, err
}

// Events streams requests and log lines over a WebSocket until ctx ends or the
// key is revoked. It is served apart from the app, whose replies are buffered.
func (o Operator) Events(ctx context.Context) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := o.authorize(r); err != nil {
			rest.WriteError(w, err)
			return
		}
		events, stop := o.listen()
		defer stop()
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // it has said why
		}
		status, reason := o.stream(conn.CloseRead(ctx), conn, r, events)
		_ = conn.Close(status, reason)
	})
}

func (o Operator) authorize(r *http.Request) error {
	_, err := o.Site.Access.Authenticate(r.Context(), access.HeaderProof(r.Header), access.Operate)
	return err
}

func (o Operator) stream(ctx context.Context, conn *websocket.Conn, r *http.Request, events <-chan Event) (websocket.StatusCode, string) {
	e, open := Event{Type: "hello", At: time.Now(), Message: "Perch " + settings.Version}, true
	for open {
		if o.authorize(r) != nil {
			return websocket.StatusPolicyViolation, "The key no longer works"
		}
		if wsjson.Write(ctx, conn, e) != nil {
			return websocket.StatusGoingAway, ""
		}
		select {
		case e, open = <-events:
		case <-ctx.Done():
			return websocket.StatusGoingAway, ""
		}
	}
	return websocket.StatusTryAgainLater, "The events came faster than they were read"
}
