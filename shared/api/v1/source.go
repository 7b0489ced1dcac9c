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
	Origin      string    `json:"origin,omitempty" doc:"The name of the folder that it was last indexed from"`
	Project     string    `json:"project,omitempty" doc:"The project whose file has this name"`
	Path        string    `json:"path,omitempty" doc:"The file's name in that project, if the document had to take another"`
	Format      string    `json:"format,omitempty"`
	Parts       int       `json:"parts" doc:"How many its original is downloaded in"`
	Extractor   int       `json:"extractor_version" doc:"That of the code that read its text"`
	Notice      string    `json:"notice,omitempty" doc:"Which part of it could not be read"`
	UpdatedBy   string    `json:"updated_by,omitempty" doc:"Who last changed it: a person's e-mail address, or the label of an unowned key"`
}
