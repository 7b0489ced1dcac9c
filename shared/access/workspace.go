package access

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Workspace is the unit of trust: nothing in one is seen from another.
type Workspace struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// A name starts every key of its workspace. Having no separator and no
// capitals, it can neither reach into another nor meet Perch's own keys.
var workspaceName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

const workspacesPK = "WS"

// CreateWorkspace makes a workspace and returns its first admin key. The name
// is taken in lower case.
func (s *Service) CreateWorkspace(ctx context.Context, by Principal, name string) (key NewKey, err error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if !workspaceName.MatchString(name) {
		return NewKey{}, fault.Invalid("name", "name must be 1 to 63 letters, digits, '-' or '_', and start with a letter or digit")
	}
	key = s.mint(name, "default", Admin)
	err = table.Retry(ctx, func() error {
		_, item, err := table.Load[Workspace](ctx, s.table, table.Key{PK: workspacesPK, SK: name})
		if err != nil {
			return err
		}
		if item.Exists() || name == DefaultWorkspace {
			return fault.Taken("Workspace '%s' already exists", name)
		}
		record := table.Put(item.With(Workspace{Name: name, CreatedAt: s.now()}))
		return s.table.Write(ctx, append(key.create(), record, by.Audit(s.now(), "created workspace", name))...)
	})
	if err != nil {
		return NewKey{}, fmt.Errorf("create workspace: %w", err)
	}
	return key, nil
}

// Workspaces lists the default workspace, then the others by name.
func (s *Service) Workspaces(ctx context.Context) ([]Workspace, error) {
	others, err := table.Records[Workspace](ctx, s.table, table.Query{PK: workspacesPK})
	if err != nil {
		return nil, fmt.Errorf("list workspaces: %w", err)
	}
	return slices.Insert(others, 0, Workspace{Name: DefaultWorkspace}), nil
}
