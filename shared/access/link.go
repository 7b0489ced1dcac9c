package access

import (
	"context"
	"fmt"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// How long a sign-in link can be used. An admin has to send theirs to someone.
const (
	OwnLinkLasts   = 10 * time.Minute
	AdminLinkLasts = 24 * time.Hour
)

// linkRecord is a link that signs a person in once.
type linkRecord struct {
	PersonID   string    `json:"person_id"`
	Workspace  string    `json:"workspace"`
	Generation string    `json:"generation"`
	Until      time.Time `json:"until"`
	// Parent is the sign-in that made the link. An admin's link has none.
	Parent string `json:"parent,omitempty"`
	// AdminID and AdminKeyID are the person and the key behind an admin's link. Either can be empty.
	AdminID    string `json:"admin_id,omitempty"`
	AdminKeyID string `json:"admin_key_id,omitempty"`
}

func linkAt(token string) table.Key { return table.Key{PK: "LINK#" + text.SHA256(token), SK: "LINK"} }

// NewLink is a sign-in link just made, with the token that is shown once.
type NewLink struct {
	Token string
	Email string
	Until time.Time
}

// LinkPath is the page of a sign-in link. The token is in the query, which Perch never logs.
const LinkPath = "/login/link"

// URL is where the link is opened, on the Perch at base.
func (l NewLink) URL(base string) string { return base + LinkPath + "?token=" + l.Token }

// OwnLink makes a link with which a signed-in person signs in on another device.
func (s *Service) OwnLink(ctx context.Context, by Principal) (NewLink, error) {
	if err := by.RequirePerson(); err != nil {
		return NewLink{}, err
	}
	p, err := s.loadProfile(ctx, by.Owner.ID)
	if err != nil {
		return NewLink{}, err
	}
	return s.storeLink(ctx, by, p, linkRecord{Workspace: by.Workspace, Until: s.now().Add(OwnLinkLasts), Parent: by.Via.SignInID})
}

// LinkFor makes a link that signs in the person with an id or an address, of
// any workspace. Only an admin of the default workspace may, since its holder
// becomes that person in all of theirs.
func (s *Service) LinkFor(ctx context.Context, by Principal, person string) (NewLink, error) {
	if err := by.Require(Operate); err != nil {
		return NewLink{}, err
	}
	p, err := s.findProfile(ctx, person)
	if err != nil {
		return NewLink{}, err
	}
	if !p.exists() {
		return NewLink{}, &fault.Error{Kind: fault.KindNotFound, Field: "email", Message: "Person not found"}
	}
	active := p.active()
	if len(active) == 0 {
		return NewLink{}, &fault.Error{Kind: fault.KindConflict, Field: "email", Message: p.Email + " has not joined a workspace, or was removed. Send an invitation instead."}
	}
	return s.storeLink(ctx, by, p, linkRecord{
		Workspace: active[0].Workspace, Until: s.now().Add(AdminLinkLasts), AdminID: by.Owner.ID, AdminKeyID: by.Via.KeyID,
	})
}

func (s *Service) storeLink(ctx context.Context, by Principal, p *profile, record linkRecord) (NewLink, error) {
	record.PersonID, record.Generation = p.ID, p.Generation
	link := NewLink{Token: randomText(), Email: p.Email, Until: record.Until}
	item := table.Item{Key: linkAt(link.Token), Expires: record.Until}
	if err := s.table.Write(ctx, table.Put(item.With(record)), by.Audit(s.now(), "made a sign-in link for", p.Email)); err != nil {
		return NewLink{}, fmt.Errorf("store sign-in link: %w", err)
	}
	return link, nil
}

var errLink = fault.NotFound("This sign-in link has been used or has expired. Make a new one on a signed-in device, or ask an admin for one.")

// openLink is a link that can be used.
type openLink struct {
	linkRecord
	item    table.Item
	profile *profile
	// parentEnds is when the sign-in that made it ends, or zero.
	parentEnds time.Time
}

func (s *Service) openLink(ctx context.Context, token string) (link openLink, err error) {
	if link.linkRecord, link.item, err = table.Load[linkRecord](ctx, s.table, linkAt(token)); err != nil {
		return link, fmt.Errorf("load sign-in link: %w", err)
	}
	if link.profile, err = s.loadProfile(ctx, link.PersonID); err != nil {
		return link, err
	}
	if !s.now().Before(link.Until) || link.Generation != link.profile.Generation || len(link.profile.active()) == 0 {
		return link, errLink
	}
	if link.Parent == "" {
		return link, s.checkAdmin(ctx, link.linkRecord)
	}
	parent, _, err := s.loadSignIn(ctx, link.Parent)
	if fault.Is(err, fault.KindUnauthenticated) {
		return link, errLink
	}
	link.parentEnds = parent.Until
	return link, err
}

// checkAdmin refuses a link whose maker is no longer an admin, and may have kept it.
func (s *Service) checkAdmin(ctx context.Context, link linkRecord) error {
	if link.AdminID != "" {
		if m, err := s.Membership(ctx, DefaultWorkspace, link.AdminID); err != nil || !m.activeAdmin() {
			return fault.First(err, errLink)
		}
	}
	if link.AdminKeyID != "" {
		if key, err := s.Key(ctx, DefaultWorkspace, link.AdminKeyID); err != nil || key.Revoked {
			return fault.First(err, errLink)
		}
	}
	return nil
}

// LinkOwner returns whom a link would sign in, and changes nothing.
func (s *Service) LinkOwner(ctx context.Context, token string) (Owner, error) {
	link, err := s.openLink(ctx, token)
	if err != nil {
		return Owner{}, err
	}
	return Owner{ID: link.PersonID, Email: link.profile.Email}, nil
}

// UseLink trades a link for a sign-in. With a provider, that ends no later than
// the sign-in that made the link, so that a chain of links cannot avoid the provider.
func (s *Service) UseLink(ctx context.Context, token, device string) (signIn NewSignIn, err error) {
	err = table.Retry(ctx, func() error {
		link, err := s.openLink(ctx, token)
		if err != nil {
			return err
		}
		p := link.profile
		if link.Parent == "" && !p.Confirmed {
			p.Generation, p.Confirmed = newID(), true
		}
		var store table.Op
		signIn, store = s.startSignIn(p, link.Workspace, device, link.parentEnds)
		return s.table.Write(ctx, append(p.save(), store, table.Delete(link.item))...)
	})
	return signIn, err
}
