package rest

import (
	"encoding/json"

	"github.com/danielgtaylor/huma/v2"
)

// Clearable is a text field of an edit. Left out, it changes nothing; null or
// "" takes the value away.
type Clearable struct {
	// Text is nil if the field was left out.
	Text *string
}

// UnmarshalJSON reads null as "".
func (c *Clearable) UnmarshalJSON(data []byte) error {
	c.Text = new(string)
	return json.Unmarshal(data, c.Text)
}

// MarshalJSON writes the text.
func (c Clearable) MarshalJSON() ([]byte, error) { return json.Marshal(c.Text) }

// Schema describes the field in the OpenAPI document.
func (Clearable) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Nullable: true}
}
