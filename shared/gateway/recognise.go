package gateway

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// recognise gives a workspace's servers the names by which its filters know
// them in the catalog, so that a deny follows a server however it was added.
// The names are stored, as a call must not wait for the catalog. It runs after
// each change to an address or a filter, and hourly for the catalog's changes.
func (s *Service) recognise(ctx context.Context, workspace string) error {
	if s.catalog == nil {
		return nil
	}
	c, err := s.loadConfig(ctx, workspace)
	if err != nil {
		return err
	}
	patterns := c.policy.CatalogPatterns()
	if len(c.servers) == 0 || len(patterns) == 0 {
		return nil
	}
	listings, err := s.catalog.Matching(ctx, workspace, patterns.Match)
	if err != nil {
		return fmt.Errorf("find the catalog's servers that filters name: %w", err)
	}
	for _, server := range c.servers {
		if len(server.newNames(listings, s.urlOpener(ctx))) == 0 {
			continue
		}
		err := s.update(ctx, workspace, server.Name, func(r *record) ([]table.Op, error) {
			r.ListedAs = slices.Concat(r.ListedAs, r.newNames(listings, s.urlOpener(ctx)))
			return nil, nil
		})
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return err
		}
	}
	return nil
}

// newNames returns the server's names among listings that it does not have yet.
func (r record) newNames(listings []Listing, urlOf func(record) (string, error)) (names []string) {
	for _, l := range listings {
		if isCopy, _ := r.isCopyOf(l, urlOf); isCopy { // an unreadable URL is looked at again in an hour
			names = append(names, l.names()...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == r.CatalogName || slices.Contains(r.ListedAs, name) })
}

// isCopyOf reports whether the server was added from a listing, or is at one of its addresses.
func (r record) isCopyOf(l Listing, urlOf func(record) (string, error)) (bool, error) {
	if slices.Contains(l.names(), r.CatalogName) {
		return true, nil
	}
	if !slices.ContainsFunc(l.Addresses, func(listed string) bool { return sameOrigin(listed, r.Endpoint.ClearURL) }) {
		return false, nil
	}
	address, err := urlOf(r)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(l.Addresses, func(listed string) bool { return sameServer(listed, address) }), nil
}

func (s *Service) urlOpener(ctx context.Context) func(record) (string, error) {
	return func(r record) (string, error) { return s.urlOf(ctx, r) }
}
