package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// destination is where a request is sent.
type destination struct {
	server record
	pool   *upstream.Pool
}

func (srv Offer) destination(s *Service) destination {
	to := destination{server: srv.record, pool: s.pool}
	if srv.public != nil {
		to.pool = s.catalog.pool
	}
	return to
}

// sessionOwner keeps apart the sessions of people and of unowned keys, as a
// server may keep in one what its caller did. With no principal it is the prefix of a workspace's.
func sessionOwner(workspace, principalID string) string { return workspace + "#" + principalID }

// relayRequest is a request on its way to a server.
type relayRequest struct {
	upstream.Request
	// label is its name on the caller's run. Without one it is not recorded.
	label string
	input json.RawMessage
	// decision is the policy's. A refusal is recorded like any other outcome.
	decision policy.Decision
}

// relay is the one way from a caller to a server: admit, send, record.
func (s *Service) relay(ctx context.Context, caller Caller, to destination, req relayRequest) (mcp.Object, error) {
	entry := callEntry{label: req.label, parent: caller.Parent, input: req.input}
	run, err := s.admit(ctx, caller, entry, req.decision)
	if err != nil {
		return nil, err
	}

	endpoint, err := s.endpointOf(ctx, to.server)
	if err != nil {
		if req.label != "" {
			entry.failed, entry.output = true, OutcomeText(nil, err)
			s.record(ctx, caller.Principal, run.Target, entry)
		}
		return nil, err
	}

	limit := s.CallTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)-recordReserve)
	}
	calling, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	result, err := to.pool.Do(calling, sessionOwner(caller.Workspace, caller.ID), endpoint, req.Request)
	entry.took = time.Since(began)

	failure := err
	if _, answered := mcp.AsError(err); answered {
		failure = nil
	} else if errors.Is(err, upstream.ErrTimeout) {
		failure = fmt.Errorf("%w: the limit is %g s. The call may still have run, and Perch has not repeated it", err, s.CallTimeout.Seconds())
	} else if errors.Is(err, upstream.ErrHungUp) {
		failure = fmt.Errorf("%w. The call may have run, and Perch has not repeated it", err)
	}
	if failure != nil {
		err = unanswered(to.server.Name, failure)
	}
	if req.label == "" {
		return result, err
	}

	entry.failed, entry.output = err != nil || result.Flag("isError"), OutcomeText(result, err)
	entry.scrub = endpoint.Scrub
	// The call has run, whether or not its caller is still there.
	after, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	s.record(after, caller.Principal, run.Target, entry)
	if to.pool == s.pool && !errors.Is(failure, context.Canceled) {
		outcome := contactAt(s.Now().UTC(), failure)
		outcome.EndpointVersion = to.server.EndpointVersion
		s.meter.count(after, usageKey(caller.Workspace, to.server.Name), outcome, entry.took, entry.failed)
	}
	return result, err
}

// Attribute turns a server's JSON-RPC error into a fault that names the server,
// for a caller that did not address the server itself. Other errors are unchanged.
func Attribute(server string, err error) error {
	if answer, ok := mcp.AsError(err); ok {
		return fault.Unavailable("Server %s %s", server, answer)
	}
	return err
}

// unanswered tells a caller why a server gave no answer. It is never an
// Unauthenticated fault: a client takes a 401 to be about its own key.
func unanswered(server string, err error) error {
	if errors.Is(err, context.Canceled) {
		return fault.Unavailable("The call to server %s was cancelled", server)
	}
	return fault.Unavailable("%s", contactAt(time.Time{}, err).explain(server))
}
