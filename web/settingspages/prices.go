package settingspages

import (
	"slices"
	"strconv"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/trace/price"
	"perch/web/frame"
)

const pricesPath = "/settings/prices"

type pricePages struct{ prices *price.Service }

func priceRoutes(prices *price.Service) []frame.Route {
	p := pricePages{prices}
	return []frame.Route{
		{Pattern: "GET /settings/prices", Need: access.Manage, Handle: p.list},
		{Pattern: "POST /settings/prices", Need: access.Manage, Handle: p.set, Back: p.list},
		{Pattern: "POST /settings/prices/remove", Need: access.Manage, Handle: p.remove, Back: p.list},
	}
}

type pricesView struct {
	Source    string
	Overrides []price.Override
	// Model is the one that was looked up, and Quote its prices now, if it is Known.
	Model string
	Quote price.Quote
	Known bool
	// Own is the workspace's entry by that name, which the form edits.
	Own price.Override
}

// Typed is a price as the form shows it.
func (pricesView) Typed(usd *float64) string {
	if usd == nil {
		return ""
	}
	return strconv.FormatFloat(*usd, 'f', -1, 64)
}

func (p pricePages) list(r *frame.Request) (frame.Reply, error) {
	book, err := p.prices.Book(r.Context(), r.Workspace)
	view := pricesView{Source: price.Source(), Overrides: book.Overrides(), Model: r.Field("model")}
	view.Quote, view.Known = book.Quote(price.Call{Model: view.Model, At: r.Now()})
	if i := slices.IndexFunc(view.Overrides, func(o price.Override) bool { return o.Model == view.Model }); i >= 0 {
		view.Own = view.Overrides[i]
	}
	return frame.Page{Template: "prices", Title: "Prices", Data: view}, err
}

func (p pricePages) set(r *frame.Request) (frame.Reply, error) {
	input, badInput := r.Dollars("input")
	output, badOutput := r.Dollars("output")
	read, badRead := r.Dollars("cache_read")
	write, badWrite := r.Dollars("cache_write")
	if err := fault.First(badInput, badOutput, badRead, badWrite); err != nil {
		return nil, err
	}
	saved, err := p.prices.Set(r.Context(), r.Principal, price.Override{Model: r.Field("model"), Input: input, Output: output, CacheRead: read, CacheWrite: write})
	return frame.Redirect{To: pricesPath, Notice: "Calls to “" + saved.Model + "” are estimated at these prices from now on."}, err
}

func (p pricePages) remove(r *frame.Request) (frame.Reply, error) {
	err := p.prices.Remove(r.Context(), r.Principal, r.Field("model"))
	return frame.Redirect{To: pricesPath, Notice: "Your prices for “" + r.Field("model") + "” are removed."}, err
}
