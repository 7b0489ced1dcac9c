// Package mcpface wires the domains to /mcp.
package mcpface

import (
	"net/http"
	"slices"

	mcpapi "perch/shared/api/mcp"
	"perch/shared/app"
	"perch/shared/app/face"
	"perch/shared/knowledge/brief"
)

// Tools returns the tools and prompts, with what serving them takes.
func Tools(a *app.App) mcpapi.Config {
	briefs := brief.New(a.Knowledge, a.Fleet)
	return mcpapi.Config{
		Access: a.Access, Gateway: a.Gateway, Now: a.Now, Log: a.Log, PublicURL: a.Settings.PublicURL, Prompts: mcpapi.BriefPrompts(briefs),
		Tools: slices.Concat(mcpapi.FleetTools(a.Fleet), mcpapi.QuestionTools(a.Ask, a.Settings.PublicURL),
			mcpapi.KnowledgeTools(a.Knowledge, briefs), mcpapi.GatewayTools(a.Gateway), mcpapi.CatalogTools(a.Catalog)),
	}
}

// Handler returns the handler of /mcp.
func Handler(a *app.App, tools mcpapi.Config) http.Handler {
	return face.UnlessRestoring(a, face.OAuth(a).Challenge(mcpapi.New(tools)))
}
