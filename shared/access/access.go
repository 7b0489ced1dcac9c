// Package access says who is calling and what they may do: workspaces, people,
// keys, their roles, invitations, dashboard sign-ins, and the audit log. A face
// turns a request's proof into a Principal, and passes that to each domain method
// that changes something. The domain stores the audit entry with its change.
package access

import (
	"log/slog"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/base/text"
	"perch/shared/store/table"
)

// DefaultWorkspace always exists. Its admins operate the whole of Perch.
const DefaultWorkspace = "default"

// Role is what a person may do, or what a key is for.
type Role string

// The roles.
const (
	Agent  Role = "agent"
	Viewer Role = "viewer"
	Member Role = "member" // held by people only
	Admin  Role = "admin"
)

// Roles lists the roles that a key can have, the default first.
var Roles = []Role{Agent, Viewer, Admin}

// Permission is what an operation needs.
type Permission int

// The permissions.
const (
	Read    Permission = iota + 1 // what an MCP tool can read: every role
	Report                        // what an MCP tool can change: agent and admin
	View                          // the dashboard, and reads that no tool has: viewer, member and admin
	Act                           // stop runs, manage one's own, resolve errors, add documents: member and admin
	Manage                        // keys, rules, servers and other changes to a workspace: admin
	Operate                       // what spans workspaces: admins of DefaultWorkspace
	Self                          // one's own sign-ins and workspaces: a signed-in person of any role, and no key
)

// String names the keys that have the permission.
func (p Permission) String() string {
	switch p {
	case Read:
		return "any key"
	case Report:
		return "an agent or admin key"
	case View:
		return "a viewer or admin key"
	case Act, Manage:
		return "an admin key"
	case Self:
		return "a person's own sign-in"
	default:
		return "an admin key of the default workspace"
	}
}

// Service keeps workspaces, people, keys, sign-ins and the audit log.
type Service struct {
	table     table.Table
	now       func() time.Time
	log       *slog.Logger
	farewells []Farewell
	cleanUps  []CleanUp
	// What is kept of PERCH_ADMIN_KEY, if it is set.
	adminHash, adminSuffix string
	known                  *lru.Cache[string, knownKey]
	knownGrants            *lru.Cache[table.Key, knownGrant]

	hasProvider bool
	domains     []string
}

// New returns the service. adminKey is the operator's own first key, or "".
func New(t table.Table, adminKey string, now func() time.Time, log *slog.Logger) *Service {
	known, _ := lru.New[string, knownKey](4096) // fails only for a size below 1
	s := &Service{table: t, now: now, log: log, known: known}
	s.knownGrants, _ = lru.New[table.Key, knownGrant](4096)
	if adminKey != "" {
		s.adminHash, s.adminSuffix = text.SHA256(adminKey), strings.ToValidUTF8(adminKey[len(adminKey)-4:], "")
	}
	return s
}
