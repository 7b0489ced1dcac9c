package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/trace/price"
)

type priceRoutes struct{ prices *price.Service }

// PriceRoutes are the routes of a workspace's own prices for models.
func PriceRoutes(prices *price.Service) []Route {
	p := priceRoutes{prices}
	return []Route{
		route(Spec{Pattern: "GET /prices", Need: access.View, Summary: "List the workspace's own prices for models"}, p.list),
		route(Spec{Pattern: "PUT /prices", Need: access.Manage, Summary: "Set a model's prices, in US dollars for a million tokens"}, p.set),
		route(Spec{Pattern: "DELETE /prices", Need: access.Manage, Summary: "Take a model back to the price table"}, p.remove),
	}
}

// Prices is what estimates are made from.
type Prices struct {
	Table     string           `json:"table" doc:"The price table and its version"`
	Overrides []price.Override `json:"overrides"`
}

func (p priceRoutes) list(ctx context.Context, c access.Principal, _ *nothing) (*reply[Prices], error) {
	book, err := p.prices.Book(ctx, c.Workspace)
	return answer(Prices{Table: price.Source(), Overrides: append([]price.Override{}, book.Overrides()...)}, err)
}

func (p priceRoutes) set(ctx context.Context, c access.Principal, in *request[price.Override]) (*reply[price.Override], error) {
	return answer(p.prices.Set(ctx, c, in.Body))
}

func (p priceRoutes) remove(ctx context.Context, c access.Principal, in *struct {
	Model string `query:"model" required:"true"`
}) (*nothing, error) {
	return nil, p.prices.Remove(ctx, c, in.Model)
}
