package access

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// UseProvider makes people sign in at an OpenID Connect provider. Anyone with a
// verified address in one of domains may join the default workspace. Call it
// before the service is used.
func (s *Service) UseProvider(domains []string) { s.hasProvider, s.domains = true, domains }

// HasProvider reports whether people sign in at a provider.
func (s *Service) HasProvider() bool { return s.hasProvider }

// Identity is what a provider has said of someone who just signed in there.
type Identity struct {
	Account
	Email, Name   string
	EmailVerified bool
	// Unmanaged is set for a private account. Its holder once received mail at
	// the address, but may have left the domain since.
	Unmanaged bool
}

// Arrival is a browser that is back from the provider.
type Arrival struct {
	Identity
	// Invitation is the token of the invitation that is being accepted, or "".
	Invitation string
	// As is who the browser was signed in as already, or zero.
	As     Principal
	Device string
}

// SignInWithProvider admits someone whom the provider has identified: a person
// with a workspace, someone invited, or someone of an open domain.
func (s *Service) SignInWithProvider(ctx context.Context, a Arrival) (signIn NewSignIn, err error) {
	a.Email = normalEmail(a.Email)
	if CheckEmail("email", a.Email) != nil {
		return NewSignIn{}, fault.Forbidden("The provider gave no usable e-mail address for this account. An admin must let it send the claim \"email\".")
	}
	if !a.EmailVerified {
		return NewSignIn{}, fault.Forbidden("The provider has not verified the address %s. Verify it there, then sign in again.", a.Email)
	}
	err = table.Retry(ctx, func() error {
		p, ops, err := s.identify(ctx, a)
		if err != nil {
			return err
		}
		if len(p.active()) == 0 { // sign-ins from before a removal stay ended
			p.Generation = newID()
		}
		workspace, joined, err := s.admit(ctx, p, a)
		if err != nil {
			return err
		}
		p.ProviderSignInAt, p.Confirmed = s.now(), true
		var store table.Op
		signIn, store = s.startSignIn(p, workspace, a.Device, time.Time{})
		return s.table.Write(ctx, slices.Concat(p.save(), ops, joined, []table.Op{store})...)
	})
	return signIn, err
}

// identify returns the person who has arrived, and the writes that tie their
// account and address to them. The account decides. The address matters only
// the first time that an account is seen.
func (s *Service) identify(ctx context.Context, a Arrival) (*profile, []table.Op, error) {
	p, accountItem, err := s.follow(ctx, accountAt(a.Account))
	if err != nil {
		return nil, nil, err
	}
	addressee, emailItem, err := s.follow(ctx, emailAt(a.Email))
	switch {
	case err != nil:
		return nil, nil, err
	case p.exists() && p.Account != a.Account && p.Account != (Account{}):
		return nil, nil, fault.Forbidden("This account has been replaced by another, and can no longer sign in.")
	case p.exists():
		p.takeAccount(a.Account)
		if addressee.exists() { // their own address, or one that is another's here
			return p, nil, nil
		}
		old := emailAt(p.Email)
		p.Email = a.Email
		return p, []table.Op{p.pointTo(emailItem), table.Remove(old)}, nil
	case !addressee.exists():
		p = newProfile(a.Email)
	case addressee.mayTakeAccount(a):
		p = addressee
	default:
		return nil, nil, fault.Forbidden("The address %s belongs to a person who signs in with another account. Use that account, or ask an admin.", a.Email)
	}
	p.takeAccount(a.Account)
	return p, []table.Op{p.pointTo(accountItem), p.pointTo(emailItem)}, nil
}

// takeAccount ties an account to the person. If it is new to them, their earlier
// sign-ins end: nothing shows that its holder made those.
func (p *profile) takeAccount(account Account) {
	if p.Account != account {
		p.Account, p.Generation = account, newID()
	}
}

// mayTakeAccount reports whether a new account with the person's address may become theirs.
func (p *profile) mayTakeAccount(a Arrival) bool {
	first := p.Account == Account{}
	invitedAgain := len(p.active()) == 0 && a.Invitation != ""
	changedProvider := p.Account.Issuer != a.Issuer && a.As.IsPerson() && a.As.Owner.ID == p.ID
	return first || invitedAgain || changedProvider
}

// admit puts in force the memberships that an arrival gains. It returns the
// workspace to open, and the audit entries.
func (s *Service) admit(ctx context.Context, p *profile, a Arrival) (workspace string, entries []table.Op, err error) {
	join := func(m Membership, action string) {
		m.Name = cmp.Or(m.Name, text.Chars(strings.TrimSpace(a.Name), 200))
		entries = append(entries, s.join(p, m, action))
	}
	if a.Invitation != "" {
		invitee, m, err := s.invited(ctx, a.Invitation)
		if err != nil {
			return "", nil, err
		}
		if invitee.ID != p.ID {
			return "", nil, fault.Forbidden("This invitation is for %s, and you signed in as %s.", m.Email, a.Email)
		}
		if invitee.item.Version != p.item.Version {
			return "", nil, table.ErrConflict
		}
		join(m, "accepted an invitation as")
		return m.Workspace, entries, nil
	}
	// A newcomer needs no link: the provider has shown that the invitation is theirs.
	if len(p.active()) == 0 {
		for _, m := range slices.Clone(p.memberships) {
			if m.invitationOpen(s.now()) {
				join(m, "accepted an invitation as")
			}
		}
	}
	if m, ok := s.byDomain(p.in(DefaultWorkspace), a.Email); ok && !a.Unmanaged {
		join(m, "joined by their domain as")
	}
	if active := p.active(); len(active) > 0 {
		return active[0].Workspace, entries, nil
	}
	if slices.ContainsFunc(p.memberships, func(m Membership) bool { return m.State == Removed }) {
		return "", nil, fault.Forbidden("%s was removed from this Perch. An admin can invite you again.", a.Email)
	}
	return "", nil, fault.Forbidden("%s has no invitation to this Perch, or it has expired. Ask an admin for one.", a.Email)
}

// byDomain returns the membership of the default workspace that an address's domain gives, if any.
func (s *Service) byDomain(m Membership, email string) (Membership, bool) {
	domain := email[strings.LastIndex(email, "@")+1:]
	switch {
	case !slices.Contains(s.domains, domain):
		return m, false
	case m.State == "":
		m.Role, m.Term, m.CreatedAt = Member, newID(), s.now()
		return m, true
	case m.State == Invited && !m.invitationOpen(s.now()) && m.Role == Admin:
		m.Role = Member
	}
	return m, m.State == Invited
}
