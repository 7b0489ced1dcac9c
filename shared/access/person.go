package access

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	personIDChars = 12
	maxEmailBytes = 254
)

// Person is one human, across workspaces. What they may do in each is in their
// Membership there.
type Person struct {
	ID string `json:"id"`
	// Email is in lower case.
	Email string `json:"email"`
	// Account is who the person is at the provider. It is zero until they sign in there.
	Account Account `json:"account,omitzero"`
	// ProviderSignInAt is their last sign-in at the provider, or zero.
	ProviderSignInAt time.Time `json:"provider_sign_in_at,omitzero"`
	// Workspaces names every workspace that they were ever invited to.
	Workspaces []string `json:"workspaces"`
	// Generation is in each of their sign-ins and sign-in links. A new one ends them all.
	Generation string `json:"generation,omitempty"`
	// Confirmed is set once the provider or an admin of the default workspace
	// has said who this is. Until then, the admin who invited them could be
	// holding one of their sign-ins.
	Confirmed bool `json:"confirmed,omitempty"`
}

// Account identifies a person at an OpenID Connect provider.
type Account struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
}

// personPointer is what an address or an account leads to.
type personPointer struct {
	PersonID string `json:"person_id"`
	// Duplicates are the people whom an address led to before a restore, until that has merged them.
	Duplicates []string `json:"duplicates,omitempty"`
}

func personAt(id string) table.Key { return table.Key{PK: "PERSON#" + id, SK: "PERSON"} }

func emailAt(email string) table.Key {
	return table.Key{PK: "EMAIL#" + table.Hash(email), SK: "PERSON"}
}

func accountAt(account Account) table.Key {
	return table.Key{PK: "ACCOUNT#" + table.Hash(account.Issuer, account.Subject), SK: "PERSON"}
}

func newID() string { return strings.ToLower(rand.Text()[:personIDChars]) }

// normalEmail returns an address as Perch stores it. Only ASCII letters change
// case: folding others could make one person's address equal another's.
func normalEmail(email string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSpace(email))
}

// CheckEmail refuses what is not one e-mail address.
func CheckEmail(field, email string) error {
	if email == "" {
		return fault.Invalid(field, "%s is required", field)
	}
	if err := fault.MaxChars(field, email, maxEmailBytes); err != nil {
		return err
	}
	if parsed, err := mail.ParseAddress(email); err != nil || parsed.Address != email {
		return fault.Invalid(field, "%s must be one plain e-mail address, such as ada@example.com", field)
	}
	return nil
}

// profile is a person with their memberships, as one attempt at a write read them.
type profile struct {
	Person
	item table.Item
	// memberships lines up with items.
	memberships []Membership
	items       []table.Item
}

func (p *profile) exists() bool { return p.item.Exists() }

func newProfile(email string) *profile {
	id := newID()
	return &profile{Person: Person{ID: id, Email: email}, item: table.Item{Key: personAt(id)}}
}

// loadProfile returns a profile that does not exist if there is no such person.
func (s *Service) loadProfile(ctx context.Context, id string) (*profile, error) {
	if len(id) != personIDChars {
		return &profile{}, nil
	}
	person, item, err := table.Load[Person](ctx, s.table, personAt(id))
	if err != nil {
		return nil, fmt.Errorf("load person %q: %w", id, err)
	}
	p := &profile{Person: person, item: item}
	if len(person.Workspaces) == 0 {
		return p, nil
	}
	keys := make([]table.Key, len(person.Workspaces))
	for i, workspace := range person.Workspaces {
		keys[i] = membershipAt(workspace, id)
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("load the workspaces of person %q: %w", id, err)
	}
	p.items = slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() })
	p.memberships, err = table.DecodeAll[Membership](p.items)
	return p, err
}

// follow returns the person that an address or an account leads to, and the pointer's item.
func (s *Service) follow(ctx context.Context, key table.Key) (*profile, table.Item, error) {
	pointer, item, err := table.Load[personPointer](ctx, s.table, key)
	if err != nil {
		return nil, item, fmt.Errorf("find person: %w", err)
	}
	p, err := s.loadProfile(ctx, pointer.PersonID)
	return p, item, err
}

// findProfile returns the person with an id or an address.
func (s *Service) findProfile(ctx context.Context, person string) (*profile, error) {
	if !strings.Contains(person, "@") {
		return s.loadProfile(ctx, person)
	}
	p, _, err := s.follow(ctx, emailAt(normalEmail(person)))
	return p, err
}

// in returns the person's membership of a workspace. It has no State if there is none.
func (p *profile) in(workspace string) Membership {
	for _, m := range p.memberships {
		if m.Workspace == workspace {
			return m
		}
	}
	return Membership{Workspace: workspace}
}

// active returns the memberships in force, in the order of their first invitations.
func (p *profile) active() []Membership {
	return slices.DeleteFunc(slices.Clone(p.memberships), func(m Membership) bool { return m.State != Active })
}

// set changes a membership, or adds it.
func (p *profile) set(m Membership) {
	if !slices.Contains(p.Workspaces, m.Workspace) {
		p.Workspaces = append(p.Workspaces, m.Workspace)
	}
	m.PersonID, m.Email = p.ID, p.Email
	if i := slices.IndexFunc(p.memberships, func(old Membership) bool { return old.Workspace == m.Workspace }); i >= 0 {
		p.memberships[i] = m
		return
	}
	p.memberships = append(p.memberships, m)
	p.items = append(p.items, table.Item{Key: membershipAt(m.Workspace, p.ID)})
}

// save stores the person and each membership that changed. Every change to a
// membership rewrites the person, so two decisions about one person never overlap.
func (p *profile) save() []table.Op {
	ops := []table.Op{table.Put(p.item.With(p.Person))}
	for i, m := range p.memberships {
		m.Email = p.Email
		if changed := p.items[i].With(m); !slices.Equal(changed.Data, p.items[i].Data) {
			ops = append(ops, table.Put(changed))
		}
	}
	return ops
}

// pointTo makes an address's or an account's item lead to the person.
func (p *profile) pointTo(pointer table.Item) table.Op {
	return table.Put(pointer.With(personPointer{PersonID: p.ID}))
}

// Person returns a person by id.
func (s *Service) Person(ctx context.Context, id string) (Person, error) {
	person, item, err := table.Load[Person](ctx, s.table, personAt(id))
	if err != nil {
		return Person{}, fmt.Errorf("load person %q: %w", id, err)
	}
	if !item.Exists() {
		return Person{}, errNoPerson
	}
	return person, nil
}

// OwnerByEmail returns the person of a workspace who has an address, or a
// fault of KindNotFound. It finds those who are only invited too and, for the
// sake of their history, those who were removed.
func (s *Service) OwnerByEmail(ctx context.Context, workspace, email string) (Owner, error) {
	m, err := s.MembershipByEmail(ctx, workspace, email)
	return m.Owner(), err
}

// MembershipByEmail is OwnerByEmail with the person's role and state.
func (s *Service) MembershipByEmail(ctx context.Context, workspace, email string) (Membership, error) {
	p, _, err := s.follow(ctx, emailAt(normalEmail(email)))
	if err != nil {
		return Membership{}, err
	}
	m := p.in(workspace)
	if m.State == "" {
		return Membership{}, &fault.Error{
			Kind: fault.KindNotFound, Field: "owner", Message: fmt.Sprintf("Nobody in this workspace has the address '%.254s'", email),
		}
	}
	return m, nil
}
