package rest

import (
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"perch/shared/store/paging"
)

// reply is a JSON reply, and request a JSON request with no parameters.
type (
	reply[T any]   struct{ Body T }
	request[T any] struct{ Body T }
	// nothing is a request with no input, or a reply with no body.
	nothing = struct{}
)

// answer is the usual end of a handler.
func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// Paging is the query of a list.
type Paging struct {
	Limit  int    `query:"limit" minimum:"1" doc:"Rows in the page; more than 100 is taken as 100"`
	Offset int    `query:"offset" minimum:"0" doc:"Rows to skip, at most 10000"`
	Cursor string `query:"cursor" doc:"The cursor from the Link header of the previous page"`

	url url.URL
}

// Resolve keeps the request's address, to make the next page's from it.
func (p *Paging) Resolve(ctx huma.Context) []error {
	p.url = ctx.URL()
	return nil
}

// page is the request for a list that comes 50 rows at a time unless asked.
func (p *Paging) page() paging.Request {
	return paging.Request{Limit: min(p.Limit, paging.MaxLimit), Offset: p.Offset, Cursor: p.Cursor}
}

// whole is the request for a list that comes whole unless asked.
func (p *Paging) whole() paging.Request {
	r := p.page()
	if r.Limit == 0 {
		r.Limit = paging.Whole
	}
	return r
}

// list is a page of rows, as a bare array.
type list[T any] struct {
	Link string `header:"Link" doc:"The next page, if there is one: <address>; rel=\"next\""`
	Body []T    `nullable:"false"`
}

// all is a list that has no pages.
func all[T any](rows []T, err error) (*list[T], error) {
	return &list[T]{Body: append([]T{}, rows...)}, err
}

// listOf turns a domain's page into a reply.
func listOf[T, W any](p *Paging, rows paging.Of[T], wire func(T) W) *list[W] {
	out := &list[W]{Body: paging.Map(rows, wire).Rows}
	if rows.Next != "" {
		query := p.url.Query()
		query.Del("offset")
		query.Set("cursor", rows.Next)
		out.Link = "<" + p.url.EscapedPath() + "?" + query.Encode() + `>; rel="next"`
	}
	return out
}
