package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// PersonRoles lists the roles that a person can hold, the default first.
var PersonRoles = []Role{Member, Viewer, Admin}

// MembershipState says whether a person is in a workspace.
type MembershipState string

// The states of a membership.
const (
	Invited MembershipState = "invited"
	Active  MembershipState = "active"
	Removed MembershipState = "removed"
)

// Membership is a person's place in one workspace. It outlives their removal,
// so that their history keeps its owner and their domain does not let them back in.
type Membership struct {
	Workspace string          `json:"workspace"`
	PersonID  string          `json:"person_id"`
	Email     string          `json:"email"`
	Name      string          `json:"name,omitempty"`
	Role      Role            `json:"role"`
	State     MembershipState `json:"state"`
	// Term is a random id that lasts from an invitation to a removal. A key or a
	// token stores it, so that inviting its owner again does not revive it.
	Term      string    `json:"term"`
	CreatedAt time.Time `json:"created_at"`
	// InvitationHash and InvitationEnds describe the one invitation that can be accepted.
	InvitationHash string    `json:"invitation_hash,omitempty"`
	InvitationEnds time.Time `json:"invitation_ends,omitzero"`
	// InvitedBy is the ID of the principal who made it.
	InvitedBy string `json:"invited_by,omitempty"`
}

var errNoPerson = fault.NotFound("Person not found")

func membershipAt(workspace, personID string) table.Key {
	return table.Key{PK: workspace + "#PEOPLE", SK: personID}
}

// Owner is the person as the owner of a run, a key or a token.
func (m Membership) Owner() Owner { return Owner{ID: m.PersonID, Email: m.Email} }

// Principal is the person as the author of a request, with their own role.
func (m Membership) Principal(via Credential) Principal {
	return Principal{Workspace: m.Workspace, ID: m.PersonID, Name: m.Email, Role: m.Role, Owner: m.Owner(), Via: via}
}

// mayHold reports whether the person's role covers a credential's.
func (m Membership) mayHold(role Role) bool {
	return m.Role == Admin || role == Viewer || (role == Agent && m.Role == Member)
}

// Membership returns a person's place in a workspace, in any state, or a fault of KindNotFound.
func (s *Service) Membership(ctx context.Context, workspace, personID string) (Membership, error) {
	if len(personID) != personIDChars {
		return Membership{}, errNoPerson
	}
	m, item, err := table.Load[Membership](ctx, s.table, membershipAt(workspace, personID))
	if err != nil {
		return Membership{}, fmt.Errorf("load membership of %q: %w", personID, err)
	}
	if !item.Exists() {
		return Membership{}, errNoPerson
	}
	return m, nil
}

// FindPerson returns someone of a workspace by their id or address, unless they were removed.
func (s *Service) FindPerson(ctx context.Context, workspace, person string) (Membership, error) {
	p, err := s.findProfile(ctx, person)
	if err != nil {
		return Membership{}, err
	}
	return p.current(workspace)
}

func (p *profile) current(workspace string) (Membership, error) {
	m := p.in(workspace)
	if m.State != Active && m.State != Invited {
		return Membership{}, errNoPerson
	}
	return m, nil
}

// Holder returns the membership behind a key or a token with a role, which was
// made in a term. If that credential no longer stands, a fault of
// KindUnauthenticated says why.
func (s *Service) Holder(ctx context.Context, workspace, personID, term string, role Role) (Membership, error) {
	m, err := s.Membership(ctx, workspace, personID)
	switch {
	case err != nil && !fault.Is(err, fault.KindNotFound):
		return Membership{}, err
	case err != nil || m.State == Removed || m.Term != term:
		return Membership{}, fault.Unauthenticated("This credential's owner was removed from workspace %s.", workspace)
	case !m.mayHold(role):
		return Membership{}, fault.Unauthenticated("This credential has the role %s, which its owner may not hold as a %s of workspace %s.", role, m.Role, workspace)
	}
	return m, nil
}

// Memberships returns the workspaces that a signed-in person can work in. A key has none.
func (s *Service) Memberships(ctx context.Context, of Principal) ([]Membership, error) {
	if !of.IsPerson() {
		return nil, nil
	}
	p, err := s.loadProfile(ctx, of.Owner.ID)
	if err != nil {
		return nil, err
	}
	return p.active(), nil
}

