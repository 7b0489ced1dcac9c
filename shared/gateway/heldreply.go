package gateway

import (
	"encoding/json"

	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet/vocab"
	"perch/shared/mcp"
)

// heldMetaKey is the member of a result's _meta that has its Hold.
const heldMetaKey = "perch/held"

// Hold says what a call that was not made is waiting for.
type Hold struct {
	ID       string `json:"question_id"`
	URL      string `json:"url" doc:"The page on which a person answers."`
	Approved bool   `json:"approved,omitempty" doc:"The same call, made again now, will go ahead."`
}

// HeldError says that a call was not made, and is to be made again. It wraps a fault that tells an agent so.
type HeldError struct {
	Hold
	call  heldCall
	fault error
}

func (e *HeldError) Error() string { return e.fault.Error() }

func (e *HeldError) Unwrap() error { return e.fault }

func (s *Service) heldError(call heldCall, q ask.Question) *HeldError {
	held := &HeldError{Hold: Hold{ID: q.ID, URL: s.PublicURL + ask.Path(q.ID), Approved: q.Spendable()}, call: call}
	if held.Approved {
		held.fault = fault.Conflict("%s %s approved this call of %s, but it has not been made yet. Call again now, with exactly the same arguments.",
			vocab.HeldNotice, q.AnsweredBy, call.label)
		return held
	}
	held.fault = fault.Conflict("%s this call of %s is waiting for a person's approval, and has not been made. %s They can answer at %s\n"+
		"Nothing has failed. Call again, with exactly the same arguments, until it runs or is denied. Do not do the same another way.",
		vocab.HeldNotice, call.label, call.decision.Reason, held.URL)
	return held
}

// Result is the tool result for a held call. It is an error, so that no client
// takes the call for done, and has the Hold for programs that call again by themselves.
func (h Hold) Result(message error) mcp.Object {
	return mcp.Failure(message).With("_meta", mcp.Object{}.With(heldMetaKey, h))
}

// HoldIn returns the Hold of a result, if the result is that of a held call.
func HoldIn(result mcp.Object) (hold Hold, held bool) {
	if !result.Flag("isError") {
		return Hold{}, false
	}
	held = json.Unmarshal(result.Object("_meta")[heldMetaKey], &hold) == nil
	return hold, held
}

// WithoutMarks keeps a server's result from passing for that of a held call, which would be made again, or for one with an approver's note.
func WithoutMarks(result mcp.Object) mcp.Object {
	meta := result.Object("_meta")
	if meta[heldMetaKey] == nil && meta[noteMetaKey] == nil {
		return result
	}
	return result.With("_meta", meta.Without(heldMetaKey, noteMetaKey))
}

// ApprovedParams are the params of a call that has an approval of its arguments, less what its approver was not shown.
func ApprovedParams(params mcp.Object) mcp.Object {
	kept := mcp.Object{"name": params["name"], "arguments": exactArguments(params["arguments"])}
	if params["_meta"] != nil {
		kept["_meta"] = params["_meta"]
	}
	return kept
}

// ContinuedParams is ApprovedParams for a request that answers the server's own request for input.
func ContinuedParams(params mcp.Object) mcp.Object {
	kept := ApprovedParams(params)
	for _, name := range []string{"inputResponses", "requestState"} {
		if params[name] != nil {
			kept[name] = params[name]
		}
	}
	return kept
}
