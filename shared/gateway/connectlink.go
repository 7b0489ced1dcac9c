package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/urlpath"
	"perch/shared/gateway/account"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// Link leads to the page on which an account is connected. It holds no secret:
// the page is behind the dashboard's sign-in.
type Link struct {
	Server string
	// Workspace and Person, unless empty, are whom it is for. KeyID is a key of theirs to confirm.
	Workspace, Person, KeyID string
}

// AccountPath is the dashboard's page of one's account on a server.
func AccountPath(server string) string { return "/accounts/" + urlpath.Segment(server) }

// Query is the part of the link's address that says whom it is for.
func (l Link) Query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"workspace": l.Workspace, "person": l.Person, "key": l.KeyID} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// ParseLink is the inverse of AccountPath and Query.
func ParseLink(server string, query url.Values) Link {
	return Link{Server: server, Workspace: query.Get("workspace"), Person: query.Get("person"), KeyID: query.Get("key")}
}

func (s *Service) addressOf(l Link) string {
	return s.PublicURL + AccountPath(l.Server) + "?" + l.Query().Encode()
}

// linkFor is the link that mends a caller's want of an account on a server, which has that account loaded.
func linkFor(caller access.Principal, srv Offer) Link {
	link := Link{Server: srv.Name, Workspace: caller.Workspace}
	if srv.SignIn.kind() == account.Personal {
		link.Person = caller.Owner.ID
		if srv.holder == "" && caller.Owner.ID != "" {
			link.KeyID = caller.Via.KeyID
		}
	}
	return link
}

// ConnectError refuses a request until its caller's own user has pressed Connect. It wraps a fault that has the link.
type ConnectError struct {
	URL string
	// Prompt is for that user, where the fault is for their agent.
	Prompt string
	// State is what AwaitAccount takes.
	State string
	fault error
}

func (e *ConnectError) Error() string { return e.fault.Error() }

// Unwrap gives the fault to show.
func (e *ConnectError) Unwrap() error { return e.fault }

// askToConnect tells a caller what to do about a failure for which needsAccount holds.
func (s *Service) askToConnect(ctx context.Context, caller access.Principal, srv Offer, failure error) error {
	// The request may be the one by which Perch learned that the server signs in.
	holder, err := s.holderOf(ctx, caller, srv.SignIn.kind())
	if err != nil {
		return err
	}
	srv.holder = holder
	address := s.addressOf(linkFor(caller, srv))
	need := "needs an account, and none is connected yet"
	if dead, ok := errors.AsType[*account.ReconnectError](failure); ok {
		need = dead.Error()
	}

	switch {
	case srv.SignIn.kind() == account.ClientCredentials:
		return fault.Unavailable("Server %s was not called, as Perch has only now found its authorization server. Try again", srv.Name)
	case srv.SignIn.kind() == account.Shared:
		return fault.Forbidden("Server %s %s. Its account is shared: ask an admin to open %s and press Connect, then try again", srv.Name, need, address)
	case holder == "" && caller.Owner.ID == "":
		return fault.Forbidden("Server %s uses each person's own account, and this key has no owner, so it has none in a workspace that people have joined. "+
			"Sign in as a person with perch login, or ask an admin to give the key an owner, or to add the server to the gateway with a shared account", srv.Name)
	case holder == "":
		need = fmt.Sprintf("needs the account of %s, and this key, which an admin made or gave to them, may not use their accounts until they allow it", caller.Owner.Email)
	}
	return &ConnectError{
		URL: address, Prompt: fmt.Sprintf("Connect your account on %s to Perch, so that your agent can use it.", srv.Name),
		State: srv.accountState() + " " + srv.Name,
		fault: fault.Forbidden("Server %s %s. Ask your user to open %s and press Connect, then try again", srv.Name, need, address),
	}
}

// accountState changes when its caller's user presses Connect.
func (srv Offer) accountState() string { return table.Hash(srv.holder, srv.account.ID) }

const (
	// maxAccountWait is the longest that a request waits for a person.
	maxAccountWait = 20 * time.Second
	accountPoll    = 500 * time.Millisecond
)

// AwaitAccount gives a user who has opened a ConnectError's link a moment to finish.
// It returns no error: the request that follows says how things stand.
func (s *Service) AwaitAccount(ctx context.Context, caller access.Principal, state string) {
	ctx, cancel := context.WithTimeout(ctx, min(maxAccountWait, s.CallTimeout/2))
	defer cancel()
	was, name, _ := strings.Cut(state, " ")
	for {
		srv, err := s.accountServer(ctx, caller.Workspace, name)
		if err == nil {
			srv, err = s.withAccount(ctx, caller, srv)
		}
		if err != nil || srv.accountState() != was {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(accountPoll):
		}
	}
}

