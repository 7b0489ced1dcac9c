package gateway

import (
	"context"
	"encoding/json"
	"regexp"

	"github.com/yosida95/uritemplate/v3"

	"perch/shared/access"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// prepared is what agents are shown of one server, ready to send. It never
// changes, and requests share it.
type prepared struct {
	about                                upstream.About
	tools, prompts, resources, templates entryList
	changes                              []difference
	skipped                              []string
	// held names what the server has added, and a hold keeps from agents.
	held map[listedName]bool
	// lost is set if a stored copy is gone, until a refresh stores it again.
	lost bool
}

// entryList is one list, in the server's order.
type entryList struct {
	entries []*entry
	// byKey finds a tool or prompt by its prefixed name, and a resource or
	// template by its URI.
	byKey map[string]*entry
	// byName finds a tool or prompt by its own name.
	byName map[string]*entry
}

type entry struct {
	name, prefixed, uri string
	original            mcp.Object
	// listed is original under its prefixed name, and legacy the same for
	// clients of legacy revisions.
	listed, legacy json.RawMessage
	// readOnly is set on a tool that is marked so.
	readOnly bool
	// matches is set on a template.
	matches *regexp.Regexp
}

func newEntryList(server string, objects []mcp.Object, uriField string) entryList {
	s := entryList{byKey: make(map[string]*entry, len(objects)), byName: map[string]*entry{}}
	for _, object := range objects {
		e := &entry{name: object.Text("name"), original: object}
		var key string
		if uriField == "" {
			e.prefixed = mcp.Prefixed(server, e.name)
			key = e.prefixed
		} else { // a resource's name is for people, and has no rules to meet
			e.prefixed, e.uri = server+mcp.Separator+e.name, object.Text(uriField)
			key = e.uri
		}
		if s.byKey[key] != nil {
			continue // a name made to look like another's shortened one
		}
		if uriField == "" {
			e.readOnly = markedReadOnly(object)
			s.byName[e.name] = e
		}
		renamed := object.With("name", e.prefixed)
		e.listed = mcp.Encode(renamed)
		e.legacy = e.listed
		if legacy, changed := mcp.ToolForLegacy(renamed); changed {
			e.legacy = mcp.Encode(legacy)
		}
		if uriField == "uriTemplate" {
			e.matches = templatePattern(e.uri)
		}
		s.entries, s.byKey[key] = append(s.entries, e), e
	}
	return s
}

func markedReadOnly(tool mcp.Object) bool { return tool.Object("annotations").Flag("readOnlyHint") }

// maxTemplateBytes keeps a template's pattern within what regexp compiles.
const maxTemplateBytes = 1000

// templatePattern is nil for a template that cannot be parsed. Its resources
// are then found as unlisted ones are.
func templatePattern(text string) *regexp.Regexp {
	template, err := uritemplate.New(text)
	if err != nil || len(text) > maxTemplateBytes {
		return nil
	}
	return template.Regexp()
}

// find looks up a tool or a prompt by either of its names.
func (s entryList) find(name string) *entry {
	if e := s.byName[name]; e != nil {
		return e
	}
	return s.byKey[name]
}

// Offer is a server with what agents are shown of it.
type Offer struct {
	record
	*prepared
	callerAccount
	// aliases are its names in the catalog.
	aliases []string
	// public is set for a server that is reached through the catalog.
	public *Listing
	// urlOf, in a View of a workspace, opens the URL. Most requests never need to.
	urlOf func(record) (string, error)
}

// NewOffer is the Offer of a server that is not stored: one from the catalog,
// or a stdio server of perch connect.
func NewOffer(server string, lists upstream.Lists, aliases ...string) Offer {
	return Offer{record: record{Name: server, listState: listState{Revision: 1}}, prepared: prepare(server, lists), aliases: aliases}
}

func prepare(server string, lists upstream.Lists) *prepared {
	return &prepared{
		about: lists.About, skipped: lists.Skipped,
		tools: newEntryList(server, lists.Tools, ""), prompts: newEntryList(server, lists.Prompts, ""),
		resources: newEntryList(server, lists.Resources, "uri"), templates: newEntryList(server, lists.Templates, "uriTemplate"),
	}
}

// OwnName returns the server's own name for a tool or a prompt that is given by either of its names.
func (srv Offer) OwnName(kind ListKind, name string) (string, error) {
	list := srv.tools
	if kind == Prompts {
		list = srv.prompts
	}
	if e := list.find(name); e != nil {
		return e.name, nil
	}
	return "", srv.explainUnknown(kind, name, policy.Grant{})
}

// ReadOnly reports whether the server marks a tool, given by its own name, as read-only.
func (srv Offer) ReadOnly(tool string) bool {
	listed := srv.tools.byName[tool]
	return listed != nil && listed.readOnly
}

// offerKey names all that an offer is made from.
type offerKey struct {
	workspace, name  string
	latest, approved storedCopy
	hold             bool
}

func (r record) offerKey() offerKey {
	return offerKey{workspace: r.Workspace, name: r.Name, latest: r.Latest, approved: r.Approved, hold: r.Hold}
}

// offerOf returns table.ErrConflict if r is out of date.
func (s *Service) offerOf(ctx context.Context, r record) (*prepared, error) {
	if o, ok := s.offers.Get(r.offerKey()); ok {
		return o, nil
	}
	lists, err := s.loadCopy(ctx, r, r.Latest)
	if lost(err) {
		return &prepared{lost: true}, nil
	} else if err != nil {
		return nil, err
	}
	var changes []difference
	var held map[listedName]bool
	if r.Approved != r.Latest {
		// If the approved copy is lost, every entry counts as new.
		approved, err := s.loadCopy(ctx, r, r.Approved)
		if err != nil && !lost(err) {
			return nil, err
		}
		changes = compare(approved, lists, r.Hold)
		if r.Hold {
			lists, held = hold(approved, lists)
		}
	}
	o := prepare(r.Name, lists)
	o.changes, o.held = changes, held
	s.offers.Add(r.offerKey(), o)
	return o, nil
}

// loadOffer returns a server with the lists that a caller has of it.
func (s *Service) loadOffer(ctx context.Context, caller access.Principal, name string) (srv Offer, err error) {
	err = table.Retry(ctx, func() error {
		r, _, err := s.loadServer(ctx, caller.Workspace, name)
		if err != nil {
			return err
		}
		common, err := s.offerOf(ctx, r)
		if err != nil {
			return err
		}
		seen, err := s.asSeenBy(ctx, caller, []Offer{{record: r, prepared: common}})
		if err == nil {
			srv = seen[0]
		}
		return err
	})
	return srv, err
}
