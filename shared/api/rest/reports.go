package rest

import (
	"context"
	"maps"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
)

// RunHeaders name the agent and the run of a request whose body does not.
type RunHeaders struct {
	Agent string `header:"X-Perch-Agent" doc:"The agent's name, if the request names no agent"`
	Run   string `header:"X-Perch-Run" doc:"The run, if the request has no run_id"`
}

func (h RunHeaders) sender() fleet.Sender { return fleet.Sender{Agent: h.Agent, Run: h.Run} }

// ReportHeaders are the headers that any report may have.
type ReportHeaders struct {
	IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same key, within 7 days, counts once"`
	RunHeaders
}

func (h ReportHeaders) report(kind fleet.Kind, r v1.Report) fleet.Report {
	return translate.Report(r.As(kind, h.IdempotencyKey), h.sender())
}

// Each kind's route describes its body with only that kind's fields.
type (
	statusReport   v1.Report
	errorReport    v1.Report
	toolCallReport v1.Report
)

func (statusReport) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	return narrow(s, fleet.KindStatus)
}

func (errorReport) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	return narrow(s, fleet.KindError)
}

func (toolCallReport) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	return narrow(s, fleet.KindToolCall)
}

func narrow(s *huma.Schema, kind fleet.Kind) *huma.Schema {
	fields, required := v1.Fields(kind)
	maps.DeleteFunc(s.Properties, func(name string, _ *huma.Schema) bool { return !slices.Contains(fields, name) })
	s.Required = []string{required}
	return s
}

type reportRequest[T any] struct {
	ReportHeaders
	Body T
}

func (f fleetRoutes) post(ctx context.Context, c access.Principal, r fleet.Report) (*reply[v1.Receipt], error) {
	receipt, err := f.fleet.Report(ctx, c, r)
	return answer(translate.Receipt(receipt), err)
}

func (f fleetRoutes) postStatus(ctx context.Context, c access.Principal, in *reportRequest[statusReport]) (*reply[v1.Receipt], error) {
	return f.post(ctx, c, in.report(fleet.KindStatus, v1.Report(in.Body)))
}

func (f fleetRoutes) postError(ctx context.Context, c access.Principal, in *reportRequest[errorReport]) (*reply[v1.Receipt], error) {
	return f.post(ctx, c, in.report(fleet.KindError, v1.Report(in.Body)))
}

func (f fleetRoutes) postToolCall(ctx context.Context, c access.Principal, in *reportRequest[toolCallReport]) (*reply[v1.Receipt], error) {
	return f.post(ctx, c, in.report(fleet.KindToolCall, v1.Report(in.Body)))
}

// StatusSet answers a status that was set by hand.
type StatusSet struct {
	v1.Receipt
	State fleet.State `json:"state"`
}

func (f fleetRoutes) setStatus(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	ReportHeaders
	Body statusReport
}) (*reply[StatusSet], error) {
	in.Body.AgentID = in.ID
	receipt, err := f.fleet.SetStatus(ctx, c, in.report(fleet.KindStatus, v1.Report(in.Body)))
	return answer(StatusSet{translate.Receipt(receipt), in.Body.State}, err)
}

// postReports fails as a whole only for what may pass, so a sender can always
// either drop a report or send them all again.
func (f fleetRoutes) postReports(ctx context.Context, c access.Principal, in *struct {
	RunHeaders
	Body v1.Reports
}) (*reply[v1.ReportResults], error) {
	if n := len(in.Body.Reports); n > v1.MaxReports {
		return nil, fault.Invalid("reports", "reports has %d entries; the limit is %d", n, v1.MaxReports)
	}
	results := make([]v1.ReportResult, len(in.Body.Reports))
	for i, r := range in.Body.Reports {
		receipt, err := f.fleet.Report(ctx, c, translate.Report(r, in.sender()))
		switch refusal, refused := fault.As(err); {
		case err == nil:
			results[i].Receipt = translate.Receipt(receipt)
		case refused && refusal.Kind != fault.KindUnavailable:
			results[i].Error = refusal.Message
		default:
			return nil, err
		}
	}
	return answer(v1.ReportResults{Results: results}, nil)
}
