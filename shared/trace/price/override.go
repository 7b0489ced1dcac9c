package price

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/fleet/vocab"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

const (
	// maxOverrides keeps a workspace's prices in one item, which is read for each report of tokens.
	maxOverrides = 500
	maxRate      = 1_000_000
)

var errTooMany = fault.Invalid("model", "A workspace may price %d models. A name that ends in * covers many.", maxOverrides)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("price", kind.List{{Name: "price overrides", PK: "{ws}#PRICES", SK: "OVERRIDES"}})

func overridesKey(workspace string) table.Key {
	return table.Key{PK: workspace + "#PRICES", SK: "OVERRIDES"}
}

// Override is a workspace's own prices for a model, in US dollars for a million tokens.
type Override struct {
	Model      string   `json:"model" doc:"The model's name in reports, or its start followed by *"`
	Input      *float64 `json:"input"`
	Output     *float64 `json:"output"`
	CacheRead  *float64 `json:"cache_read,omitempty" doc:"As input, unless given"`
	CacheWrite *float64 `json:"cache_write,omitempty" doc:"As input, unless given"`
}

func (o Override) quote() Quote {
	return Quote{Model: o.Model, Input: *o.Input, Output: *o.Output, CacheRead: *cmp.Or(o.CacheRead, o.Input), CacheWrite: *cmp.Or(o.CacheWrite, o.Input)}
}

func (o Override) validate() error {
	switch {
	case o.Model == "":
		return fault.Invalid("model", "model is required")
	case strings.Contains(strings.TrimSuffix(o.Model, "*"), "*"):
		return fault.Invalid("model", "model may have a * only at its end")
	case o.Input == nil:
		return fault.Invalid("input", "input is required; give 0 for a model that is free")
	case o.Output == nil:
		return fault.Invalid("output", "output is required; give 0 for a model that is free")
	}
	return fault.First(fault.MaxChars("model", o.Model, vocab.MaxName),
		checkRate("input", o.Input), checkRate("output", o.Output), checkRate("cache_read", o.CacheRead), checkRate("cache_write", o.CacheWrite))
}

func checkRate(field string, usd *float64) error {
	if usd == nil || *usd >= 0 && *usd <= maxRate {
		return nil
	}
	return fault.Invalid(field, "%s must be from 0 to %d US dollars for a million tokens", field, maxRate)
}

// Settings describes the prices, for an edit's audit entry.
func (o Override) Settings() access.Settings {
	shown := func(usd *float64) string {
		if usd == nil {
			return ""
		}
		return figure.ExactDollars(*usd)
	}
	return access.Settings{
		{Name: "input", Label: "Input", Value: shown(o.Input)},
		{Name: "output", Label: "Output", Value: shown(o.Output)},
		{Name: "cache_read", Label: "Cache read", Value: shown(o.CacheRead)},
		{Name: "cache_write", Label: "Cache write", Value: shown(o.CacheWrite)},
	}
}

// override returns the one that has the name, or else the longest start of it.
func (b Book) override(name string) (best Override, found bool) {
	for _, o := range b.overrides {
		if o.Model == name {
			return o, true
		}
		start, open := strings.CutSuffix(o.Model, "*")
		if open && strings.HasPrefix(name, start) && len(o.Model) > len(best.Model) {
			best, found = o, true
		}
	}
	return best, found
}

// Overrides returns the workspace's own prices, by name.
func (b Book) Overrides() []Override { return b.overrides }

// Service keeps each workspace's own prices.
type Service struct {
	table table.Table
	now   func() time.Time
}

// New returns the service.
func New(t table.Table, now func() time.Time) *Service { return &Service{table: t, now: now} }

// Book reads a workspace's prices.
func (s *Service) Book(ctx context.Context, workspace string) (Book, error) {
	overrides, _, err := table.Load[[]Override](ctx, s.table, overridesKey(workspace))
	if err != nil {
		return Book{}, fmt.Errorf("read prices: %w", err)
	}
	return Book{overrides: overrides}, nil
}

func place(overrides []Override, name string) (int, bool) {
	return slices.BinarySearchFunc(overrides, name, func(o Override, name string) int { return cmp.Compare(o.Model, name) })
}

// Set adds or replaces a model's prices, for the calls that are reported from now on.
func (s *Service) Set(ctx context.Context, by access.Principal, o Override) (Override, error) {
	o.Model = canonical(o.Model)
	if err := o.validate(); err != nil {
		return Override{}, err
	}
	return o, table.Retry(ctx, func() error {
		overrides, item, err := table.Load[[]Override](ctx, s.table, overridesKey(by.Workspace))
		if err != nil {
			return err
		}
		i, found := place(overrides, o.Model)
		if !found {
			overrides = slices.Insert(overrides, i, Override{})
		}
		if len(overrides) > maxOverrides {
			return errTooMany
		}
		audit, err := by.AuditEdit(s.now(), "set the price of model", o.Model, overrides[i].Settings(), o.Settings())
		if err != nil {
			return err
		}
		overrides[i] = o
		return s.table.Write(ctx, table.Put(item.With(overrides)), audit)
	})
}

// Remove takes a model back to the table's prices.
func (s *Service) Remove(ctx context.Context, by access.Principal, name string) error {
	name = canonical(name)
	return table.Retry(ctx, func() error {
		overrides, item, err := table.Load[[]Override](ctx, s.table, overridesKey(by.Workspace))
		if err != nil {
			return err
		}
		i, found := place(overrides, name)
		if !found {
			return fault.NotFound("This workspace has no price of its own for %.200q", name)
		}
		return s.table.Write(ctx, table.Put(item.With(slices.Delete(overrides, i, i+1))), by.Audit(s.now(), "removed the price of model", name))
	})
}
