package gateway

import (
	"context"
	"errors"
	"slices"

	"perch/shared/access"
	"perch/shared/gateway/account"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
)

// A server with personal accounts has other lists for each person, which nobody
// else may read. An approval must still hold for all, and connecting late must be
// no way round it. So such a server keeps the digests of the entries that were
// approved in anyone's lists. They are called vetted.

// maxVetted digests fit an item. An older one lives on in the approved copies that have its entry.
const maxVetted = 12_000

func vettedKey(workspace, server string) table.Key {
	return table.Key{PK: workspace + "#MCP#vetted", SK: table.Hash(server)}
}

func entryDigest(list ListKind, definition string) string {
	return table.Hash(string(list), definition)
}

func digestsOf(lists upstream.Lists) []string {
	digests := []string{entryDigest(Instructions, lists.About.Instructions)}
	for _, set := range entrySets(&lists) {
		for _, entry := range *set.entries {
			digests = append(digests, entryDigest(set.kind, canonical(entry)))
		}
	}
	return digests
}

// vet returns the write that adds the entries of some lists to a server's vetted ones.
func (s *Service) vet(ctx context.Context, r record, lists upstream.Lists) (table.Op, error) {
	earlier, it, err := table.Load[[]string](ctx, s.Table, vettedKey(r.Workspace, r.Name))
	var digests []string
	seen := map[string]bool{}
	for _, digest := range append(digestsOf(lists), earlier...) {
		if !seen[digest] && len(digests) < maxVetted {
			seen[digest] = true
			digests = append(digests, digest)
		}
	}
	return table.Put(it.With(digests)), err
}

// vetApproved is vet for the approved copy of what a server lists to anyone, if it has one.
func (s *Service) vetApproved(ctx context.Context, r record) ([]table.Op, error) {
	approved, err := s.loadCopy(ctx, r, r.Approved)
	if r.Approved.Parts == 0 || lost(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	put, err := s.vet(ctx, r, approved)
	return []table.Op{put}, err
}

// approveVetted is approveTrivial for a server with personal accounts. It moves
// the approved copy on by the entries of latest that are vetted. The first lists
// that anyone gets are vetted as they are, like the first of any server.
func (s *Service) approveVetted(ctx context.Context, r *record, latest upstream.Lists) ([]table.Op, error) {
	if r.Approved == r.Latest {
		return nil, nil
	}
	digests, _, err := table.Load[[]string](ctx, s.Table, vettedKey(r.Workspace, r.Name))
	if err != nil {
		return nil, err
	}
	if r.Approved.Parts == 0 && len(digests) == 0 {
		r.Approved = r.Latest
		put, err := s.vet(ctx, *r, latest)
		return []table.Op{put}, err
	}
	if r.Approved.Parts == 0 && !r.Hold {
		r.Approved = r.Latest
		return nil, nil
	}
	approved, err := s.loadCopy(ctx, *r, r.Approved)
	if err != nil && !lost(err) {
		return nil, err
	}
	next := withVetted(approved, latest, digests)
	if len(compare(next, latest, r.Hold)) == 0 {
		r.Approved = r.Latest
		return nil, nil
	}
	var ops []table.Op
	r.Approved, ops = s.storeCopy(ctx, *r, next)
	return ops, nil
}

// withVetted returns latest with each entry that is not vetted as it was approved, or else left out.
func withVetted(approved, latest upstream.Lists, digests []string) upstream.Lists {
	vetted := make(map[string]bool, len(digests))
	for _, digest := range digests {
		vetted[digest] = true
	}
	if vetted[entryDigest(Instructions, latest.About.Instructions)] {
		approved.About.Instructions = latest.About.Instructions
	}
	known := entrySets(&approved)
	for i, set := range entrySets(&latest) {
		for _, entry := range *set.entries {
			if vetted[entryDigest(set.kind, canonical(entry))] {
				*known[i].entries = append(slices.Clip(*known[i].entries), entry) // the last of a name counts
			}
		}
	}
	next, _ := hold(approved, latest)
	return next
}

// Unseen is the held changes in lists that only one holder may read.
type Unseen struct {
	Holder  string `json:"holder" doc:"A person's e-mail address, or shared for the lists of keys with no owner or no account."`
	Changes int    `json:"changes"`
	Digest  string `json:"digest" doc:"Approves them unread. Their holder can read them on their own page of the account."`
}

// unseenChanges counts what is held in the lists of others than the holder whom shown is for.
func (s *Service) unseenChanges(ctx context.Context, shown Offer) (unseen []Unseen, err error) {
	if !shown.Hold || shown.accountKind() != account.Personal {
		return nil, nil
	}
	server, _, err := s.loadServer(ctx, shown.Workspace, shown.Name)
	if err != nil {
		return nil, err
	}
	all, err := s.allPersonalLists(ctx, server)
	if err != nil {
		return nil, err
	}
	names, err := s.holderNames(ctx, shown.Workspace)
	if err != nil {
		return nil, err
	}
	for _, r := range append(all, server) {
		if r.Approved == r.Latest || r.Latest == shown.Latest && r.Approved == shown.Approved {
			continue
		}
		theirs, err := s.offerOf(ctx, r)
		if errors.Is(err, table.ErrConflict) {
			continue // they changed just now
		} else if err != nil {
			return nil, err
		}
		if len(theirs.changes) > 0 {
			unseen = append(unseen, Unseen{Holder: names[r.listedTo], Changes: len(theirs.changes), Digest: r.Latest.Digest})
		}
	}
	return unseen, nil
}

// approveForAll vets the entries of the lists with a digest, whoever's they are, and lets each holder have those.
func (s *Service) approveForAll(ctx context.Context, by access.Principal, name, digest string) error {
	var server record
	var personal []record
	err := table.Retry(ctx, func() (err error) {
		server, _, err = s.loadServer(ctx, by.Workspace, name)
		if err != nil {
			return err
		}
		personal, err = s.allPersonalLists(ctx, server)
		if err != nil {
			return err
		}
		all := append(slices.Clip(personal), server)
		i := slices.IndexFunc(all, func(r record) bool { return r.Latest.Parts > 0 && r.Latest.Digest == digest })
		if i < 0 {
			return errChangedAgain(name)
		}
		lists, err := s.loadCopy(ctx, all[i], all[i].Latest)
		if err != nil {
			return err
		}
		put, err := s.vet(ctx, server, lists)
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, put, table.Present(serverKey(by.Workspace, name)), by.Audit(s.Now(), approvedAction, name))
	})
	if err != nil {
		return err
	}

	// Whoever this fails to reach gets the approval with their next hourly reading.
	catchUp := func(r *record) ([]table.Op, error) {
		latest, err := s.loadCopy(ctx, *r, r.Latest)
		if err != nil {
			return nil, err
		}
		return s.approveVetted(ctx, r, latest)
	}
	for _, r := range personal {
		if r.Approved != r.Latest {
			err = errors.Join(err, s.updatePersonal(ctx, server, r.listedTo, catchUp))
		}
	}
	if server.Approved != server.Latest {
		err = errors.Join(err, s.update(ctx, by.Workspace, name, catchUp))
	}
	return err
}
