package gatewaypages

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/urlpath"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/web/frame"
)

type policyView struct {
	Servers, People, Keys []filterView
	// Next continues the list of keys.
	Next string
	// Blank is the form for a new filter.
	Blank filterView
}

// filterView is one filter with its form.
type filterView struct {
	Title, Action string
	// Allow, Deny and Ask have a pattern on each line.
	Allow, Deny, Ask                 string
	AskUnlessReadOnly, AdminsApprove bool
	Settings                         access.Settings
	// Unmatched are its patterns that match nothing that Perch knows of.
	Unmatched []string
	// OfCaller is set for the filter of a key or a person, and HasTools if that one can call any.
	OfCaller, HasTools bool
	// Detail follows the title.
	Detail string
	// Closed is for an imported key.
	Closed bool
}

func newFilterView(title, action string, f gateway.FilterStatus) filterView {
	return filterView{
		Title: title, Action: action, Settings: f.Settings(), Unmatched: f.Unmatched,
		Allow: strings.Join(f.Allow, "\n"), Deny: strings.Join(f.Deny, "\n"), Ask: strings.Join(f.Ask, "\n"),
		AskUnlessReadOnly: f.AskUnlessReadOnly, AdminsApprove: f.Approvers == policy.Admins,
	}
}

func (p pages) policy(r *frame.Request) (frame.Reply, error) {
	rules, err := p.gateway.Policy(r.Context(), r.Principal)
	if err != nil {
		return nil, err
	}
	servers, err := p.gateway.Servers(r.Context(), r.Principal)
	if err != nil {
		return nil, err
	}
	for _, srv := range servers {
		if _, filtered := rules.Servers[srv.Name]; !filtered {
			rules.Servers[srv.Name] = gateway.FilterStatus{}
		}
	}
	view := policyView{Blank: newFilterView("", "/gateway/policy/servers", gateway.FilterStatus{})}
	for _, name := range slices.Sorted(maps.Keys(rules.Servers)) {
		view.Servers = append(view.Servers, newFilterView(name, "/gateway/policy/servers/"+urlpath.Segment(name), rules.Servers[name]))
	}
	if r.Can(access.Manage) { // only admins see keys and people
		keys, err := p.access.Keys(r.Context(), r.Workspace, r.Paging())
		if err != nil {
			return nil, err
		}
		view.Keys, view.Next = keyFilters(keys.Rows, rules, r.Now()), keys.Next
		people, err := p.access.People(r.Context(), r.Workspace)
		if err != nil {
			return nil, err
		}
		view.People = personFilters(people, rules)
	}
	return frame.Page{Template: "gateway-policy", Title: "Policy", Data: view, Under: "/servers"}, nil
}

func keyFilters(keys []access.Key, rules gateway.Policy, now time.Time) (views []filterView) {
	for _, key := range keys {
		if !key.Revoked && key.Principal(access.ViaKey).Can(access.Report) {
			f := rules.Keys[key.KeyID]
			view := newFilterView(key.Label, keyFilterPath(key.KeyID), f)
			view.OfCaller, view.HasTools = true, !key.Expired(now)
			view.Detail = strings.TrimSpace("…" + key.Suffix + " " + key.Owner.Email)
			view.Closed = policy.Grant{Key: f.Filter, Imported: key.Imported}.Closed()
			views = append(views, view)
		}
	}
	return views
}

// personFilters has those who can call tools, and anyone else who has a filter.
func personFilters(people []access.Membership, rules gateway.Policy) (views []filterView) {
	for _, person := range people {
		f, filtered := rules.People[person.Email]
		view := newFilterView(person.Email, personFilterPath(person.Email), f)
		view.OfCaller, view.HasTools = true, person.State != access.Removed && person.Role != access.Viewer
		if person.State != access.Active {
			view.Detail = string(person.State)
		}
		if filtered || view.HasTools {
			views = append(views, view)
		}
	}
	return views
}

func typedFilter(r *frame.Request) policy.Filter {
	patterns := func(field string) []string {
		return strings.FieldsFunc(r.Field(field), func(c rune) bool { return c == '\n' || c == ',' })
	}
	return policy.Filter{
		Allow: patterns("allow"), Deny: patterns("deny"), Ask: patterns("ask"),
		AskUnlessReadOnly: r.Field("ask_unless_read_only") != "", Approvers: policy.Approvers(r.Field("approvers")),
	}
}

func (p pages) switchAsking(r *frame.Request) (frame.Reply, error) {
	name, on := r.PathValue("name"), r.Field("ask_unless_read_only") == "true"
	err := p.gateway.SetAskUnlessReadOnly(r.Context(), r.Principal, name, on)
	return frame.Redirect{To: serverPath(name), Notice: "Policy saved. It applies from the next call."}, err
}

func (p pages) setServerFilter(r *frame.Request) (frame.Reply, error) {
	name := cmp.Or(r.PathValue("name"), r.Field("server"))
	_, err := p.gateway.SetServerFilter(r.Context(), r.Principal, name, typedFilter(r))
	return frame.Redirect{To: "/gateway/policy", Notice: "Policy saved. It applies from the next call."}, err
}

func (p pages) setKeyFilter(r *frame.Request) (frame.Reply, error) {
	_, err := p.gateway.SetKeyFilter(r.Context(), r.Principal, r.PathValue("id"), typedFilter(r))
	return frame.Redirect{To: "/gateway/policy", Notice: "Policy saved. It applies from the next call."}, err
}

func (p pages) setPersonFilter(r *frame.Request) (frame.Reply, error) {
	_, err := p.gateway.SetPersonFilter(r.Context(), r.Principal, r.PathValue("email"), typedFilter(r))
	return frame.Redirect{To: "/gateway/policy", Notice: "Policy saved. It applies from the next call."}, err
}

func (p pages) instructions(r *frame.Request) (frame.Reply, error) {
	text, err := p.gateway.Instructions(r.Context(), r.Workspace)
	return frame.Page{Template: "gateway-instructions", Title: "Instructions", Data: text, Under: "/servers"}, err
}

func (p pages) setInstructions(r *frame.Request) (frame.Reply, error) {
	err := p.gateway.SetInstructions(r.Context(), r.Principal, typedText(r, "instructions"))
	return frame.Redirect{To: "/gateway/instructions", Notice: "Instructions saved."}, err
}
