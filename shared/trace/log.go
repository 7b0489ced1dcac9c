package trace

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"perch/shared/store/table"
)

// log is a trace as its pointers have it. Pointers are numbered, and each is
// written only if its number is free, together with what it tells the run. So
// reading them in order gives both the spans and all that the run has been told.
type log struct {
	ref
	// next is the number of the next pointer, and last the key and version of the one before.
	next int
	last table.Item

	// run is nil until a span of an agent has arrived. memo is what format 1 knew of it.
	run  *runRef
	memo *memo
	// waiting are the pointers whose spans are yet to be moved to the run. lost is set if earlier ones expired.
	waiting []*pointer
	lost    bool

	graph *graph
	// supplements has the pointers that add to each span, and supplementIDs what they hold.
	supplements   map[string][]supplementAt
	supplementIDs map[string]bool
	// These are what the run has been told: its start, the span that ended it, and the one that it failed with.
	start      int64
	end, cause *node
}

type supplementAt struct {
	supplementRef
	from *pointer
}

func newLog(t ref) *log {
	return &log{ref: t, graph: newGraph(), supplements: map[string][]supplementAt{}, supplementIDs: map[string]bool{}}
}

// These keep what one pointer tells the run within one write.
const (
	postingsPerPointer  = 8
	subagentsPerPointer = 200
)

// news is what a pointer has to tell the run, apart from its own spans' calls and failures.
type news struct {
	postings  []posting
	subagents []*node
	// start is the run's, and formerStart what it was told before.
	start, formerStart int64
	// reopened is the span that was wrongly taken for the top, and ended the one that ends the run now.
	reopened, ended *node
	// likelyEnd, unless nil, is the span that ends the run unless more arrive soon.
	likelyEnd *node
}

// apply adds the next pointer.
func (l *log) apply(p *pointer) news {
	l.next++
	if p.Waiting {
		l.waiting = append(l.waiting, p)
		return news{}
	}
	l.index(p)
	l.graph.add(p)
	p.Spans = nil // the graph has them

	told := news{postings: l.graph.takePostings(postingsPerPointer), formerStart: l.start}
	taken := min(len(l.graph.subagents), subagentsPerPointer)
	told.subagents, l.graph.subagents = l.graph.subagents[:taken], l.graph.subagents[taken:]
	if !p.More {
		l.waiting = nil
	}
	if !p.More && !l.run.Joined {
		l.conclude(p.Waited, &told)
	}
	l.start = l.graph.start(l.end)
	told.start = l.start
	return told
}

// index notes what a pointer holds besides spans.
func (l *log) index(p *pointer) {
	if p.Run != nil {
		l.run = p.Run
	}
	for _, s := range p.Supplements {
		l.supplements[s.SpanID] = append(l.supplements[s.SpanID], supplementAt{supplementRef: s, from: p})
		l.supplementIDs[s.SpanID+s.ID] = true
	}
}

func (l *log) conclude(waited bool, told *news) {
	ending := l.graph.ending()
	if l.run.Memo != nil && l.graph.anchor() == nil {
		ending = l.run.Memo.ending(l.graph)
	}
	if ending.top == l.end && ending.top.cause() == l.cause {
		return
	}
	told.reopened, l.end = l.end, nil
	if ending.sure || waited {
		told.ended, l.end = ending.top, ending.top
	} else {
		told.likelyEnd = ending.top
	}
	l.cause = l.end.cause()
}

// untold reports whether earlier pointers left something for the next to tell.
func (l *log) untold() bool { return len(l.graph.unposted) > 0 || len(l.graph.subagents) > 0 }

// read calls visit with each pointer of a query, and notes a memo.
func (s *Service) read(ctx context.Context, l *log, q table.Query, visit func(*pointer)) error {
	for it, err := range table.All(ctx, s.table, q) {
		if err == nil {
			err = l.readItem(it, visit)
		}
		if err != nil {
			return fmt.Errorf("read trace %s: %w", l.id, err)
		}
	}
	return nil
}

