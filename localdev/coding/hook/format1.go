package hook

import (
	"encoding/json"
	"path/filepath"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/fleet/vocab"
)

// Format 1 spooled reports under other field names. Its segments have other
// file names too, so a sender that outlives an upgrade misreads no new report.

func isFormat1(segment string) bool {
	return filepath.Base(segment) == "open" || filepath.Ext(segment) == ".sealed"
}

// format1Report has the fields that format 1's hooks and wrapper filled in.
type format1Report struct {
	AgentID, AgentName, RunID, IdempotencyKey, Message, StackTrace string

	Kind          vocab.Kind
	State         vocab.State
	WaitReason    vocab.WaitReason
	At, FinishBy  time.Time
	Metadata      json.RawMessage
	ExpectSeconds *int
	Interactive   *bool
	Call          struct {
		Name          string
		Input, Output *string
		InputHash     string `json:"input_hash"`
		DurationMS    *int64 `json:"ms"`
		Status        vocab.CallStatus
		SpanID        string `json:"span"`
		ParentSpanID  string `json:"parent"`
		Refused       bool
	}

	Enforced, Resume, Background, End bool
}

func decodeFormat1(line []byte) (spooled, error) {
	var old struct {
		Session string
		Report  format1Report
	}
	err := json.Unmarshal(line, &old)
	r := old.Report
	return spooled{Session: old.Session, Report: v1.Report{
		Kind: r.Kind, IdempotencyKey: r.IdempotencyKey, AgentID: r.AgentID, Agent: r.AgentName, RunID: r.RunID,
		ExpectSeconds: r.ExpectSeconds, At: r.At, Metadata: r.Metadata,
		State: r.State, WaitReason: r.WaitReason, Message: r.Message, StackTrace: r.StackTrace, ToolCall: v1.ToolCall(r.Call),
		Control: v1.Control{FinishBy: r.FinishBy, Interactive: r.Interactive, Enforced: r.Enforced, Resume: r.Resume, Background: r.Background, End: r.End},
	}}, err
}
