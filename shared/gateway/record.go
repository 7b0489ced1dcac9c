package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"perch/shared/access"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// recordReserve is the end of a request's time that its call leaves for being
// recorded. recordTimeout is how long that may take on a busy Perch.
const recordReserve, recordTimeout = 2 * time.Second, 20 * time.Second

// Caller is a principal, and what its request says of the agent that is calling.
type Caller struct {
	access.Principal
	fleet.Sender
	// Named is the agent and run that the call's arguments give, if they do.
	Named fleet.Target
	// Parent, from X-Perch-Parent, is the span under which the call is nested.
	Parent string
}

// callEntry is a call as it goes on a run.
type callEntry struct {
	label, parent string
	// input is valid JSON, or empty.
	input           json.RawMessage
	output          string
	took            time.Duration
	failed, stopped bool
	// waiting is set on a call that its agent has been told to make again later, which is no loop.
	waiting bool
	// privateTo is the id of the person whose own account it is for, if it is for one.
	privateTo string
	// scrub, unless nil, removes the server's own secrets, which have no known shape.
	scrub func(string) string
}

// record only logs its failure: that must not fail a call that ran.
func (s *Service) record(ctx context.Context, by access.Principal, run fleet.Target, entry callEntry) {
	if _, err := s.Fleet.Report(ctx, by, entry.report(run)); err != nil {
		s.Log.ErrorContext(ctx, "record gateway call", "workspace", by.Workspace, "tool", entry.label, "err", err)
	}
}

func (e callEntry) report(run fleet.Target) fleet.Report {
	input := e.input
	if len(input) == 0 || string(input) == "null" {
		input = json.RawMessage("{}")
	}
	output := summarize(e.output, e.scrub)
	if !e.failed && strings.HasSuffix(output, "…") {
		// Loop detection must tell apart results that only begin alike.
		output += " #" + table.Hash(e.output)[:8]
	}
	call := fleet.ToolCall{
		Name: text.FirstChars(e.label, fleet.MaxName), Status: fleet.CallSuccess, Refused: e.stopped, ParentSpanID: text.FirstChars(e.parent, fleet.MaxName),
		Input: new(summarize(string(input), e.scrub)), InputHash: digestOf(input),
		Output: &output, DurationMS: new(e.took.Milliseconds()),
	}
	if e.failed {
		call.Status = fleet.CallError
	}
	if e.waiting { // a call with no input is no step of a loop
		call.Input, call.InputHash = nil, ""
	}
	return fleet.Report{Target: run, Kind: fleet.KindToolCall, Call: call, PrivateTo: e.privateTo, Enforced: true}
}

// digestOf is the same for arguments that differ only in spacing, escapes and the order of members. It does not decode them.
func digestOf(arguments json.RawMessage) string {
	ordered, _ := jsontext.AppendFormat(nil, arguments, // which are valid
		jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return table.Hash(string(ordered))
}

// OutcomeText is the text of a result or error. What is not text appears as
// its kind and a digest.
func OutcomeText(result mcp.Object, err error) string {
	if err != nil {
		return err.Error()
	}
	blocks := append(result.Objects("content"), result.Objects("contents")...)
	for _, message := range result.Objects("messages") {
		blocks = append(blocks, message.Object("content"))
	}
	if len(blocks) == 0 {
		return string(mcp.Encode(result.Without("_meta", "content")))
	}
	parts := make([]string, len(blocks))
	for i, block := range blocks {
		parts[i] = block.Text("text")
		if block["text"] == nil {
			parts[i] = fmt.Sprintf("[%s #%s]", cmp.Or(block.Text("type"), "blob"), table.Hash(string(mcp.Encode(block)))[:8])
		}
	}
	return strings.Join(parts, "\n")
}
