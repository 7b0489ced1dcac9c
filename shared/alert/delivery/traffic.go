package delivery

import (
	"maps"
	"slices"
	"sync"

	"perch/shared/store/table"
)

// traffic keeps the overlapping runs of one process from crowding a queue or a
// receiver. It only saves effort: what keeps workers apart is the lease.
type traffic struct {
	mu    sync.Mutex
	rules map[string]*ruleTraffic
}

type ruleTraffic struct {
	slots chan struct{}
	// queues holds those being visited, each with what has asked for a visit since.
	queues map[string]map[table.Key]bool
}

// enter asks for a visit to a queue, and reports whether the caller must make it.
func (t *traffic) enter(sq sendQueue, due []table.Key) (slots chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rule := t.rules[sq.key().PK]
	if rule == nil {
		rule = &ruleTraffic{make(chan struct{}, queuesPerRule), map[string]map[table.Key]bool{}}
		t.rules[sq.key().PK] = rule
	}
	mine = rule.queues[sq.name] == nil
	if mine {
		rule.queues[sq.name] = map[table.Key]bool{}
	}
	for _, key := range due {
		rule.queues[sq.name][key] = true
	}
	return rule.slots, mine
}

// next takes what has asked for a visit or, if nothing has, leaves the queue.
func (t *traffic) next(sq sendQueue) (due []table.Key, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rule := t.rules[sq.key().PK]
	due = slices.Collect(maps.Keys(rule.queues[sq.name]))
	clear(rule.queues[sq.name])
	if len(due) == 0 {
		delete(rule.queues, sq.name)
		if len(rule.queues) == 0 {
			delete(t.rules, sq.key().PK)
		}
	}
	return due, len(due) > 0
}
