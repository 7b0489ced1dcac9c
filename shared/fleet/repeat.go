package fleet

import (
	"context"
	"strconv"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// mark remembers that a report with an idempotency key was stored.
type mark struct {
	Receipt
	// Digest and Detail tell a repeat from another report that reuses the key.
	// Format 1 stored no Detail.
	Digest string `json:"digest"`
	Detail string `json:"detail,omitempty"`
	// Delivered has the ids of the receipt's messages, which a repeat gets again: its sender may never have had that receipt.
	Delivered []string `json:"delivered,omitempty"`
}

func markOf(r *Report, receipt Receipt) mark {
	m := mark{Receipt: receipt, Digest: r.digest(), Detail: r.detail()}
	for _, message := range receipt.Messages {
		m.Delivered = append(m.Delivered, message.ID)
	}
	return m
}

// put stores the mark of a report that was received at a time, unless its key has one.
func (m mark) put(key table.Key, received time.Time) table.Op {
	return table.Put(table.Item{Key: key, Expires: received.Add(rememberFor)}.With(m))
}

// addMark adds a mark to the write, and returns its item.
func (e *edit) addMark(key table.Key, m mark) table.Item {
	if e.marks == nil {
		e.marks = map[table.Key]mark{}
	}
	put := m.put(key, e.now)
	e.marks[key], e.ops = m, append(e.ops, put)
	return put.Item
}

// readMarksAgain replaces the items of idempotency keys that had no mark.
func (s *Service) readMarksAgain(ctx context.Context, marks map[string]table.Item) error {
	var names []string
	var keys []table.Key
	for name, it := range marks {
		if !it.Exists() {
			names, keys = append(names, name), append(keys, it.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	items, err := s.table.Get(ctx, keys...)
	for i, it := range items {
		marks[names[i]] = it
	}
	return err
}

func (m mark) matches(r *Report) bool {
	return m.Digest == r.digest() && (m.Detail == "" || m.Detail == r.detail())
}

func (r *Report) digest() string {
	return table.Hash(r.RunID, string(r.Kind), string(r.State), r.Message, r.Call.Name, valueOf(r.Call.Input), r.Call.InputHash)
}

// detail covers the rest of what a report says. It leaves out the time and the
// duration, which a sender may measure again when it repeats the report.
func (r *Report) detail() string {
	e := r.event()
	e.Call.DurationMS = nil
	if len(e.Metadata) > 0 {
		e.Metadata = text.CanonicalJSON(e.Metadata)
	}
	e.Usage.EstimatedUSD, e.Usage.UnpricedTokens = 0, 0 // prices may have changed
	return table.Hash(string(text.MustJSON(e)), strconv.Itoa(valueOf(r.ExpectSeconds)))
}

// repeat answers a report that was stored before, with the stop signal as it is now.
func (s *Service) repeat(ctx context.Context, by access.Principal, r *Report, stored table.Item, e *edit) (Result, error) {
	first, err := table.Decode[mark](stored)
	if err != nil {
		return Result{}, err
	}
	if !first.matches(r) {
		return Result{Refusal: fault.Conflict("Idempotency-Key was already used for a different report of this agent")}, nil
	}
	run := e.run
	if run.ID != first.RunID {
		if run, _, err = table.Load[Run](ctx, s.table, e.agent.ref().runKey(first.RunID)); err != nil {
			return Result{}, err
		}
	}
	first.StopRequested = run.Stop.Pending() || (r.State == Stopped && run.Stop.Status == StopAcknowledged)
	if run.givesMessagesTo(by) {
		first.Messages, err = s.readMessages(ctx, e.agent.ref(), run.ID, first.Delivered)
	}
	return Result{Receipt: first.withSignalOf(run, by, e.now)}, err
}
