package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/text"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Workspace is the unit of trust: nothing in one is seen from another.
type Workspace struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	// DeletedAt is set from the workspace's deletion until its data has gone.
	DeletedAt time.Time `json:"deleted_at,omitzero"`
	// Scan is how far the search for that data has come, since ScanBegan.
	Scan      string    `json:"scan,omitempty"`
	ScanBegan time.Time `json:"scan_began,omitzero"`
}

// Deleting reports whether all that is left of the workspace is data to delete.
func (w Workspace) Deleting() bool { return !w.DeletedAt.IsZero() }

// A name starts every key of its workspace. Having no separator and no
// capitals, it can neither reach into another nor meet Perch's own keys.
var workspaceName = text.LazyRegexp(`^[a-z0-9][a-z0-9_-]{0,62}$`)

const workspacesPK = "WS"

func workspaceAt(name string) table.Key { return table.Key{PK: workspacesPK, SK: name} }

var errNoWorkspace = fault.NotFound("Workspace not found")

// loadWorkspace returns a workspace other than the default one, even if it is being deleted.
func (s *Service) loadWorkspace(ctx context.Context, name string) (Workspace, table.Item, error) {
	if !workspaceName().MatchString(name) {
		return Workspace{}, table.Item{}, errNoWorkspace
	}
	w, item, err := table.Load[Workspace](ctx, s.table, workspaceAt(name))
	if err == nil && !item.Exists() {
		err = errNoWorkspace
	}
	return w, item, err
}

// CreateWorkspace makes a workspace and returns its first admin key. The name
// is taken in lower case. A signed-in person who makes one is its admin.
func (s *Service) CreateWorkspace(ctx context.Context, by Principal, name string) (key NewKey, err error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if !workspaceName().MatchString(name) {
		return NewKey{}, fault.Invalid("name", "name must be 1 to 63 letters, digits, '-' or '_', and start with a letter or digit")
	}
	key = s.mint(name, "default", Admin)
	err = table.Retry(ctx, func() error {
		old, item, err := table.Load[Workspace](ctx, s.table, workspaceAt(name))
		switch {
		case err != nil:
			return err
		case old.Deleting():
			return fault.First(s.table.Write(ctx, s.wakePurge(old, item)),
				fault.Taken("The data of the deleted workspace '%s' is still being erased; try again in a few minutes, or use another name", name))
		case item.Exists() || name == DefaultWorkspace:
			return fault.Taken("Workspace '%s' already exists", name)
		}
		ops := append(key.create(), table.Put(item.With(Workspace{Name: name, CreatedAt: s.now()})), by.Audit(s.now(), "created workspace", name))
		if by.IsPerson() {
			p, err := s.loadProfile(ctx, by.Owner.ID)
			if err != nil {
				return err
			}
			p.set(Membership{Workspace: name, Name: p.in(by.Workspace).Name, Role: Admin, State: Active, Term: newID(), CreatedAt: s.now()})
			ops = append(ops, p.save()...)
		}
		return s.table.Write(ctx, ops...)
	})
	if err != nil {
		return NewKey{}, fmt.Errorf("create workspace: %w", err)
	}
	return key, nil
}

// CreateAdminKey lets an admin of the default workspace give any workspace a new
// admin key. It is in the audit logs of both.
func (s *Service) CreateAdminKey(ctx context.Context, by Principal, workspace string) (NewKey, error) {
	const label = "from the operator"
	if workspace == by.Workspace {
		return s.CreateKey(ctx, by, label, Admin)
	}
	key, there := s.mint(workspace, label, Admin), by
	there.Workspace = workspace
	err := table.Retry(ctx, func() error {
		w, item, err := s.loadWorkspace(ctx, workspace)
		if err != nil {
			return err
		}
		if w.Deleting() {
			return errNoWorkspace
		}
		return s.table.Write(ctx, append(key.create(), table.Unchanged(item),
			by.Audit(s.now(), "created an admin key for workspace", workspace), there.Audit(s.now(), "created key", label+" (admin)"))...)
	})
	if err != nil {
		return NewKey{}, fmt.Errorf("create admin key: %w", err)
	}
	return key, nil
}

// Workspaces lists the default workspace, then the others by name.
func (s *Service) Workspaces(ctx context.Context) ([]Workspace, error) {
	others, err := table.Records[Workspace](ctx, s.table, table.Query{PK: workspacesPK})
	if err != nil {
		return nil, fmt.Errorf("list workspaces: %w", err)
	}
	return slices.Insert(slices.DeleteFunc(others, Workspace.Deleting), 0, Workspace{Name: DefaultWorkspace}), nil
}
