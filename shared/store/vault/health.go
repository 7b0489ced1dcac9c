package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Explain has an error from Open name its secret, such as "the URL of server wiki". It leaves other errors as they are.
func Explain(err error, secret string) error {
	if !errors.Is(err, ErrUnreadable) {
		return err
	}
	named := fault.Conflict("Perch cannot read %s, because it lacks the key that sealed it. An admin must put that key back, or enter it again", secret)
	return namedError{shown: named}
}

// namedError is ErrUnreadable with another message.
type namedError struct{ shown error }

func (e namedError) Error() string   { return e.shown.Error() }
func (e namedError) Unwrap() []error { return []error{e.shown, ErrUnreadable} }

// LacksKey reports whether there is a data key that this host cannot open. It is
// one read, where Unreadable reads each record that has a secret.
func (v *Vault) LacksKey(ctx context.Context) (bool, error) {
	r, _, err := v.loadRing(ctx)
	if err != nil {
		return false, err
	}
	for id := range r.DataKeys {
		_, err := v.keyByID(ctx, id)
		if IsUnreadable(err) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}

// Unreadable names the secrets of a workspace that cannot be opened now. It
// reads the host's key only if there are secrets, and the instance has not yet.
func (v *Vault) Unreadable(ctx context.Context, workspace string) (names []string, err error) {
	for _, k := range v.config.Kinds {
		partition, found := strings.CutPrefix(k.PK, "{ws}")
		if !k.Secret || !found || strings.Contains(partition, "{") {
			continue
		}
		prefix, _, _ := strings.Cut(k.SK, "{")
		for it, err := range table.All(ctx, v.config.Table, table.Query{PK: workspace + partition, Prefix: prefix}) {
			if err != nil {
				return nil, fmt.Errorf("look for unreadable secrets: %w", err)
			}
			more, err := v.unreadableIn(ctx, it)
			if err != nil {
				return nil, err
			}
			names = append(names, more...)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (v *Vault) unreadableIn(ctx context.Context, it table.Item) ([]string, error) {
	var fields []string
	_, err := replaceAll(it, sealedMark, func(s rawSecret) (any, error) {
		_, err := s.Open(ctx, v, Place{Item: it.Key, Field: s.Field})
		if IsUnreadable(err) {
			fields = append(fields, s.Field)
			return s, nil
		}
		return s, err
	})
	if err != nil {
		return nil, err
	}
	return v.name(it, fields)
}

// name says what people call the secrets in some fields of an item.
func (v *Vault) name(it table.Item, fields []string) (names []string, err error) {
	k := v.config.Kinds.Of(it.Key)
	var known map[string]string
	if len(fields) > 0 && k.NameSecrets != nil {
		known, err = k.NameSecrets(it)
	}
	for _, field := range fields {
		names = append(names, cmp.Or(known[field], fmt.Sprintf("the %s of one %s", field, k.Name)))
	}
	return names, err
}
