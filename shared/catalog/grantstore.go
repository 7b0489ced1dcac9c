package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"perch/shared/base/text"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// storedGrant is a grant as the table holds it.
type storedGrant struct {
	Server string `json:"server"`
	Listed string `json:"listed,omitempty"`
	// Origin is the same as Listed if there is a SealedOrigin, which a secret is part of.
	Origin       string               `json:"origin,omitempty"`
	SealedOrigin vault.Secret[string] `json:"sealed_origin,omitzero"`
	Approved     bool                 `json:"approved,omitempty"`
	// Clear are the secrets of format 1, until they are sealed.
	Clear  map[string]string               `json:"secrets,omitempty"`
	Sealed map[string]vault.Secret[string] `json:"sealed,omitempty"`
}

const originField = "origin"

func secretField(name string) string { return "secret " + name }

func (stored storedGrant) shown() Grant {
	return Grant{Server: stored.Server, Origin: stored.Listed, Approved: stored.Approved, Secrets: namesIn(stored.Clear, stored.Sealed)}
}

func namesIn(values map[string]string, sealed map[string]vault.Secret[string]) []string {
	names := slices.AppendSeq(slices.AppendSeq([]string{}, maps.Keys(values)), maps.Keys(sealed))
	slices.Sort(names)
	return names
}

// openGrant returns the grant in an item, with as many of its secrets as can be read.
func openGrant(ctx context.Context, v *vault.Vault, it table.Item) (grant, error) {
	stored, err := table.Decode[storedGrant](it)
	if err != nil {
		return grant{}, err
	}
	g := grant{
		Server: stored.Server, Origin: stored.Origin, Listed: stored.Listed, Approved: stored.Approved,
		Secrets: map[string]string{}, unreadable: map[string]vault.Secret[string]{},
	}
	maps.Copy(g.Secrets, stored.Clear)
	for name, sealed := range stored.Sealed {
		value, err := sealed.Open(ctx, v, vault.Place{Item: it.Key, Field: secretField(name)})
		switch {
		case vault.IsUnreadable(err):
			g.unreadable[name] = sealed
		case err != nil:
			return grant{}, err
		default:
			g.Secrets[name] = value
		}
	}
	origin, err := stored.SealedOrigin.Open(ctx, v, vault.Place{Item: it.Key, Field: originField})
	switch {
	case vault.IsUnreadable(err):
		g.unreadableOrigin = stored.SealedOrigin
	case err != nil:
		return grant{}, err
	case origin != "":
		g.Origin = origin
	}
	return g, nil
}

func (g grant) explainUnreadable() error {
	return vault.Explain(vault.ErrUnreadable, "the secret "+text.Chars(strings.Join(namesIn(nil, g.unreadable), " and "), rowChars))
}

// sealInto returns the item holding the grant. What could not be read is kept as it was.
func (g grant) sealInto(ctx context.Context, v *vault.Vault, it table.Item) (table.Item, error) {
	stored := storedGrant{Server: g.Server, Listed: g.Listed, Origin: g.Listed, Approved: g.Approved, Sealed: map[string]vault.Secret[string]{}}
	maps.Copy(stored.Sealed, g.unreadable)
	var err error
	for name, value := range g.Secrets {
		stored.Sealed[name], err = vault.Seal(ctx, v, vault.Place{Item: it.Key, Field: secretField(name)}, value)
		if err != nil {
			return it, err
		}
	}
	if g.Origin != g.Listed {
		stored.SealedOrigin, err = vault.Seal(ctx, v, vault.Place{Item: it.Key, Field: originField}, g.Origin)
	} else if len(g.unreadable) > 0 {
		stored.SealedOrigin = g.unreadableOrigin
	}
	return it.With(stored), err
}

// SealGrants seals the secrets of a grant of format 1.
var SealGrants = vault.UpgradeOf(grantKind, sealGrants)

func sealGrants(ctx context.Context, v *vault.Vault, it table.Item, stored storedGrant) (table.Item, error) {
	if len(stored.Clear) == 0 {
		return it, nil
	}
	g, err := openGrant(ctx, v, it)
	if err != nil {
		return it, err
	}
	return g.sealInto(ctx, v, it)
}

func nameGrantSecrets(it table.Item) (map[string]string, error) {
	stored, err := table.Decode[storedGrant](it)
	names := map[string]string{originField: "the address of catalog server " + stored.Server}
	for name := range stored.Sealed {
		names[secretField(name)] = "the secret " + name + " of catalog server " + stored.Server
	}
	return names, err
}
