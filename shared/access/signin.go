package access

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

const (
	// SignInLasts is how long a sign-in lasts when a key or a provider can make another.
	SignInLasts = 7 * 24 * time.Hour
	// IdleSignInLasts is how long after its last use a person's sign-in lasts
	// where there is no provider, and so no easy way back in.
	IdleSignInLasts = 30 * 24 * time.Hour
)

// SignIn is a browser that is signed in to the dashboard. Its token is random,
// and stored as a hash. Unlike a signed cookie it can be ended, and nothing in
// the table or a backup is enough to forge one.
type SignIn struct {
	// KeyHash is set if it was made with a key. The fields after Until are then empty.
	KeyHash string    `json:"key_hash,omitempty"`
	Until   time.Time `json:"until"`

	// ID is the hash of the token.
	ID         string `json:"id,omitempty"`
	PersonID   string `json:"person_id,omitempty"`
	Generation string `json:"generation,omitempty"`
	// Workspace is the one that the switcher has chosen.
	Workspace string `json:"workspace,omitempty"`
	// Device describes the browser.
	Device    string    `json:"device,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	// LastUsedAt can be ten minutes behind.
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
}

// NewSignIn is a sign-in just made, with the token to keep in a cookie.
type NewSignIn struct {
	Token string
	// KeepFor is how long the browser should keep the cookie.
	KeepFor time.Duration
	// Role is a person's, in the workspace that the sign-in opens.
	Role Role
}

func signInAt(id string) table.Key { return table.Key{PK: "SIGNIN#" + id, SK: "SIGNIN"} }

func signInsOf(personID string) string { return "SIGNINS#" + personID }

// put stores the sign-in if item, as last read, has not changed.
func (in SignIn) put(item table.Item) table.Op {
	item.Expires = in.Until
	if in.PersonID != "" {
		item.A = table.Key{PK: signInsOf(in.PersonID), SK: table.Stamp(in.CreatedAt) + in.ID}
	}
	return table.Put(item.With(in))
}

// SignInWithKey trades a viewer or admin key for a sign-in.
func (s *Service) SignInWithKey(ctx context.Context, secret string) (NewSignIn, error) {
	proof := KeyProof(secret)
	if _, err := s.Authenticate(ctx, proof, View); err != nil {
		return NewSignIn{}, err
	}
	token := randomText()
	record := SignIn{KeyHash: text.SHA256(proof.Secret), Until: s.now().Add(SignInLasts)}
	if err := s.table.Write(ctx, record.put(table.Item{Key: signInAt(text.SHA256(token))})); err != nil {
		return NewSignIn{}, fmt.Errorf("store sign-in: %w", err)
	}
	return NewSignIn{Token: token, KeepFor: SignInLasts}, nil
}

// startSignIn returns a person's sign-in and the write that stores it. With a
// provider it ends at ends, unless that is zero.
func (s *Service) startSignIn(p *profile, workspace, device string, ends time.Time) (NewSignIn, table.Op) {
	now := s.now()
	made := NewSignIn{Token: randomText(), KeepFor: SignInLasts, Role: p.in(workspace).Role}
	record := SignIn{
		ID: text.SHA256(made.Token), PersonID: p.ID, Generation: p.Generation, Workspace: workspace,
		Device: text.Chars(device, 100), CreatedAt: now, LastUsedAt: now, Until: now.Add(SignInLasts),
	}
	if !s.hasProvider {
		record.Until = now.Add(IdleSignInLasts)
		made.KeepFor = 400 * 24 * time.Hour // the most that browsers allow
	} else if !ends.IsZero() && ends.Before(record.Until) {
		record.Until = ends
	}
	return made, record.put(table.Item{Key: signInAt(record.ID)})
}

var errSignIn = fault.Unauthenticated("Sign in to continue")

// loadSignIn returns a sign-in, until it has run out or been ended.
func (s *Service) loadSignIn(ctx context.Context, id string) (SignIn, table.Item, error) {
	record, item, err := table.Load[SignIn](ctx, s.table, signInAt(id))
	if err != nil {
		return SignIn{}, item, fmt.Errorf("load sign-in: %w", err)
	}
	if !s.now().Before(record.Until) {
		return SignIn{}, item, errSignIn
	}
	return record, item, nil
}

// signedIn returns the principal of a sign-in's token.
func (s *Service) signedIn(ctx context.Context, token string) (Principal, error) {
	if token == "" {
		return Principal{}, errSignIn
	}
	record, item, err := s.loadSignIn(ctx, text.SHA256(token))
	if err != nil {
		return Principal{}, err
	}
	if record.KeyHash != "" {
		key, err := s.activeKey(ctx, record.KeyHash)
		return key.Principal(ViaSignIn), err
	}
	m, err := s.membershipOf(ctx, record)
	if err != nil {
		return Principal{}, err
	}
	s.noteSignInUse(ctx, record, item)
	return m.Principal(Credential{Kind: ViaSignIn, SignInID: record.ID}), nil
}

// membershipOf returns where a person's sign-in is: in the workspace that they
// chose or, if they are no longer in that, the first of their others.
func (s *Service) membershipOf(ctx context.Context, in SignIn) (Membership, error) {
	items, err := s.table.Get(ctx, personAt(in.PersonID), membershipAt(in.Workspace, in.PersonID))
	if err != nil {
		return Membership{}, fmt.Errorf("load person %q: %w", in.PersonID, err)
	}
	person, err := table.Decode[Person](items[0])
	if err != nil || person.Generation != in.Generation {
		return Membership{}, fault.First(err, errSignIn)
	}
	if chosen, err := table.Decode[Membership](items[1]); err != nil || chosen.State == Active {
		return chosen, err
	}
	p, err := s.loadProfile(ctx, in.PersonID)
	if err != nil || len(p.active()) == 0 {
		return Membership{}, fault.First(err, errSignIn)
	}
	return p.active()[0], nil
}

// noteSignInUse writes the time of a sign-in's use. A request does not fail for want of it.
func (s *Service) noteSignInUse(ctx context.Context, record SignIn, item table.Item) {
	now := s.now()
	if now.Sub(record.LastUsedAt) < useEvery {
		return
	}
	record.LastUsedAt = now
	if !s.hasProvider {
		record.Until = now.Add(IdleSignInLasts)
	}
	if err := s.table.Write(ctx, record.put(item)); err != nil && !errors.Is(err, table.ErrConflict) {
		s.log.Warn("record sign-in use", "person_id", record.PersonID, "err", err)
	}
}

// Switch moves a person's sign-in to another of their workspaces.
func (s *Service) Switch(ctx context.Context, by Principal, workspace string) error {
	if _, err := s.PrincipalIn(ctx, by, workspace); err != nil {
		return err
	}
	return table.Retry(ctx, func() error {
		record, item, err := s.loadSignIn(ctx, by.Via.SignInID)
		if err != nil {
			return err
		}
		record.Workspace = workspace
		return s.table.Write(ctx, record.put(item))
	})
}

// PrincipalIn returns a signed-in person as they are in another of their workspaces.
func (s *Service) PrincipalIn(ctx context.Context, person Principal, workspace string) (Principal, error) {
	if err := person.RequirePerson(); err != nil {
		return Principal{}, err
	}
	memberships, err := s.Memberships(ctx, person)
	if err != nil {
		return Principal{}, err
	}
	i := slices.IndexFunc(memberships, func(m Membership) bool { return m.Workspace == workspace })
	if i < 0 {
		return Principal{}, fault.Forbidden("You are not in the workspace '%.100s'.", workspace)
	}
	return memberships[i].Principal(person.Via), nil
}

// SignIns lists a signed-in person's own sign-ins, newest first. One just made
// can take a moment to appear.
func (s *Service) SignIns(ctx context.Context, of Principal) ([]SignIn, error) {
	if err := of.RequirePerson(); err != nil {
		return nil, err
	}
	person, err := s.Person(ctx, of.Owner.ID)
	if err != nil {
		return nil, err
	}
	all, err := table.Records[SignIn](ctx, s.table, table.Query{Index: table.ByA, PK: signInsOf(person.ID), Reverse: true})
	if err != nil {
		return nil, fmt.Errorf("list sign-ins: %w", err)
	}
	return slices.DeleteFunc(all, func(in SignIn) bool { return in.Generation != person.Generation || !s.now().Before(in.Until) }), nil
}

// EndSignIn ends one of a signed-in person's own sign-ins.
func (s *Service) EndSignIn(ctx context.Context, by Principal, id string) error {
	if err := by.RequirePerson(); err != nil {
		return err
	}
	missing := fault.NotFound("Sign-in not found, or already ended")
	if !sha256Hex().MatchString(id) {
		return missing
	}
	record, item, err := table.Load[SignIn](ctx, s.table, signInAt(id))
	if err != nil {
		return fmt.Errorf("load sign-in: %w", err)
	}
	if record.PersonID != by.Owner.ID {
		return missing
	}
	return s.table.Write(ctx, table.Remove(item.Key), by.Audit(s.now(), "ended their sign-in on", record.Device))
}

// SignOut ends a sign-in everywhere at once.
func (s *Service) SignOut(ctx context.Context, token string) error {
	return s.table.Write(ctx, table.Remove(signInAt(text.SHA256(token))))
}

// XSRF is the value that the forms of a sign-in must send back. Another site
// cannot work it out, and every instance can.
func XSRF(token string) string { return table.Hash("xsrf", token) }

// ValidXSRF reports whether a form sent the value of this sign-in.
func ValidXSRF(token, sent string) bool {
	return subtle.ConstantTimeCompare([]byte(XSRF(token)), []byte(sent)) == 1
}
