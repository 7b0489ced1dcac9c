package trace

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// endAfter is how long a likely end waits for spans that would show it to be none.
const endAfter = 2 * time.Minute

// likelyEnd asks the job to end a trace's run, unless the trace has gone on.
type likelyEnd struct {
	TraceID string `json:"trace"`
	// Next is the number of the trace's next pointer.
	Next int `json:"next"`
	// Sender is the owner of the credential that sent the spans.
	Sender access.Owner `json:"sender,omitzero"`
	// Error is what the run would fail with. It is here so that the job needs no access to spans.
	Error *Error `json:"error,omitempty"`
}

// endLater returns the write that has a span end the run, unless more arrive soon.
func (t *telling) endLater(ctx context.Context, by access.Principal, top *node, now time.Time) (op table.Op, err error) {
	end := likelyEnd{TraceID: t.id, Next: t.next, Sender: by.Owner}
	if cause := top.cause(); cause != nil {
		end.Error, err = t.errorOf(ctx, cause)
	}
	item := table.Item{Key: t.key(endSK), Due: table.Due{Queue: EndQueue, At: now.Add(endAfter)}}
	return table.Overwrite(item.With(end)), err
}

// EndRuns ends the runs whose likely end no later span has put in doubt.
func (s *Service) EndRuns(ctx context.Context, _ []table.Key) error {
	return s.eachDue(ctx, EndQueue, nil, s.endRun)
}

func (s *Service) endRun(ctx context.Context, item table.Item) error {
	end, err := table.Decode[likelyEnd](item)
	if err != nil {
		return err
	}
	t := ref{workspace: kind.WorkspaceOf(item.Key), id: end.TraceID}
	release, err := s.writers.Take(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	l, err := s.load(ctx, t, true)
	if err != nil {
		return err
	}
	if l.run != nil && l.next == end.Next {
		_, err = s.fleet.Run(ctx, t.workspace, l.run.AgentID, l.run.RunID)
		if err == nil {
			by := access.System(t.workspace, "telemetry")
			by.Owner = end.Sender
			err = s.append(ctx, by, &pointer{At: s.now(), Waited: true}, &telling{log: l, endError: end.Error})
		}
	}
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return err
	}
	s.recent.put(l, s.now())
	return s.table.Write(ctx, table.Delete(item))
}
