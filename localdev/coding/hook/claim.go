package hook

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"perch/localdev/client/retry"
)

const (
	claimsDir = "dialogs"
	// openExt names the file, beside a claim's lock, that lists its open questions.
	openExt = ".open"
	// withdrawWait bounds the withdrawal of one dialog's questions.
	withdrawWait = 5 * time.Second
	// orphanEvery is how often the sender looks for the questions of a hook that was killed.
	orphanEvery = time.Second

	answeredAtTerminal = "it was answered or closed at the terminal"
)

// claim is one process's exclusive right to relay a dialog. It keeps the ids of
// the open questions on disk, so that the sender can withdraw them if the process cannot.
type claim struct {
	lock *flock.Flock
	open []string
}

// claim returns nil if another process has the dialog.
func (s spool) claim(dialog string) *claim {
	dir := filepath.Join(s.dir, claimsDir)
	if os.MkdirAll(dir, 0o700) != nil {
		return nil
	}
	return claimAt(filepath.Join(dir, fileName(dialog)))
}

func claimAt(path string) *claim {
	c := &claim{lock: flock.New(path)}
	if held, _ := c.lock.TryLock(); !held {
		return nil
	}
	c.open = load[[]string](path + openExt)
	return c
}

func (c *claim) opened(id string) error {
	c.open = append(c.open, id)
	return c.save()
}

func (c *claim) closed(id string) error {
	c.open = slices.DeleteFunc(c.open, func(open string) bool { return open == id })
	return c.save()
}

func (c *claim) save() error {
	if len(c.open) == 0 {
		return os.RemoveAll(c.lock.Path() + openExt)
	}
	return save(c.lock.Path()+openExt, c.open)
}

// withdraw takes the open questions back. One that meets an outage stays listed.
func (c *claim) withdraw(ctx context.Context, inbox Inbox, reason string) {
	ctx, cancel := context.WithTimeout(ctx, withdrawWait)
	defer cancel()
	c.open = slices.DeleteFunc(c.open, func(id string) bool { return !retry.Passing(inbox.Withdraw(ctx, id, reason)) })
	_ = c.save() // withdrawing one twice does no harm
}

func (c *claim) release() {
	_ = errors.Join(c.lock.Unlock(), os.Remove(c.lock.Path())) // a lock's file that stays does no harm
}

// withdrawOrphans withdraws the questions whose process has ended. inbox is called only if there are any.
func (s spool) withdrawOrphans(ctx context.Context, inbox func() (Inbox, error)) {
	dir := filepath.Join(s.dir, claimsDir)
	entries, _ := os.ReadDir(dir) // without the folder there are none
	for _, entry := range entries {
		name, listsQuestions := strings.CutSuffix(entry.Name(), openExt)
		if !listsQuestions {
			continue
		}
		orphan := claimAt(filepath.Join(dir, name))
		if orphan == nil {
			continue
		}
		if perch, err := inbox(); err == nil {
			orphan.withdraw(ctx, perch, answeredAtTerminal)
		}
		orphan.release()
	}
}
