package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// InvitationLasts is how long an invitation can be accepted.
const InvitationLasts = 7 * 24 * time.Hour

// invitationRecord leads from an invitation's token to its membership, which
// says whether the invitation still holds.
type invitationRecord struct {
	Workspace string `json:"workspace"`
	PersonID  string `json:"person_id"`
}

func invitationAt(hash string) table.Key {
	return table.Key{PK: "INVITATION#" + hash, SK: "INVITATION"}
}

// NewInvitation is an invitation just made, with the token that is shown once.
type NewInvitation struct {
	Membership
	Token string
}

// InvitationPath is the page of an invitation. The token is in the query, which Perch never logs.
const InvitationPath = "/invitation"

// URL is where the invitation is opened, on the Perch at base.
func (i NewInvitation) URL(base string) string { return base + InvitationPath + "?token=" + i.Token }

// Invite asks someone into the workspace of by. An empty role means Member.
// Inviting again replaces an invitation that has not been accepted.
func (s *Service) Invite(ctx context.Context, by Principal, email, name string, role Role) (NewInvitation, error) {
	email, name, role = normalEmail(email), strings.TrimSpace(name), cmp.Or(role, Member)
	if err := fault.First(CheckEmail("email", email), checkPerson(name, role)); err != nil {
		return NewInvitation{}, err
	}
	invitation := NewInvitation{Token: randomText()}
	err := table.Retry(ctx, func() error {
		p, pointer, err := s.follow(ctx, emailAt(email))
		if err != nil {
			return err
		}
		if !p.exists() {
			p = newProfile(email)
		}
		m := p.in(by.Workspace)
		if m.State == Active {
			return &fault.Error{Kind: fault.KindConflict, Field: "email", Message: email + " is already in this workspace"}
		}
		if m.State != Invited {
			m.State, m.Term, m.CreatedAt = Invited, newID(), s.now()
		}
		m.Name, m.Role = cmp.Or(name, m.Name), role
		m.InvitationHash, m.InvitationEnds = text.SHA256(invitation.Token), s.now().Add(InvitationLasts)
		m.InvitedBy = by.ID
		p.set(m)
		invitation.Membership = p.in(by.Workspace)
		record := table.Item{Key: invitationAt(m.InvitationHash), Expires: m.InvitationEnds}
		return s.table.Write(ctx, append(p.save(), p.pointTo(pointer),
			table.Put(record.With(invitationRecord{Workspace: by.Workspace, PersonID: p.ID})),
			by.Audit(s.now(), "invited", fmt.Sprintf("%s (%s)", email, role)))...)
	})
	if err != nil {
		return NewInvitation{}, fmt.Errorf("invite: %w", err)
	}
	return invitation, nil
}

var errInvitation = fault.NotFound("This invitation has been used, has expired or was withdrawn. Ask an admin for a new one.")

func (m Membership) invitationOpen(now time.Time) bool {
	return m.State == Invited && now.Before(m.InvitationEnds)
}

// endInvitationsFrom makes a removed person's invitations expire, since they know the links.
func (s *Service) endInvitationsFrom(ctx context.Context, inviter Membership) error {
	theirs := func(m Membership) bool { return m.InvitedBy == inviter.PersonID && m.invitationOpen(s.now()) }
	people, err := s.People(ctx, inviter.Workspace)
	if err != nil {
		return err
	}
	for _, listed := range people {
		if !theirs(listed) {
			continue
		}
		err := table.Retry(ctx, func() error {
			p, err := s.loadProfile(ctx, listed.PersonID)
			if err != nil {
				return err
			}
			m := p.in(inviter.Workspace)
			if !theirs(m) {
				return nil
			}
			m.InvitationHash, m.InvitationEnds = "", s.now()
			p.set(m)
			return s.table.Write(ctx, p.save()...)
		})
		if err != nil {
			return fmt.Errorf("end the invitation of %q: %w", listed.PersonID, err)
		}
	}
	return nil
}

// invited returns the person and the membership that a token invites to.
func (s *Service) invited(ctx context.Context, token string) (*profile, Membership, error) {
	hash := text.SHA256(token)
	record, _, err := table.Load[invitationRecord](ctx, s.table, invitationAt(hash))
	if err != nil {
		return nil, Membership{}, fmt.Errorf("load invitation: %w", err)
	}
	p, err := s.loadProfile(ctx, record.PersonID)
	if err != nil {
		return nil, Membership{}, err
	}
	m := p.in(record.Workspace)
	if m.InvitationHash != hash || !m.invitationOpen(s.now()) {
		return nil, Membership{}, errInvitation
	}
	return p, m, nil
}

// Invitation returns what a token invites to, and changes nothing.
func (s *Service) Invitation(ctx context.Context, token string) (Membership, error) {
	_, m, err := s.invited(ctx, token)
	return m, err
}

// Accept uses up an invitation where there is no provider, and returns a new
// sign-in to its workspace. as is who is signed in already, or zero. Someone who
// is in another workspace must be that: an invitation never makes its holder
// an existing person.
func (s *Service) Accept(ctx context.Context, token string, as Principal, device string) (signIn NewSignIn, err error) {
	if s.HasProvider() {
		return NewSignIn{}, fault.Forbidden("Accepting an invitation needs single sign-on.")
	}
	err = table.Retry(ctx, func() error {
		p, m, err := s.invited(ctx, token)
		if err != nil {
			return err
		}
		switch {
		case len(p.active()) == 0:
			p.Generation, p.Account = newID(), Account{}
			p.Confirmed = m.Workspace == DefaultWorkspace
		case !as.IsPerson() || as.Owner.ID != p.ID:
			return fault.Forbidden("%s already uses this Perch. Sign in as that person, then open this invitation again.", m.Email)
		case !p.Confirmed:
			// One workspace's admin may hold their other sign-ins, which must not reach this one.
			p.Generation = newID()
			p.Confirmed = m.Workspace == DefaultWorkspace
		}
		joined := s.join(p, m, "accepted an invitation as")
		var store table.Op
		signIn, store = s.startSignIn(p, m.Workspace, device, time.Time{})
		return s.table.Write(ctx, append(p.save(), joined, store)...)
	})
	return signIn, err
}

// join puts a membership in force, and returns the audit entry.
func (s *Service) join(p *profile, m Membership, action string) table.Op {
	m.State = Active
	m.InvitationHash, m.InvitationEnds = "", time.Time{}
	p.set(m)
	return p.in(m.Workspace).Principal(Credential{Kind: ViaSignIn}).Audit(s.now(), action, string(m.Role))
}
