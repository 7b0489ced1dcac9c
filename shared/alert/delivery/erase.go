package delivery

import (
	"context"
	"errors"
	"slices"

	"perch/shared/alert/channel"
	"perch/shared/store/table"
)

// erased stands in history for what a deleted agent said.
const (
	erased       = "The text was deleted with its agent"
	erasedDigest = "The text was deleted with an agent that it told of"
)

// EraseSome takes a deleted agent's text out of one page of a workspace's
// deliveries, and returns the next page's cursor. If again is set, the page has
// to be read once more: a worker may be sending one of its deliveries, and would
// then store the text back.
func (s *Service) EraseSome(ctx context.Context, workspace, agentID, cursor string) (next string, again bool, err error) {
	found, err := s.table.Query(ctx, table.Query{Index: table.ByA, PK: historyPK(workspace), Limit: 500, Cursor: cursor})
	if err != nil {
		return "", false, err
	}
	for _, it := range found.Items {
		d, err := table.Decode[Delivery](it)
		if err != nil {
			return "", false, err
		}
		switch a := &d.Alert; {
		case a.AgentID == agentID && !a.AgentDeleted:
			a.AgentDeleted, a.Origin, a.Quoted = true, channel.Origin{}, nil
			if a.Resolution != channel.ResolutionClosed { // which Perch words itself
				a.Message = erased
			}
		case slices.Contains(a.Quoted, agentID):
			a.Message, a.Quoted = erasedDigest, nil
		default:
			continue
		}
		err = s.table.Write(ctx, table.Put(it.With(d)))
		if err != nil && !errors.Is(err, table.ErrConflict) {
			return "", false, err
		}
		again = again || err != nil || d.State == Pending
	}
	return found.Next, again, nil
}
