package v1

import "perch/shared/knowledge"

// Source is a document as lists show it.
type Source struct {
	knowledge.Ref
	Chunks      int       `json:"chunk_count"`
	LastUpdated Timestamp `json:"last_updated"`
	Pending     int       `json:"pending_chunks" doc:"Chunks that are found by keyword only, until they have vectors"`
	Bytes       int       `json:"bytes"`
	SHA256      string    `json:"sha256"`
	Origin      string    `json:"origin,omitempty" doc:"The project that it came from"`
}

// SourceOf converts a document's description.
func SourceOf(s knowledge.Source) Source {
	return Source{s.Ref, s.Chunks, TimestampOf(s.UpdatedAt), s.Pending, s.Bytes, s.SHA256, s.Origin}
}
