package trace

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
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
}

func (l *log) endLater(by access.Principal, now time.Time) table.Op {
	item := table.Item{Key: l.key(endSK), Due: table.Due{Queue: EndQueue, At: now.Add(endAfter)}}
	return table.Overwrite(item.With(likelyEnd{TraceID: l.id, Next: l.next, Sender: by.Owner}))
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
	t := ref{workspace: workspaceOf(item.Key), id: end.TraceID}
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
			err = s.append(ctx, by, l, &pointer{At: s.now(), Waited: true}, nil)
		}
	}
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return err
	}
	s.recent.put(l, s.now())
	return s.table.Write(ctx, table.Delete(item))
}
