package gatewaypages

import (
	"perch/shared/base/urlpath"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const explanationsPerPage = 200

// explainView is the tools that a key or a person ends up with.
type explainView struct {
	// Who is the key's label or the person's address, and Path the page's own.
	Who, Path string
	// Owner is set for a key that a person owns.
	Owner    string
	IsPerson bool
	paging.Of[gateway.Explanation]
}

func keyFilterPath(id string) string { return "/gateway/policy/keys/" + urlpath.Segment(id) }

func personFilterPath(email string) string { return "/gateway/policy/people/" + urlpath.Segment(email) }

func explainQuery(r *frame.Request) gateway.ExplainQuery {
	return gateway.ExplainQuery{
		Server: r.Field("server"), Tool: r.Field("tool"), Verdict: policy.Verdict(r.Field("verdict")),
		Page: paging.Request{Limit: explanationsPerPage, Cursor: r.Field("cursor")},
	}
}

func (p pages) keyTools(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.Key(r.Context(), r.Workspace, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	view := explainView{Who: key.Label, Path: keyFilterPath(key.KeyID) + "/tools", Owner: key.Owner.Email}
	view.Of, err = p.gateway.ExplainKey(r.Context(), r.Principal, key.KeyID, explainQuery(r))
	return view.page(), err
}

func (p pages) personTools(r *frame.Request) (_ frame.Reply, err error) {
	email := r.PathValue("email")
	view := explainView{Who: email, Path: personFilterPath(email) + "/tools", IsPerson: true}
	view.Of, err = p.gateway.ExplainPerson(r.Context(), r.Principal, email, explainQuery(r))
	return view.page(), err
}

func (view explainView) page() frame.Page {
	return frame.Page{Template: "gateway-explain", Title: "Tools of " + view.Who, Data: view, Under: "/servers"}
}
