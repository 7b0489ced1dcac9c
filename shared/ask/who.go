package ask

import (
	"cmp"
	"context"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// credentialOf is empty for Perch itself. A sign-in that was made with a key counts as that key.
func credentialOf(by access.Principal) string { return cmp.Or(by.Via.KeyID, by.Via.SignInID) }

// parties is as much of a question as decides who may see and answer it.
type parties struct {
	Audience Audience     `json:"audience"`
	Owner    access.Owner `json:"owner,omitzero"`
	// Asker is the credential that asked.
	Asker string `json:"asker"`
}

func (q Question) parties() parties {
	return parties{Audience: q.Audience, Owner: q.Owner, Asker: q.Internal.Credential}
}

func (p parties) askedBy(by access.Principal) bool {
	return p.Asker != "" && p.Asker == credentialOf(by)
}

func (p parties) ownedBy(by access.Principal) bool {
	return p.Owner.ID != "" && p.Owner.ID == by.Owner.ID
}

// visibleTo reports whether a principal may read the question and its answer.
func (p parties) visibleTo(by access.Principal) bool {
	switch {
	case p.askedBy(by):
		return true
	case p.Audience == OwnerOnly && p.Owner.ID == "":
		return by.Can(access.Manage)
	case p.Audience == OwnerOnly:
		return p.ownedBy(by)
	}
	return by.Can(access.View) || p.Owner.ID == "" || p.ownedBy(by)
}

// addressedTo reports whether a principal is in the question's audience.
func (p parties) addressedTo(by access.Principal) bool {
	switch {
	case !by.Can(access.Act):
		return false
	case p.Audience == OwnerOnly:
		return p.ownedBy(by) || (p.Owner.ID == "" && by.Can(access.Manage))
	case p.Audience == Admins:
		return by.Can(access.Manage)
	}
	return by.Can(access.Manage) || p.Owner.ID == "" || p.ownedBy(by)
}

// maySee reports whether a principal may read a question and its answer.
func (s *Service) maySee(ctx context.Context, by access.Principal, q Question) (bool, error) {
	p := q.parties()
	switch {
	case q.Kind == KindServer: // each agent's repeat is the same request
		return true, nil
	case p.Audience == OwnerOnly && p.ownedBy(by) && !p.askedBy(by): // an admin can make a key for anyone
		return s.Access.ActsAsOwner(ctx, by)
	}
	return p.visibleTo(by), nil
}

// AddressedTo reports whether a principal is in the question's audience. MayAnswer also looks at their credential.
func (q Question) AddressedTo(by access.Principal) bool { return q.parties().addressedTo(by) }

// MayAnswer refuses a principal who may not answer the question, whatever its status, and says why.
func (s *Service) MayAnswer(ctx context.Context, by access.Principal, q Question) error {
	p := q.parties()
	if err := by.Require(access.Act); err != nil {
		return err
	}
	switch {
	case by.Workspace != q.Workspace:
		return errNoQuestion
	case p.askedBy(by):
		return fault.Forbidden("The credential that asked cannot answer. Give the agent a key of its own, with the agent role, or answer with another")
	case by.Via.Local:
		return fault.Forbidden("The key that Perch keeps for its commands cannot answer, as agents on this machine can read it. " +
			"Sign in to the dashboard with a key of your own; this prints one: perch keys create --role admin --label me")
	case !p.addressedTo(by):
		return p.errNotAddressed()
	case p.Audience != OwnerOnly || p.Owner.ID == "":
		return nil
	}
	itIsThem, err := s.Access.ActsAsOwner(ctx, by)
	if err == nil && !itIsThem {
		return fault.Forbidden("Only %s can answer this, and an admin made this key for them. They can answer it in the dashboard", p.Owner.Email)
	}
	return err
}

func (p parties) errNotAddressed() error {
	switch {
	case p.Audience == Admins || p.Owner.ID == "":
		return fault.Forbidden("Only an admin can answer this")
	case p.Audience == OwnerOnly:
		return fault.Forbidden("Only %s can answer this", p.Owner.Email)
	}
	return fault.Forbidden("The run belongs to %s; only they or an admin can answer", p.Owner.Email)
}
