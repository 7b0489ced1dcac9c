package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
)

func (r questionRoutes) prompt(ctx context.Context, c access.Principal, in *struct {
	RunHeaders
	Body v1.Prompt
}) (*reply[v1.Question], error) {
	request, err := translate.PromptRequest(in.Body)
	if err != nil {
		return nil, err
	}
	q, err := r.ask.Ask(ctx, c, in.sender(), request, 0)
	return answer(r.wire(q), err)
}
