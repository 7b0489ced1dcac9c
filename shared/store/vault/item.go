package vault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"perch/shared/base/text"
	"perch/shared/store/table"
)

// A secret's JSON starts with one of these. Neither can be part of a JSON
// string, so a record's secrets are found without knowing its type.
const (
	sealedMark = `{"$sealed":`
	clearMark  = `{"$clear":`
)

// rawSecret is a Secret of any type.
type rawSecret = Secret[json.RawMessage]

// clearSecret is a Secret in a backup.
type clearSecret struct {
	Clear json.RawMessage `json:"$clear"`
	Field string          `json:"field"`
}

func (s clearSecret) field() string { return s.Field }

// Upgrade seals what format 1 stored in clear.
type Upgrade struct {
	kind string
	seal func(context.Context, *Vault, table.Item) (table.Item, error)
}

// UpgradeOf returns the Upgrade of a kind of record, by its name. seal is given an
// item and its record, and returns the item sealed, or as it is if it needs nothing.
func UpgradeOf[T any](kind string, seal func(context.Context, *Vault, table.Item, T) (table.Item, error)) Upgrade {
	return Upgrade{kind: kind, seal: func(ctx context.Context, v *Vault, it table.Item) (table.Item, error) {
		record, err := table.Decode[T](it)
		if err != nil || len(it.Data) == 0 {
			return it, nil //nolint:nilerr // a damaged record must not stop a restore, and its domain reports it
		}
		return seal(ctx, v, it, record)
	}}
}

// replaceAll returns the item with what replace makes of each of its secrets that start with mark.
func replaceAll[S interface{ field() string }](it table.Item, mark string, replace func(S) (any, error)) (table.Item, error) {
	record, err := table.Decode[json.RawMessage](it)
	if err != nil {
		return it, nil //nolint:nilerr // a damaged record must not stop a backup, and its domain reports it
	}
	var replaced []byte
	rest := []byte(record)
	for at := bytes.Index(rest, []byte(mark)); at >= 0; at = bytes.Index(rest, []byte(mark)) {
		var secret S
		decoder := json.NewDecoder(bytes.NewReader(rest[at:]))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&secret) != nil || secret.field() == "" { // a map, with a name that a user chose
			replaced = append(replaced, rest[:at+len(mark)]...)
			rest = rest[at+len(mark):]
			continue
		}
		next, err := replace(secret)
		if err != nil {
			return it, err
		}
		replaced = append(append(replaced, rest[:at]...), text.MustJSON(next)...)
		rest = rest[at+int(decoder.InputOffset()):]
	}
	replaced = append(replaced, rest...)
	if bytes.Equal(replaced, record) {
		return it, nil
	}
	return it.With(json.RawMessage(replaced)), nil
}

// Reveal returns an item as a backup holds it: with its secrets in clear. Those
// whose key is lost stay sealed, and it returns their names.
func (v *Vault) Reveal(ctx context.Context, it table.Item) (revealed table.Item, unreadable []string, err error) {
	if !v.config.Kinds.Of(it.Key).Secret {
		return it, nil, nil
	}
	var fields []string
	revealed, err = replaceAll(it, sealedMark, func(s rawSecret) (any, error) {
		value, err := s.Open(ctx, v, Place{Item: it.Key, Field: s.Field})
		if errors.Is(err, ErrUnreadable) {
			fields = append(fields, s.Field)
			return s, nil
		}
		return clearSecret{Clear: value, Field: s.Field}, err
	})
	if err != nil {
		return it, nil, err
	}
	unreadable, err = v.name(it, fields)
	return revealed, unreadable, err
}

// Conceal returns an item with no secret in clear, be it from a backup or of format 1.
func (v *Vault) Conceal(ctx context.Context, it table.Item) (table.Item, error) {
	k := v.config.Kinds.Of(it.Key)
	if !k.Secret {
		return it, nil
	}
	it, err := replaceAll(it, clearMark, func(s clearSecret) (any, error) {
		return Seal(ctx, v, Place{Item: it.Key, Field: s.Field}, s.Clear)
	})
	for _, upgrade := range v.config.Upgrades {
		if err == nil && upgrade.kind == k.Name {
			it, err = upgrade.seal(ctx, v, it)
		}
	}
	return it, err
}

// reseal returns an item with its secrets under one data key, but for those whose key is lost.
func (v *Vault) reseal(ctx context.Context, it table.Item, key dataKey) (table.Item, error) {
	return replaceAll(it, sealedMark, func(s rawSecret) (any, error) {
		if strings.HasPrefix(s.Sealed, key.id+".") {
			return s, nil
		}
		at := Place{Item: it.Key, Field: s.Field}
		value, err := s.Open(ctx, v, at)
		if errors.Is(err, ErrUnreadable) {
			return s, nil
		}
		return rawSecret{Sealed: key.seal(at, value), Field: s.Field}, err
	})
}
