package rest

import (
	"context"

	"perch/shared/access"
	"perch/shared/sealing"
)

type sealingRoutes struct{ sealing sealing.Service }

// SealingRoutes are the routes of perch sealing-key.
func SealingRoutes(service sealing.Service) []Route {
	s := sealingRoutes{sealing: service}
	return []Route{
		route(Spec{Pattern: "GET /sealing-key", Need: access.Operate, Summary: "Get where the sealing key is, and when it was rotated"}, s.get),
		route(Spec{Pattern: "POST /sealing-key/rotate", Need: access.Operate, Summary: "Replace the sealing key, and seal every secret again"}, s.rotate),
	}
}

func (s sealingRoutes) get(ctx context.Context, _ access.Principal, _ *nothing) (*reply[sealing.Key], error) {
	return answer(s.sealing.Key(ctx))
}

func (s sealingRoutes) rotate(ctx context.Context, c access.Principal, _ *nothing) (*reply[sealing.Key], error) {
	return answer(s.sealing.Rotate(ctx, c))
}
