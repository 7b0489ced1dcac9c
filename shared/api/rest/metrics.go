package rest

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"perch/shared/access"
	"perch/shared/metrics"
)

// MetricRoutes is the route that monitors scrape.
func MetricRoutes(figures metrics.Service) []Route {
	spec := Spec{Pattern: "GET /metrics", Need: access.View, Summary: "Get the workspace's metrics, as Prometheus text"}
	return []Route{route(spec, func(ctx context.Context, c access.Principal, _ *nothing) (*exposition, error) {
		families, err := figures.Gather(ctx, c.Workspace)
		return &exposition{ContentType: "text/plain; version=0.0.4; charset=utf-8", Body: prometheusText(families)}, err
	})}
}

type exposition struct {
	ContentType string `header:"Content-Type"`
	Body        []byte `contentType:"text/plain"`
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// prometheusText does without Prometheus's library, whose initialisers every hook and cold start would run.
func prometheusText(families []*metrics.Family) (text []byte) {
	for _, f := range families {
		text = fmt.Appendf(text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.Name, f.Help, f.Type)
		for _, sample := range f.Samples {
			pairs := make([]string, len(f.Labels))
			for i, name := range f.Labels {
				pairs[i] = name + `="` + labelEscaper.Replace(sample.Labels[i]) + `"`
			}
			text = append(text, f.Name...)
			if len(pairs) > 0 {
				text = fmt.Appendf(text, "{%s}", strings.Join(pairs, ","))
			}
			text = fmt.Appendf(text, " %s\n", strconv.FormatFloat(sample.Value, 'f', -1, 64))
		}
	}
	return text
}
