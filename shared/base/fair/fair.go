// Package fair runs tasks so that a busy group cannot crowd out another. It
// only orders the work of one process, and promises nothing between processes.
// It is for work that is also recorded elsewhere, and is found again if dropped.
package fair

import (
	"fmt"
	"sync"

	"perch/shared/base/fault"
)

// maxLine bounds the memory that one group's backlog takes.
const maxLine = 50_000

// Pool runs tasks that are named by paths, such as workspace, agent and run.
// At each level of the path, the groups that have tasks waiting take turns.
// Tasks with the same path never overlap, and only one of them waits.
type Pool struct {
	limits []int

	mu   sync.Mutex
	root node
}

// node is a group of tasks or, at the end of a path, the place of one.
type node struct {
	name     string
	parent   *node
	children map[string]*node
	// line holds the children that have a task waiting, the next to go first.
	line    []*node
	running int
	task    func()
}

// NewPool returns a pool for paths of as many parts as limits. The first limit
// is how many tasks run at once in all, the second how many that share the
// first part of their path, and so on. Zero is no limit.
func NewPool(limits ...int) *Pool { return &Pool{limits: append(limits, 1)} }

func (n *node) waiting() bool { return n.task != nil || len(n.line) > 0 }

// add reports false, and drops the task, if one is waiting at its path already
// or its group's line is full.
func (p *Pool) add(path []string, task func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := &p.root
	for _, name := range path {
		if n.children[name] == nil {
			if len(n.line) >= maxLine {
				return false
			}
			if n.children == nil {
				n.children = map[string]*node{}
			}
			n.children[name] = &node{name: name, parent: n}
		}
		n = n.children[name]
	}
	if n.waiting() {
		return false
	}
	n.task = task
	for ; n.parent != nil; n = n.parent {
		n.parent.line = append(n.parent.line, n)
		if len(n.parent.line) > 1 {
			break // the parent is in its own parent's line already
		}
	}
	p.dispatch()
	return true
}

// dispatch starts every task that the limits allow.
func (p *Pool) dispatch() {
	for {
		place, task := p.take(&p.root, 0)
		if task == nil {
			return
		}
		go func() {
			defer p.finish(place)
			task()
		}()
	}
}

// take removes the next task under n that may start. Only a group with a task
// running can be passed over, so its cost does not grow with the backlog.
func (p *Pool) take(n *node, depth int) (place *node, task func()) {
	if limit := p.limits[depth]; limit > 0 && n.running >= limit {
		return nil, nil
	}
	if n.task != nil {
		task, n.task = n.task, nil
		n.running++
		return n, task
	}
	for i, child := range n.line {
		place, task = p.take(child, depth+1)
		if task == nil {
			continue
		}
		copy(n.line[1:], n.line[:i])
		n.line = n.line[1:]
		if child.waiting() {
			n.line = append(n.line, child)
		}
		n.running++
		break
	}
	return place, task
}

func (p *Pool) finish(place *node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for n := place; n != nil; n = n.parent {
		n.running--
		if n.parent != nil && n.running == 0 && !n.waiting() {
			delete(n.parent.children, n.name)
		}
	}
	p.dispatch()
}

// Batch is one caller's tasks, in any number of pools. A task that fails or
// panics holds up no other. The zero value is ready for use.
type Batch struct {
	pending sync.WaitGroup

	mu       sync.Mutex
	failures int
	first    error
}

// Queue has a pool run task in its turn. If a task with this path is waiting
// already, that one stands for it, even if it is another batch's, and Queue reports false.
func (b *Batch) Queue(p *Pool, path []string, task func() error) bool {
	b.pending.Add(1)
	queued := p.add(path, func() {
		defer b.pending.Done()
		b.Fail(fault.Catch(task))
	})
	if !queued {
		b.pending.Done()
	}
	return queued
}

// Go runs task at once, outside any pool. It is for tasks that only wait.
func (b *Batch) Go(task func()) { b.pending.Go(task) }

// Fail adds err, unless it is nil, to the batch's failures.
func (b *Batch) Fail(err error) {
	if err == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	if b.first == nil {
		b.first = err
	}
}

// Wait waits for the batch's tasks, and for those that they add. It returns
// the first failure.
func (b *Batch) Wait() error {
	b.pending.Wait()
	if b.failures > 1 {
		return fmt.Errorf("%d failed, the first being: %w", b.failures, b.first)
	}
	return b.first
}
