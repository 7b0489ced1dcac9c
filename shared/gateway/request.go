package gateway

import (
	"context"
	"encoding/json"
	"fmt"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/mcp"
)

// ServerRequest is a catalog server that an agent wants, as admins are shown it. It holds no secret.
type ServerRequest struct {
	Server string `json:"server"`
	// Address is as the catalog lists it, and is empty for a package. An approval holds only there.
	Address     string   `json:"address,omitempty"`
	Packages    []string `json:"packages,omitempty"`
	Description string   `json:"description,omitempty"`
	Repository  string   `json:"repository,omitempty"`
	// Page is the server's in the dashboard.
	Page string `json:"page"`
}

func (r ServerRequest) question() ask.Request {
	return ask.Request{
		Kind: ask.KindServer, Subject: r.Server, Key: r.Address, Payload: mcp.Encode(r), ExpiresIn: ask.MaxExpiry,
		Text: fmt.Sprintf("Let this workspace's agents use %s, a public server from the catalog?", r.Server),
	}
}

// requestedError refuses a call whose server the admins have been asked about. It wraps a fault.
type requestedError struct{ error }

func (e requestedError) Unwrap() error { return e.error }

// requestServer asks the admins to approve a catalog server, unless they have been asked,
// and returns the call's refusal. The call does not wait, as they may take days.
func (s *Service) requestServer(ctx context.Context, by access.Principal, run fleet.CallRun, wanted ServerRequest, refusal error) error {
	request := wanted.question()
	request.Run = run.Target
	q, err := s.Ask.Open(ctx, by, request)
	switch {
	case fault.Is(err, fault.KindTooMany):
		return refusal
	case err != nil:
		return err
	case isDenial(&q):
		return fault.Forbidden("Perch will not connect to %s: %s denied the request to approve it.%s", wanted.Server, q.AnsweredBy, noteOf(q))
	case q.Status != ask.Pending: // the approval has been taken back since
		return refusal
	}
	return requestedError{fault.Forbidden("%s\nPerch has sent the admins a request, which they can answer at %s\nGo on with other work, and call again once they have approved it.",
		refusal, s.PublicURL+ask.Path(q.ID))}
}

// RequestedServer returns what a request to the admins has shown them.
func (s *Service) RequestedServer(ctx context.Context, by access.Principal, q ask.Question) (wanted ServerRequest, err error) {
	payload, err := s.Ask.Payload(ctx, by, q)
	if err != nil {
		return wanted, err
	}
	err = json.Unmarshal(payload, &wanted)
	return wanted, err
}

// CloseRequest takes a request for a server out of the inbox, once an admin has approved the server elsewhere.
func (s *Service) CloseRequest(ctx context.Context, by access.Principal, wanted ServerRequest) {
	q, asked, err := s.Ask.Earlier(ctx, by, wanted.question(), fleet.RunRef{})
	if asked && q.Status == ask.Pending {
		_, err = s.Ask.Withdraw(ctx, by, q.ID, by.Name+" approved the server in the catalog")
	}
	if err != nil {
		s.Log.WarnContext(ctx, "close the request for a catalog server", "server", wanted.Server, "err", err)
	}
}
