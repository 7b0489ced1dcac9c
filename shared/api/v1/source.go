package v1

// Source is a document as lists show it.
type Source struct {
	Type        string    `json:"source_type"`
	Name        string    `json:"source_name"`
	Chunks      int       `json:"chunk_count"`
	LastUpdated Timestamp `json:"last_updated"`
	Pending     int       `json:"pending_chunks" doc:"Chunks that are found by keyword only, until they have vectors"`
	Bytes       int       `json:"bytes"`
	SHA256      string    `json:"sha256"`
	Origin      string    `json:"origin,omitempty" doc:"The project that it came from"`
	UpdatedBy   string    `json:"updated_by,omitempty" doc:"Who last changed it: a person's e-mail address, or the label of an unowned key"`
}
