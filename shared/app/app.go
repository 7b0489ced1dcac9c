// Package app wires the domains to their faces and jobs, once, for Lambda and
// for `perch serve` alike. A host gives it a table and a blob store, and takes
// handlers and jobs. Each domain's wiring has its own file.
package app

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/blob"
	"perch/shared/egress"
	"perch/shared/fleet"
	"perch/shared/health"
	"perch/shared/lambdahttp"
	"perch/shared/mcpapi"
	"perch/shared/restapi"
	"perch/shared/settings"
	"perch/shared/table"
	"perch/web"
)

// Options is what a host supplies.
type Options struct {
	Settings settings.Settings
	Table    table.Table
	Blobs    blob.Store
	Now      func() time.Time
	Log      *slog.Logger
	// Tick is how often the host runs the frequent jobs. A gap of three ticks is
	// an outage; with zero, no gap is.
	Tick time.Duration
	// Local is set on one machine, where a process outlives its requests.
	Local bool
	// CacheDir is a folder for files that can be fetched or built again.
	CacheDir string
	// Notice, unless empty, is shown above every page of the dashboard.
	Notice string
	// Resolver looks up the hosts of users' addresses. Nil means the system's.
	Resolver *net.Resolver

	EmbedOptions
	AlertOptions
}

// App is a whole Perch.
type App struct {
	Options
	Access *access.Service
	Fleet  *fleet.Service
	Health *health.Service
	Egress *egress.Guard

	embedParts
	knowledgeParts
	alertParts
	gatewayParts
	catalogParts

	// What the domains add to the faces.
	Routes []restapi.Route
	Tools  mcpapi.Config
	Pages  []web.Section

	jobs    []*Job
	closers []func() error
}

// New builds the services. It touches neither the table nor the network.
func New(o Options) (*App, error) {
	guard, err := egress.New(o.Settings.AllowHosts, o.Resolver)
	if err != nil {
		return nil, err
	}
	a := &App{Options: o, Egress: guard}
	a.Access = access.New(o.Table, o.Settings.AdminKey, o.Now, o.Log)
	a.Fleet = fleet.New(o.Table, o.fleetConfig(), o.Now, o.Log)
	a.Health = &health.Service{Table: o.Table, Now: o.Now, Started: o.Now()}
	a.declareJobs()

	a.Routes = slices.Concat(restapi.FleetRoutes(a.Fleet, a.Access), restapi.AccessRoutes(a.Access), restapi.HealthRoutes(a.Health))
	a.Tools = mcpapi.Config{Access: a.Access, Log: o.Log, PublicURL: o.Settings.PublicURL, Tools: mcpapi.FleetTools(a.Fleet)}
	for _, wire := range []func() error{a.wireEmbed, a.wireKnowledge, a.wireAlerts, a.wireGateway, a.wireCatalog, a.wireIntake, a.wireArchive} {
		if err := wire(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (o Options) fleetConfig() fleet.Config {
	config := fleet.Config{
		StopTimeout: o.Settings.StopTimeout, Retention: o.Settings.Retention, OutageAfter: 3 * o.Tick,
		// With a sweep each minute, this keeps charts within five.
		RollEvery: 4*time.Minute + 30*time.Second,
	}
	if o.Local { // where writes are free
		config.RollEvery = 5 * time.Second
	}
	if o.Tick > 0 {
		config.OutageAfter = max(config.OutageAfter, 3*time.Second)
	}
	return config
}

// Close lets go of what the services hold open. The table and the blob store are the host's.
func (a *App) Close() error {
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// MCP returns the handler of /mcp.
func (a *App) MCP() http.Handler { return mcpapi.New(a.Tools) }

// API returns the handler of /api/, /v1/ and /health.
func (a *App) API() http.Handler { return restapi.New(a.Access, a.Log, a.Routes) }

// Dashboard returns the handler of every other path.
func (a *App) Dashboard() (http.Handler, error) {
	pages, err := a.dashboard()
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if restapi.IsOAuthProbe(r) {
			restapi.NoOAuth(w, r)
		} else {
			pages.ServeHTTP(w, r)
		}
	}), nil
}

// Handler returns all three handlers behind one address, routed as
// template.yaml routes them, each reached through an API Gateway event.
func (a *App) Handler() (http.Handler, error) {
	dashboard, err := a.Dashboard()
	if err != nil {
		return nil, err
	}
	mcp, api := a.MCP(), a.API()
	return lambdahttp.Serve(lambdahttp.Handle(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/mcp":
			mcp.ServeHTTP(w, r)
		case path == "/health" || strings.HasPrefix(path, "/api/") || strings.HasPrefix(path, "/v1/"):
			api.ServeHTTP(w, r)
		default:
			dashboard.ServeHTTP(w, r)
		}
	}), a.Log)), nil
}
