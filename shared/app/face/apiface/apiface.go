// Package apiface wires the domains to the REST API, OAuth and the OpenTelemetry intake.
package apiface

import (
	"net/http"
	"slices"

	"perch/shared/api/oauth"
	"perch/shared/api/otlp"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/face"
	"perch/shared/declare"
	"perch/shared/metrics"
)

// Routes returns the routes that both hosts serve.
func Routes(a *app.App) []rest.Route {
	return slices.Concat(
		rest.FleetRoutes(a.Fleet), rest.ErrorGroupRoutes(a.Fleet, a.Fixes), rest.RunRoutes(a.Fleet, a.Access), rest.AlertRoutes(a.Alerts), rest.KnowledgeRoutes(a.Knowledge),
		rest.GatewayRoutes(a.Gateway), rest.AccountRoutes(a.Gateway), rest.CatalogRoutes(a.Catalog, a.Gateway),
		rest.AccessRoutes(a.Access), rest.GrantRoutes(a.Access), rest.PeopleRoutes(a.Access, a.Settings.PublicURL), rest.HealthRoutes(a.JobStatus, a.Archive, a.Sealing),
		rest.QuestionRoutes(a.Ask, a.Settings.PublicURL), rest.SpendRoutes(a.Spend, a.Alerts),
		rest.ConfigurationRoutes(declare.Service{Table: a.Table, Alerts: a.Alerts, Gateway: a.Gateway, Catalog: a.Catalog, Prices: a.Prices, Traces: a.Traces, Now: a.Now}),
		rest.MetricRoutes(metrics.Service{Fleet: a.Fleet, Deliveries: a.Alerts.Deliveries, Ask: a.Ask, Jobs: a.JobStatus, Now: a.Now}),
		rest.SpanRoutes(a.Traces), rest.PriceRoutes(a.Prices), rest.ImportRoutes(a.Fleet, a.Alerts, a.Access), rest.ArchiveRoutes(a.Archive), rest.SealingRoutes(a.Sealing))
}

// Handler returns the handler of /api/, /v1/, /health and OAuth's endpoints.
func Handler(a *app.App, routes []rest.Route) http.Handler {
	mux := rest.New(a.Access, a.Log, routes)
	otlp.New(a.Access, a.Fleet, a.Traces, a.Table, a.Now, a.Log).Mount(mux)
	tokens := face.OAuth(a)
	challenged := tokens.Challenge(mux)
	return face.UnlessRestoring(a, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if oauth.Owns(r.URL.Path) {
			tokens.ServeHTTP(w, r)
		} else {
			challenged.ServeHTTP(w, r)
		}
	}))
}
