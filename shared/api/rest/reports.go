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

// ReportHeaders are the headers of a request that carries reports.
type ReportHeaders struct {
	RunHeaders
	SentAt string `header:"X-Perch-Sent-At" doc:"The sender's own time of sending, in RFC 3339. Perch shifts at and finish_by by how far that is from its clock"`
}

func (h ReportHeaders) reporter() (sender fleet.Sender, err error) {
	sender = h.sender()
	sender.SentAt, err = translate.SentAt(h.SentAt)
	return sender, err
}

// reportBody is a report with only the fields of one kind.
type reportBody[K reportKind] v1.Report

type (
	reportKind interface{ kind() fleet.Kind }
	ofStatus   struct{}
	ofError    struct{}
	ofToolCall struct{}
)

func (ofStatus) kind() fleet.Kind   { return fleet.KindStatus }
func (ofError) kind() fleet.Kind    { return fleet.KindError }
func (ofToolCall) kind() fleet.Kind { return fleet.KindToolCall }

func (reportBody[K]) kind() fleet.Kind {
	var of K
	return of.kind()
}

// TransformSchema leaves the other kinds' fields out of the OpenAPI document, and
// so out of decoding, which ignores them as it does any unknown field.
func (b reportBody[K]) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	fields, required := v1.Fields(b.kind())
	maps.DeleteFunc(s.Properties, func(name string, _ *huma.Schema) bool { return !slices.Contains(fields, name) })
	s.Required = []string{required}
	return s
}

// ReportRequest is a report of one kind, with its headers.
type ReportRequest[K reportKind] struct {
	IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same key, within 7 days, counts once"`
	ReportHeaders
	Body reportBody[K]
}

func (in ReportRequest[K]) report() (fleet.Report, error) {
	sender, err := in.reporter()
	return translate.Report(v1.Report(in.Body).As(in.Body.kind(), in.IdempotencyKey), sender), err
}

func postReport[K reportKind](agents *fleet.Service) func(context.Context, access.Principal, *ReportRequest[K]) (*reply[v1.Receipt], error) {
	return func(ctx context.Context, c access.Principal, in *ReportRequest[K]) (*reply[v1.Receipt], error) {
		report, err := in.report()
		if err != nil {
			return nil, err
		}
		receipt, err := agents.Report(ctx, c, report)
		return answer(translate.Receipt(receipt), err)
	}
}

// StatusSet answers a status that was set by hand.
type StatusSet struct {
	v1.Receipt
	State fleet.State `json:"state"`
}

func (f fleetRoutes) setStatus(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	ReportRequest[ofStatus]
}) (*reply[StatusSet], error) {
	in.Body.AgentID = in.ID
	report, err := in.report()
	if err != nil {
		return nil, err
	}
	receipt, err := f.fleet.SetStatus(ctx, c, report)
	return answer(StatusSet{translate.Receipt(receipt), in.Body.State}, err)
}

func (f fleetRoutes) postReports(ctx context.Context, c access.Principal, in *struct {
	ReportHeaders
	Body reportBatch
}) (*reply[v1.ReportResults], error) {
	sender, err := in.reporter()
	if err != nil {
		return nil, err
	}
	reports := make([]fleet.Report, len(in.Body.Reports))
	for i, r := range in.Body.Reports {
		reports[i] = translate.Report(r, sender)
	}
	stored, err := f.fleet.ReportAll(ctx, c, reports)
	if err != nil {
		return nil, err
	}
	results := make([]v1.ReportResult, len(stored))
	for i, result := range stored {
		if refusal, refused := fault.As(result.Refusal); refused {
			results[i].Error = refusal.Message
		} else {
			results[i].Receipt = translate.Receipt(result.Receipt)
		}
	}
	return answer(in.Body.withUnreadable(results), nil)
}