// People lists everyone that a workspace has had, by address.
func (s *Service) People(ctx context.Context, workspace string) ([]Membership, error) {
	people, err := table.Records[Membership](ctx, s.table, table.Query{PK: workspace + "#PEOPLE"})
	if err != nil {
		return nil, fmt.Errorf("list people: %w", err)
	}
	slices.SortFunc(people, func(a, b Membership) int { return cmp.Compare(a.Email, b.Email) })
	return people, nil
}

// HasPeople reports whether a workspace has anyone who has joined it, and was not removed.
func (s *Service) HasPeople(ctx context.Context, workspace string) (bool, error) {
	const perRead = 10 // the first is nearly always enough
	for it, err := range table.All(ctx, s.table, table.Query{PK: workspace + "#PEOPLE", Limit: perRead}) {
		if err != nil {
			return false, fmt.Errorf("look for people: %w", err)
		}
		person, err := table.Decode[Membership](it)
		if err != nil || person.State == Active {
			return err == nil, err
		}
	}
	return false, nil
}

// Settings is what an admin can edit of a membership.
func (m Membership) Settings() Settings {
	return Settings{{Name: "name", Label: "Name", Value: m.Name}, {Name: "role", Label: "Role", Value: m.Role}}
}

// PersonChange is an edit of a membership. A nil field stays as it is.
type PersonChange struct {
	Name *string
	Role *Role
}

func checkPerson(name string, role Role) error {
	return fault.First(fault.MaxChars("name", name, 200), fault.OneOf("role", role, PersonRoles))
}

// ChangePerson sets the name or the role of someone in the workspace of by, given their id or address.
func (s *Service) ChangePerson(ctx context.Context, by Principal, person string, change PersonChange) (Membership, error) {
	return s.editMembership(ctx, by, person, func(m *Membership) (table.Op, error) {
		was := *m
		if change.Name != nil {
			m.Name = strings.TrimSpace(*change.Name)
		}
		if change.Role != nil {
			m.Role = *change.Role
		}
		if err := checkPerson(m.Name, m.Role); err != nil {
			return table.Op{}, err
		}
		return by.AuditEdit(s.now(), "changed person", m.Email, was.Settings(), m.Settings())
	})
}

// Farewell returns the writes that end what another domain keeps for a person
// whom by is removing. They are committed with the removal.
type Farewell func(ctx context.Context, by Principal, personID string) ([]table.Op, error)

// OnRemoval adds a farewell. It is for the wiring, before any request.
func (s *Service) OnRemoval(f Farewell) { s.farewells = append(s.farewells, f) }

// RemovePerson takes someone out of the workspace of by. Their sign-ins, keys
// and tokens there end, as do the invitations to and from them. Their history stays.
func (s *Service) RemovePerson(ctx context.Context, by Principal, person string) error {
	removed, err := s.editMembership(ctx, by, person, func(m *Membership) (table.Op, error) {
		m.State = Removed
		m.InvitationHash, m.InvitationEnds = "", time.Time{}
		return by.Audit(s.now(), "removed person", m.Email), nil
	})
	if err != nil {
		return err
	}
	if err := s.endInvitationsFrom(ctx, removed); err != nil {
		return err
	}
	// The keys have ended with the term. This makes the lists and a restore agree.
	if err := s.revokeKeys(ctx, by.Workspace, func(k Key) bool { return k.Term == removed.Term }); err != nil {
		return err
	}
	return s.cleanUp(ctx, by.Workspace, removed.PersonID)
}

// editMembership stores what edit makes of a membership, with the audit entry that it returns.
func (s *Service) editMembership(ctx context.Context, by Principal, person string, edit func(*Membership) (table.Op, error)) (m Membership, err error) {
	defer s.forgetCredentials()
	defer s.knownGrants.Purge()
	err = table.Retry(ctx, func() error {
		p, err := s.findProfile(ctx, person)
		if err != nil {
			return err
		}
		if m, err = p.current(by.Workspace); err != nil {
			return err
		}
		wasAdmin := m.activeAdmin()
		entry, err := edit(&m)
		if err != nil {
			return err
		}
		p.set(m)
		ops := append(p.save(), entry)
		if m.State == Removed {
			for _, farewell := range s.farewells {
				more, err := farewell(ctx, by, m.PersonID)
				if err != nil {
					return err
				}
				ops = append(ops, more...)
			}
		}
		if wasAdmin && !m.activeAdmin() {
			successor, err := s.successorOf(ctx, by, m)
			if err != nil {
				return err
			}
			ops = append(ops, successor)
		}
		return s.table.Write(ctx, ops...)
	})
	return m, err
}

func (m Membership) activeAdmin() bool { return m.State == Active && m.Role == Admin }
