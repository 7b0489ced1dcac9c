// Package declare reads a workspace's settings as one configuration, and makes a
// workspace match one. Each domain describes and checks its own part; here they
// are joined, so that a mistake in any part changes nothing.
package declare

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/base/fault"
	"perch/shared/base/input"
	"perch/shared/catalog"
	"perch/shared/declare/plan"
	"perch/shared/gateway"
	"perch/shared/store/table"
	"perch/shared/trace"
	"perch/shared/trace/price"
)

// Configuration is a workspace's settings. A part that is nil is left alone.
type Configuration struct {
	Instructions *string                `json:"instructions,omitempty"`
	Rules        []alert.Fields         `json:"rules,omitzero"`
	Servers      []gateway.NewServer    `json:"servers,omitzero"`
	Policy       gateway.DeclaredPolicy `json:"policy,omitzero"`
	Catalog      catalog.Declared       `json:"catalog,omitzero"`
	Prices       []price.Override       `json:"prices,omitzero"`
	Telemetry    *trace.Settings        `json:"telemetry,omitempty"`
}

// Parse reads a configuration from JSON. It refuses a name that it does not know.
func Parse(data []byte) (Configuration, error) {
	var c Configuration
	return c, plan.At("", input.DecodeStrict("the configuration", data, &c))
}

// Service exports and applies. Its fields are set once, by the wiring.
type Service struct {
	Table   table.Table
	Alerts  *alert.Service
	Gateway *gateway.Service
	Catalog *catalog.Service
	Prices  *price.Service
	Traces  *trace.Service
	Now     func() time.Time
}

// Exported is a configuration, with variables in place of its secrets.
type Exported struct {
	Configuration Configuration `json:"configuration"`
	Notes         []string      `json:"notes,omitempty" doc:"What it leaves out."`
}

// Export returns the configuration of a principal's workspace. Equal settings give an equal configuration.
func (s Service) Export(ctx context.Context, by access.Principal) (Exported, error) {
	var export plan.Export
	instructions, instructionsErr := s.Gateway.Instructions(ctx, by.Workspace)
	rules, rulesErr := s.Alerts.ExportRules(ctx, by, &export)
	servers, serversErr := s.Gateway.ExportServers(ctx, by, &export)
	policy, policyErr := s.Gateway.ExportPolicy(ctx, by)
	public, catalogErr := s.Catalog.Export(ctx, by, &export)
	book, pricesErr := s.Prices.Book(ctx, by.Workspace)
	telemetry, telemetryErr := s.Traces.Settings(ctx, by.Workspace)
	if err := fault.First(instructionsErr, rulesErr, serversErr, policyErr, catalogErr, pricesErr, telemetryErr); err != nil {
		return Exported{}, err
	}
	export.NameSecrets()
	return Exported{Notes: export.Notes, Configuration: Configuration{
		Instructions: &instructions, Rules: rules, Servers: servers, Policy: policy, Catalog: public,
		Prices: append([]price.Override{}, book.Overrides()...), Telemetry: &telemetry,
	}}, nil
}

// plan checks all of a configuration. Filters are set before the servers that
// they cover are added, and removed after those are deleted, so nothing is open in between.
func (s Service) plan(ctx context.Context, by access.Principal, c Configuration, prune bool) (*plan.Plan, error) {
	p := &plan.Plan{Prune: prune}
	for _, part := range []func() error{
		func() error { return s.Gateway.PlanFilters(ctx, by, c.Policy, c.Servers, p) },
		func() error { return s.Gateway.PlanServers(ctx, by, c.Servers, p) },
		func() error { return s.Catalog.Plan(ctx, by, c.Catalog, p) },
		func() error { return s.Gateway.PlanFilterRemovals(ctx, by, c.Policy, p) },
		func() error { return s.Gateway.PlanInstructions(ctx, by, c.Instructions, p) },
		func() error { return s.Alerts.PlanRules(ctx, by, c.Rules, p) },
		func() error { return s.Prices.Plan(ctx, by, c.Prices, p) },
		func() error { return s.planTelemetry(ctx, by, c.Telemetry, p) },
	} {
		if err := part(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (s Service) planTelemetry(ctx context.Context, by access.Principal, want *trace.Settings, p *plan.Plan) error {
	if want == nil {
		return nil
	}
	was, err := s.Traces.Settings(ctx, by.Workspace)
	if err != nil {
		return err
	}
	p.Edit("telemetry", "", was.Settings(), want.Settings(), func(ctx context.Context) error { return s.Traces.Configure(ctx, by, *want) })
	return nil
}
