package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	// DeletionQueue wakes the job that runs PurgeWorkspaces.
	DeletionQueue = "workspace"
	// settleAfter is when nothing that began before a workspace's deletion can still write to it.
	settleAfter = 3 * time.Minute
)

// DeleteWorkspace ends a workspace's keys and memberships at once, and leaves
// its data for PurgeWorkspaces. It can be repeated.
func (s *Service) DeleteWorkspace(ctx context.Context, by Principal, name string) error {
	if name == DefaultWorkspace {
		return fault.Invalid("name", "The default workspace cannot be deleted")
	}
	err := table.Retry(ctx, func() error {
		w, item, err := s.loadWorkspace(ctx, name)
		if err != nil {
			return err
		}
		if w.Deleting() {
			return s.table.Write(ctx, s.wakePurge(w, item))
		}
		w.DeletedAt = s.now()
		return s.table.Write(ctx, s.wakePurge(w, item), by.Audit(s.now(), "deleted workspace", name))
	})
	if err == nil {
		err = s.shutOut(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("delete workspace %q: %w", name, err)
	}
	return nil
}

func (s *Service) wakePurge(w Workspace, item table.Item) table.Op {
	item.Due = table.Due{Queue: DeletionQueue, At: s.now(), Wake: true}
	return table.Put(item.With(w))
}

// shutOut deletes a workspace's keys and memberships.
func (s *Service) shutOut(ctx context.Context, workspace string) error {
	defer s.forgetCredentials()
	keys, err := s.allKeys(ctx, workspace)
	if err != nil {
		return err
	}
	var ops []table.Op
	for _, key := range keys {
		ops = append(ops, table.Remove(hashedAt(key.Hash)), table.Remove(key.listedAt()))
	}
	if err := s.writeInBatches(ctx, ops); err != nil {
		return err
	}
	people, err := s.People(ctx, workspace)
	if err != nil {
		return err
	}
	for _, m := range people {
		if err := table.Retry(ctx, func() error { return s.forget(ctx, m) }); err != nil {
			return err
		}
	}
	return nil
}

// forget deletes a membership, and its person too if they have no other.
func (s *Service) forget(ctx context.Context, m Membership) error {
	p, err := s.loadProfile(ctx, m.PersonID)
	if err != nil {
		return err
	}
	ops := []table.Op{table.Remove(membershipAt(m.Workspace, m.PersonID))}
	if slices.ContainsFunc(p.memberships, func(other Membership) bool { return other.Workspace != m.Workspace }) {
		p.Workspaces = slices.DeleteFunc(p.Workspaces, func(name string) bool { return name == m.Workspace })
		return s.table.Write(ctx, append(ops, table.Put(p.item.With(p.Person)))...)
	}
	if p.exists() {
		ops = append(ops, table.Delete(p.item), table.Remove(emailAt(p.Email)), table.Remove(accountAt(p.Account)))
	}
	return s.table.Write(ctx, ops...)
}

func (s *Service) writeInBatches(ctx context.Context, ops []table.Op) error {
	for batch := range slices.Chunk(ops, table.MaxOps) {
		if err := table.Retry(ctx, func() error { return s.table.Write(ctx, batch...) }); err != nil {
			return err
		}
	}
	return nil
}

// PurgeWorkspaces deletes the data of deleted workspaces: their items, and through
// eraseFiles their blobs. It scans the table, so only a job may call it. A name is
// free again after a scan that began once writes to its workspace had settled.
func (s *Service) PurgeWorkspaces(ctx context.Context, eraseFiles func(ctx context.Context, workspace string) error) error {
	all, err := table.Records[Workspace](ctx, s.table, table.Query{PK: workspacesPK})
	if err != nil {
		return fmt.Errorf("list workspaces: %w", err)
	}
	var errs []error
	for _, w := range all {
		if !w.Deleting() {
			continue
		}
		// A conflict means that another run has taken over.
		if err := s.purge(ctx, w.Name, eraseFiles); err != nil && !errors.Is(err, table.ErrConflict) {
			errs = append(errs, fmt.Errorf("purge workspace %q: %w", w.Name, err))
		}
	}
	return errors.Join(errs...)
}

// purge goes on with a scan for one workspace. Each write checks that the workspace's
// item is as this run left it, so a late run cannot delete from a new workspace of that name.
func (s *Service) purge(ctx context.Context, name string, eraseFiles func(context.Context, string) error) error {
	w, item, err := table.Load[Workspace](ctx, s.table, workspaceAt(name))
	if err != nil || !w.Deleting() {
		return err
	}
	if w.Scan == "" {
		w.ScanBegan = s.now()
	}
	if err := s.shutOut(ctx, name); err != nil {
		return err
	}
	if err := s.cleanUp(ctx, name, ""); err != nil {
		return err
	}
	item.Due = table.Due{}
	for {
		if w.Scan, err = s.purgePage(ctx, w, item); err != nil {
			return err
		}
		if w.Scan == "" {
			break
		}
		if deadline.Within(ctx, time.Minute) {
			return s.table.Write(ctx, s.wakePurge(w, item))
		}
	}
	if err := s.table.Write(ctx, table.Unchanged(item)); err != nil {
		return err
	}
	if err := eraseFiles(ctx, name); err != nil {
		return err
	}
	if w.ScanBegan.Sub(w.DeletedAt) < settleAfter {
		return s.table.Write(ctx, table.Put(item.With(w)))
	}
	return s.table.Write(ctx, table.Delete(item))
}

// purgePage deletes the workspace's items in one page of its scan, and returns the next page's cursor.
func (s *Service) purgePage(ctx context.Context, w Workspace, item table.Item) (string, error) {
	page, err := s.table.Scan(ctx, w.Scan)
	if err != nil {
		return "", err
	}
	var ops []table.Op
	for _, it := range page.Items {
		if belongsTo(w.Name, it) {
			ops = append(ops, table.Remove(it.Key))
		}
	}
	for batch := range slices.Chunk(ops, table.MaxOps-1) {
		if err := s.table.Write(ctx, append(batch, table.Unchanged(item))...); err != nil {
			return "", err
		}
	}
	return page.Next, nil
}

func belongsTo(workspace string, it table.Item) bool {
	if strings.HasPrefix(it.PK, hashedKeyPrefix) {
		key, err := table.Decode[Key](it)
		return err == nil && key.Workspace == workspace
	}
	return strings.HasPrefix(it.PK, workspace+"#")
}
