package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// A server may answer an approved call by asking for input, for a link to be opened or for an account.
// The call is then unfinished, and its client sends it once more. That request
// goes on under the same approval: a new one would start the call over.

// unfinishedCall lets one request go on with an approved call.
type unfinishedCall struct {
	// Term is that of the run. See fleet.Asking.
	Term  string    `json:"term"`
	Until time.Time `json:"until"`
	// NotedIn is the question, if its approver's note is to go with the call's result. The note may hold a secret.
	NotedIn string `json:"noted_in,omitempty"`
}

// unfinishedKey is for the call's next request, which has the server's requestState if it gave one.
func unfinishedKey(by access.Principal, run fleet.CallRun, call heldCall, state string) table.Key {
	return table.Key{
		PK: by.Workspace + "#MCP#unfinished",
		SK: table.Hash(run.Target.AgentID, run.Target.RunID, call.scope(by), string(call.arguments), state),
	}
}

// AsksForInput reports whether a server's answer to a call is a request to its client, in either era's form.
func AsksForInput(result mcp.Object, failure error) bool {
	refusal, refused := mcp.AsError(failure)
	return mcp.NeedsInput(result) || (refused && refusal.Code == mcpgo.URL_ELICITATION_REQUIRED)
}

// CheckAnswerable fails if a server's result asks for input, and the request is not from a client that can go on with it.
func CheckAnswerable(server string, params, result mcp.Object) error {
	if !mcp.NeedsInput(result) || (mcp.Message{Params: params}).Modern() {
		return nil
	}
	return fault.Unavailable("Server %s did not finish this request: it asked for more input, which only a client of MCP 2026-07-28 can give, "+
		"and not an older one, a workflow or the console", server)
}

func lacksAccount(failure error) bool {
	_, lacks := errors.AsType[*ConnectError](failure)
	return lacks
}

// keepUnfinished lets a call go on if its server has said that it is not finished. If that cannot be stored, the call needs a new approval.
func (s *Service) keepUnfinished(ctx context.Context, by access.Principal, run fleet.CallRun, call heldCall, noted *ask.Question, result mcp.Object, failure error) {
	needsInput := AsksForInput(result, failure) && call.source != FromCatalog // whose requests for input are not relayed
	if !lacksAccount(failure) && !needsInput {
		return
	}
	unfinished := unfinishedCall{Term: run.Term, Until: s.Now().UTC().Add(ask.ApprovalLasts)}
	if noted != nil {
		unfinished.NotedIn = noted.ID
	}
	item := table.Item{Key: unfinishedKey(by, run, call, result.Text("requestState")), Expires: unfinished.Until}
	if err := s.Table.Write(ctx, table.Overwrite(item.With(unfinished))); err != nil {
		s.Log.ErrorContext(ctx, "keep an approval for an unfinished call", "tool", call.label, "err", err)
	}
}

// takeUnfinished reports, at most once, that a request goes on with an approved call, and returns its approval if that has a note.
func (s *Service) takeUnfinished(ctx context.Context, by access.Principal, run fleet.CallRun, call heldCall, state string) (noted *ask.Question, taken bool, err error) {
	if run.Term == "" {
		return nil, false, nil
	}
	err = table.Retry(ctx, func() error {
		unfinished, item, err := table.Load[unfinishedCall](ctx, s.Table, unfinishedKey(by, run, call, state))
		taken = err == nil && unfinished.Term == run.Term && s.Now().Before(unfinished.Until)
		if !taken {
			return err
		}
		if unfinished.NotedIn != "" {
			if noted, err = s.notedApproval(ctx, by, unfinished.NotedIn); err != nil {
				return err
			}
		}
		return s.Table.Write(ctx, table.Delete(item))
	})
	if err != nil {
		return nil, false, fmt.Errorf("go on with an unfinished call: %w", err)
	}
	return noted, taken, nil
}