// ConnectTool stands for a server's tools until they can be listed to a caller.
// By it an agent learns that the server exists, and gets the link.
const ConnectTool = "perch_connect"

// unlisted reports whether the caller has no lists of a server, for want of an account.
func (srv Offer) unlisted() bool { return srv.takesConnect() && srv.ListedAt.IsZero() }

func (srv Offer) connectTool() json.RawMessage {
	return mcp.Encode(mcp.Object{}.
		With("name", mcp.Prefixed(srv.Name, ConnectTool)).
		With("description", fmt.Sprintf("The tools of %s appear once your user has connected an account there. Call this for the link to give them, and again when they are done.", srv.Name)).
		With("inputSchema", json.RawMessage(`{"type":"object","properties":{}}`)).
		With("annotations", mcpgo.ToolAnnotation{ReadOnlyHint: new(true)}))
}

// lacksAccount returns a failure for which needsAccount holds, if the caller has no account that works.
func (srv Offer) lacksAccount() error {
	switch {
	case !srv.takesConnect(), srv.Checked.NeedsClient && !srv.account.Exists(): // which no person can mend
		return nil
	case !srv.account.Exists():
		return errNeedsAccount
	case srv.account.Dead != "":
		return &account.ReconnectError{Reason: srv.account.Dead}
	case srv.unlisted() && srv.Checked.NeedsAccount:
		return &account.ReconnectError{Reason: cmp.Or(srv.Checked.SignIn, "it does not list its tools to the account")}
	}
	return nil
}

// withLists returns the server with the caller's account, and reads the lists of an account that has none yet.
func (s *Service) withLists(ctx context.Context, caller access.Principal, srv Offer, grant policy.Grant) (Offer, error) {
	srv, err := s.withAccount(ctx, caller, srv)
	if err != nil || !srv.account.Exists() || srv.account.Dead != "" || !srv.takesConnect() || srv.public != nil {
		return srv, err
	}
	read := !srv.ListedAt.IsZero() && (srv.listedTo != "" || srv.accountKind() == account.Shared)
	if read || !grant.Reach(srv.target("")).Listed() {
		return srv, nil
	}
	if err := s.refreshWith(ctx, srv.account); err != nil {
		return srv, err
	}
	fresh, _, err := s.lookUp(ctx, caller, srv.Name)
	fresh.aliases = srv.aliases
	return fresh, err
}

// refuseUnknown answers a request for a tool or a prompt that the caller's lists
// lack. If it may be there for an account, the refusal is recorded like any other.
func (s *Service) refuseUnknown(ctx context.Context, caller Caller, srv Offer, grant policy.Grant, list ListKind, name string, input json.RawMessage) error {
	lack := srv.lacksAccount()
	if _, held := srv.heldName(list, name); held || lack == nil {
		return srv.explainUnknown(list, name, grant)
	}
	label := srv.Name + " prompts/get"
	if list == Tools {
		label = mcp.Prefixed(srv.Name, strings.TrimPrefix(name, srv.Name+mcp.Separator))
	}
	_, err := s.relay(ctx, caller, srv, relayRequest{label: label, input: input, decision: grant.Reach(srv.target("")), unsendable: lack})
	return err
}

const maxNamedTools = 200

// connectedResult answers ConnectTool for a caller who has an account. Their client may still have its old list.
func (srv Offer) connectedResult(grant policy.Grant) mcp.Object {
	var names []string
	for _, e := range srv.allowedTools(grant) {
		names = append(names, e.name)
	}
	if more := len(names) - maxNamedTools; more > 0 {
		names = append(names[:maxNamedTools], fmt.Sprintf("and %d more", more))
	}
	text := fmt.Sprintf("Server %s is connected. Its tools are: %s. If your list of tools does not have them yet, "+
		"get their schemas from list_mcp_tools, and call them with call_mcp_tool.", srv.Name, cmp.Or(strings.Join(names, ", "), "none that you may call"))
	return mcp.Object{}.With("content", []mcpgo.TextContent{mcpgo.NewTextContent(text)})
}

// unlistedNotice names the view's servers whose tools cannot be searched yet. It is usually "".
func (v View) unlistedNotice() string {
	var names []string
	for _, srv := range v.servers {
		if srv.unlisted() {
			names = append(names, srv.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Not searched, as they need an account first: %s. For the link that connects one, call list_mcp_tools with its name.", strings.Join(names, ", "))
}
