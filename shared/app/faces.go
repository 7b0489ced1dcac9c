package app

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"perch/shared/api/lambdahttp"
	mcpapi "perch/shared/api/mcp"
	"perch/shared/api/oauth"
	"perch/shared/api/otlp"
	"perch/shared/api/rest"
	"perch/shared/declare"
	"perch/shared/gateway"
	"perch/shared/knowledge/brief"
	"perch/shared/metrics"
	"perch/web/alertpages"
	"perch/web/catalogpages"
	"perch/web/fleetpages"
	"perch/web/frame"
	"perch/web/gatewaypages"
	"perch/web/inboxpages"
	"perch/web/knowledgepages"
	"perch/web/oauthpages"
	"perch/web/settingspages"
)

func (a *App) declareFaces() {
	briefs := brief.New(a.Knowledge, a.Fleet)
	a.Routes = slices.Concat(
		rest.FleetRoutes(a.Fleet), rest.ErrorGroupRoutes(a.Fleet, a.Fixes), rest.RunRoutes(a.Fleet, a.Access), rest.AlertRoutes(a.Alerts), rest.KnowledgeRoutes(a.Knowledge),
		rest.GatewayRoutes(a.Gateway), rest.AccountRoutes(a.Gateway), rest.CatalogRoutes(a.Catalog, a.Gateway),
		rest.AccessRoutes(a.Access), rest.GrantRoutes(a.Access), rest.PeopleRoutes(a.Access, a.Settings.PublicURL), rest.HealthRoutes(a.JobStatus, a.Archive, a.Sealing),
		rest.QuestionRoutes(a.Ask, a.Settings.PublicURL), rest.SpendRoutes(a.Spend, a.Alerts),
		rest.ConfigurationRoutes(declare.Service{Table: a.Table, Alerts: a.Alerts, Gateway: a.Gateway, Catalog: a.Catalog, Prices: a.Prices, Traces: a.Traces, Now: a.Now}),
		rest.MetricRoutes(metrics.Service{Fleet: a.Fleet, Deliveries: a.Alerts.Deliveries, Ask: a.Ask, Jobs: a.JobStatus, Now: a.Now}),
		rest.SpanRoutes(a.Traces), rest.PriceRoutes(a.Prices), rest.ImportRoutes(a.Fleet, a.Alerts, a.Access), rest.ArchiveRoutes(a.Archive), rest.SealingRoutes(a.Sealing))
	a.Tools = mcpapi.Config{
		Access: a.Access, Gateway: a.Gateway, Now: a.Now, Log: a.Log, PublicURL: a.Settings.PublicURL, Prompts: mcpapi.BriefPrompts(briefs),
		Tools: slices.Concat(mcpapi.FleetTools(a.Fleet), mcpapi.QuestionTools(a.Ask, a.Settings.PublicURL),
			mcpapi.KnowledgeTools(a.Knowledge, briefs), mcpapi.GatewayTools(a.Gateway), mcpapi.CatalogTools(a.Catalog)),
	}
	a.Pages = []frame.Section{
		fleetpages.Section(a.Fleet, a.Fixes, a.Traces, a.Access, a.Spend, a.Alerts, a.Sealing),
		inboxpages.Section(a.Ask, a.Fleet),
		alertpages.Section(a.Alerts, a.Fleet, a.Access),
		knowledgepages.Section(a.Knowledge),
		gatewaypages.Section(a.Gateway, a.Access),
		catalogpages.Section(a.Catalog, a.Gateway),
		oauthpages.Section(a.Authorize),
		settingspages.Section(a.Access, a.JobStatus, a.Prices, a.Traces, a.Sealing),
	}
}

// MCP returns the handler of /mcp.
func (a *App) MCP() http.Handler { return a.unlessRestoring(a.oauth().Challenge(mcpapi.New(a.Tools))) }

func (a *App) oauth() *oauth.Server {
	return oauth.New(a.Access, a.Authorize, a.Gateway.ClientDocument(), a.Log)
}

// API returns the handler of /api/, /v1/, /health and OAuth's endpoints.
func (a *App) API() http.Handler {
	mux := rest.New(a.Access, a.Log, a.Routes)
	otlp.New(a.Access, a.Fleet, a.Traces, a.Table, a.Now, a.Log).Mount(mux)
	tokens := a.oauth()
	routes := tokens.Challenge(mux)
	return a.unlessRestoring(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if oauth.Owns(r.URL.Path) {
			tokens.ServeHTTP(w, r)
		} else {
			routes.ServeHTTP(w, r)
		}
	}))
}

// Dashboard returns the handler of every other path.
func (a *App) Dashboard() (http.Handler, error) {
	pages, err := frame.New(frame.Config{Access: a.Access, Provider: a.provider, Table: a.Table, PublicURL: a.Settings.PublicURL, Notice: a.Notice, Now: a.Now, Log: a.Log}, a.Pages...)
	if err != nil {
		return nil, err
	}
	return a.unlessRestoring(a.catchStrays(pages)), nil
}

// Handler returns all three handlers behind one address, routed as
// template.yaml routes them, each reached through an API Gateway event.
func (a *App) Handler() (http.Handler, error) {
	dashboard, err := a.Dashboard()
	if err != nil {
		return nil, err
	}
	mcp, api := a.MCP(), a.API()
	all := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/mcp":
			mcp.ServeHTTP(w, r)
		case path == "/health" || strings.HasPrefix(path, "/api/") || strings.HasPrefix(path, "/v1/") || oauth.Owns(path):
			api.ServeHTTP(w, r)
		default:
			dashboard.ServeHTTP(w, r)
		}
	})
	return frame.RefuseLargeForms(dashboard, lambdahttp.Serve(a.function(all), a.CacheDir)), nil
}

// function gives a request Lambda's time limit. On one machine, one that may call another server has longer.
func (a *App) function(h http.Handler) lambdahttp.Function {
	usual, relaying := lambdahttp.Handle(h, a.Log), lambdahttp.HandleWithin(gateway.LocalRequestTimeout, h, a.Log)
	return func(ctx context.Context, event lambdahttp.Event) (lambdahttp.Reply, error) {
		console := strings.HasPrefix(event.RawPath, "/servers/") && strings.HasSuffix(event.RawPath, "/console")
		if a.Local && (event.RawPath == "/mcp" || console) {
			return relaying(ctx, event)
		}
		return usual(ctx, event)
	}
}