func (l *log) readItem(it table.Item, visit func(*pointer)) (err error) {
	if it.SK == memoSK {
		l.memo, err = decodeMemo(it)
		return err
	}
	digits, isPointer := strings.CutPrefix(it.SK, pointerPrefix)
	if !isPointer {
		return nil
	}
	number, err := strconv.Atoi(digits)
	if err != nil {
		return err
	}
	p, err := table.Decode[pointer](it)
	if err != nil {
		return err
	}
	if !p.Waiting && p.Run == nil && l.run == nil {
		return table.ErrConflict // the trace changed between two pages
	}
	l.lost = l.lost || (l.run == nil && number > l.next)
	l.next, l.last = number, table.Item{Key: it.Key, Version: it.Version}
	visit(&p)
	return nil
}

// load returns a trace's log, which the caller must have the turn for. Unless
// whole is set, the log of a trace that has no run has only its last pointer.
func (s *Service) load(ctx context.Context, t ref, whole bool) (*log, error) {
	all := table.Query{PK: t.key("").PK}
	if l := s.recent.take(t); l != nil {
		last, err := s.table.Get(ctx, l.last.Key)
		if err != nil {
			return nil, err
		}
		// A restore or a deletion may have replaced the pointers since.
		if last[0].Version == l.last.Version {
			all.Min = t.pointerKey(l.next).SK
			return l, s.read(ctx, l, all, func(p *pointer) { l.apply(p) })
		}
	}
	if !whole {
		l, waits, err := s.peek(ctx, t)
		if err != nil || waits {
			return l, err
		}
	}
	l := newLog(t)
	return l, s.read(ctx, l, all, func(p *pointer) { l.apply(p) })
}

// peek reads a trace's last item, and reports whether that shows the trace to have no run.
func (s *Service) peek(ctx context.Context, t ref) (l *log, waits bool, err error) {
	l = newLog(t)
	last, err := table.Collect(table.All(ctx, s.table, table.Query{PK: t.key("").PK, Reverse: true, Limit: 1}), 1)
	if err != nil || len(last) == 0 {
		return l, true, err
	}
	// Only a waiting pointer expires.
	if !strings.HasPrefix(last[0].SK, pointerPrefix) || last[0].Expires.IsZero() {
		return nil, false, nil
	}
	return l, true, l.readItem(last[0], func(p *pointer) { l.apply(p) })
}

const (
	// A log of fewer spans than rememberFrom is read again for each export.
	rememberFrom = 64
	// rememberSpans bounds the spans of all remembered logs, at about 700 bytes each.
	rememberSpans = MaxSpans
	rememberFor   = 15 * time.Minute
)

// recentLogs remembers the logs of large traces, so that an export reads only
// the pointers that are new to this instance. The zero value is ready for use.
type recentLogs struct {
	mu    sync.Mutex
	logs  *simplelru.LRU[ref, recentLog]
	spans int
}

type recentLog struct {
	*log
	used time.Time
}

// take removes a log and returns it, or nil. A writer that fails does not put it back.
func (r *recentLogs) take(t ref) *log {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logs == nil {
		return nil
	}
	found, ok := r.logs.Peek(t)
	if ok {
		r.logs.Remove(t)
	}
	return found.log
}

// put remembers a log if it is large, and lets go of those that are idle or too many.
func (r *recentLogs) put(l *log, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logs == nil {
		// It fails only for a size below 1.
		r.logs, _ = simplelru.NewLRU(rememberSpans/rememberFrom, func(_ ref, gone recentLog) { r.spans -= gone.size() })
	}
	if l.size() >= rememberFrom {
		r.spans += l.size()
		r.logs.Add(l.ref, recentLog{log: l, used: now})
	}
	for r.logs.Len() > 0 {
		_, oldest, _ := r.logs.GetOldest()
		if r.spans <= rememberSpans && now.Sub(oldest.used) < rememberFor {
			return
		}
		r.logs.RemoveOldest()
	}
}

// size counts the trace's spans and supplements.
func (l *log) size() int { return len(l.graph.spans) + len(l.supplementIDs) }
