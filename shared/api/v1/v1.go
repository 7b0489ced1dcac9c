// Package v1 holds the JSON shapes that MCP and REST share, and that Perch's
// own commands read. It imports no server. The fields that MCPolly has keep
// its names, nulls and time format; the rest use RFC 3339.
package v1

import "time"

// Prefix is where the REST routes live.
const Prefix = "/api/v1"

// SentAtHeader tells when a request was sent, by the clock that timed its reports.
const SentAtHeader = "X-Perch-Sent-At"

// Error is the body of every refusal.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error" doc:"What is wrong, and with which field"`
	Path    string `json:"path,omitempty" doc:"Where in a configuration the mistake is, as in rules[2].webhook_url"`
}

func (e *Error) Error() string { return e.Message }

// GetStatus is how huma learns the status.
func (e *Error) GetStatus() int { return e.Status }

// Timestamp is a time as MCPolly writes it: UTC, in whole seconds, with no zone.
type Timestamp string

// TimestampOf writes t.
func TimestampOf(t time.Time) Timestamp { return Timestamp(t.UTC().Format(time.DateTime)) }

// OptionalTimestamp is null for the zero time.
func OptionalTimestamp(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(string(TimestampOf(t)))
}

// Optional is null for a zero value.
func Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
