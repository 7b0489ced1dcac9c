package gateway

import (
	"context"
	"encoding/json"
	"regexp"

	"github.com/yosida95/uritemplate/v3"
	"golang.org/x/sync/errgroup"

	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// offer is what agents are shown of one server, ready to send. It never
// changes, and requests share it.
type offer struct {
	about                                upstream.About
	tools, prompts, resources, templates shelf
	changes                              []Change
	skipped                              []string
	// lost is set if a stored copy is gone, until a refresh stores it again.
	lost bool
}

// shelf is one list, in the server's order.
type shelf struct {
	entries []*entry
	// byKey finds a tool or prompt by its prefixed name, and a resource or
	// template by its URI.
	byKey map[string]*entry
}

type entry struct {
	name, prefixed, uri string
	original            mcp.Object
	// listed is original under its prefixed name, and legacy the same for
	// clients of that era.
	listed, legacy json.RawMessage
	// matches is set on a template.
	matches *regexp.Regexp
}

func newShelf(server string, objects []mcp.Object, uriField string) shelf {
	s := shelf{byKey: make(map[string]*entry, len(objects))}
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
func (s shelf) find(server, name string) *entry {
	if e := s.byKey[mcp.Prefixed(server, name)]; e != nil && e.name == name {
		return e
	}
	return s.byKey[name]
}

// offered is a server with its offer.
type offered struct {
	record
	*offer
}

// offerKey names all that an offer is made from.
type offerKey struct {
	workspace, name  string
	latest, approved storedCopy
	hold             bool
}

func (r record) offerKey() offerKey {
	return offerKey{r.Workspace, r.Name, r.Latest, r.Approved, r.Hold}
}

// offerOf returns table.ErrConflict if r is out of date.
func (s *Service) offerOf(ctx context.Context, r record) (*offer, error) {
	if o, ok := s.offers.Get(r.offerKey()); ok {
		return o, nil
	}
	lists, err := s.loadCopy(ctx, r, r.Latest)
	if lost(err) {
		return &offer{lost: true}, nil
	} else if err != nil {
		return nil, err
	}
	o := &offer{skipped: lists.Skipped}
	if r.Approved != r.Latest {
		// If the approved copy is lost, every tool counts as new.
		approved, err := s.loadCopy(ctx, r, r.Approved)
		if err != nil && !lost(err) {
			return nil, err
		}
		if o.changes = compare(approved, lists); r.Hold {
			lists = hold(approved, lists)
		}
	}
	o.about = lists.About
	o.tools, o.prompts = newShelf(r.Name, lists.Tools, ""), newShelf(r.Name, lists.Prompts, "")
	o.resources, o.templates = newShelf(r.Name, lists.Resources, "uri"), newShelf(r.Name, lists.Templates, "uriTemplate")
	s.offers.Add(r.offerKey(), o)
	return o, nil
}

func (s *Service) loadOffered(ctx context.Context, workspace, name string) (srv offered, err error) {
	err = table.Retry(ctx, func() error {
		if srv.record, _, err = s.loadServer(ctx, workspace, name); err == nil {
			srv.offer, err = s.offerOf(ctx, srv.record)
		}
		return err
	})
	return srv, err
}

// workspaceView is a workspace's servers as of one moment.
type workspaceView struct {
	servers      []offered
	policy       policy.Policy
	instructions string
}

func (s *Service) loadView(ctx context.Context, workspace string) (view workspaceView, err error) {
	err = table.Retry(ctx, func() error {
		c, err := s.loadConfig(ctx, workspace)
		if err != nil {
			return err
		}
		view = workspaceView{make([]offered, len(c.servers)), c.policy, c.instructions}
		var loads errgroup.Group
		loads.SetLimit(parallelReads)
		for i, r := range c.servers {
			o, cached := s.offers.Get(r.offerKey())
			if view.servers[i] = (offered{r, o}); !cached {
				loads.Go(func() (err error) {
					view.servers[i].offer, err = s.offerOf(ctx, r)
					return err
				})
			}
		}
		return loads.Wait()
	})
	return view, err
}
