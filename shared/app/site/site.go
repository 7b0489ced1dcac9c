// Package site puts every face behind one address, for a host that serves them
// all in one process. No Lambda function imports it.
package site

import (
	"context"
	"net/http"
	"strings"

	"perch/shared/api/lambdahttp"
	mcpapi "perch/shared/api/mcp"
	"perch/shared/api/oauth"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/face/apiface"
	"perch/shared/app/face/mcpface"
	"perch/shared/app/face/webface"
	"perch/shared/gateway"
	"perch/web/frame"
)

// Site is an app with its faces.
type Site struct {
	*app.App

	// Routes, Tools and Pages are what the faces serve. A host may add its own
	// before it takes the handlers.
	Routes []rest.Route
	Tools  mcpapi.Config
	Pages  []frame.Section
}

// New gives an app its faces.
func New(a *app.App) *Site {
	return &Site{App: a, Routes: apiface.Routes(a), Tools: mcpface.Tools(a), Pages: webface.Sections(a)}
}

// MCP returns the handler of /mcp.
func (s *Site) MCP() http.Handler { return mcpface.Handler(s.App, s.Tools) }

// API returns the handler of /api/, /v1/, /health and OAuth's endpoints.
func (s *Site) API() http.Handler { return apiface.Handler(s.App, s.Routes) }

// Dashboard returns the handler of every other path.
func (s *Site) Dashboard() (http.Handler, error) { return webface.Handler(s.App, s.Pages) }

// Handler returns all three handlers behind one address, routed as
// template.yaml routes them, each reached through an API Gateway event.
func (s *Site) Handler() (http.Handler, error) {
	dashboard, err := s.Dashboard()
	if err != nil {
		return nil, err
	}
	mcp, api := s.MCP(), s.API()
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
	return frame.RefuseLargeForms(dashboard, lambdahttp.Serve(s.function(all), s.CacheDir)), nil
}

// function gives a request Lambda's time limit. On one machine, one that may call another server has longer.
func (s *Site) function(h http.Handler) lambdahttp.Function {
	usual, relaying := lambdahttp.Handle(h, s.Log), lambdahttp.HandleWithin(gateway.LocalRequestTimeout, h, s.Log)
	return func(ctx context.Context, event lambdahttp.Event) (lambdahttp.Reply, error) {
		console := strings.HasPrefix(event.RawPath, "/servers/") && strings.HasSuffix(event.RawPath, "/console")
		if s.Local && (event.RawPath == "/mcp" || console) {
			return relaying(ctx, event)
		}
		return usual(ctx, event)
	}
}
