package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/declare"
)

// ConfigurationRoutes export a workspace's settings, and apply them.
func ConfigurationRoutes(settings declare.Service) []Route {
	export := func(ctx context.Context, c access.Principal, _ *nothing) (*reply[declare.Exported], error) {
		return answer(settings.Export(ctx, c))
	}
	return []Route{
		route(Spec{Pattern: "GET /configuration", Need: access.Manage, Summary: "Get the workspace's settings, with variables in place of secrets"}, export),
		route(Spec{Pattern: "POST /configuration/compare", Need: access.Manage, Summary: "Check a configuration, and list what it would change"}, withConfiguration(settings.Compare)),
		route(Spec{Pattern: "POST /configuration/apply", Need: access.Manage, Summary: "Make the workspace match a configuration"}, withConfiguration(settings.Apply)),
	}
}

// ConfigurationRequest has a configuration as its body.
type ConfigurationRequest struct {
	Prune   bool   `query:"prune" doc:"Delete what the parts of the configuration lack"`
	RawBody []byte `contentType:"application/json"`
}

type configurationHandler = func(context.Context, access.Principal, *ConfigurationRequest) (*reply[declare.Result], error)

func withConfiguration(use func(context.Context, access.Principal, declare.Configuration, bool) (declare.Result, error)) configurationHandler {
	return func(ctx context.Context, c access.Principal, in *ConfigurationRequest) (*reply[declare.Result], error) {
		configuration, err := declare.Parse(in.RawBody)
		if err != nil {
			return nil, err
		}
		return answer(use(ctx, c, configuration, in.Prune))
	}
}
