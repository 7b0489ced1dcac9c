package v1

// Me is the key that a request was made with.
type Me struct {
	Workspace string `json:"workspace"`
	KeyID     string `json:"id"`
	Label     string `json:"label"`
	Role      string `json:"role"`
	Imported  bool   `json:"imported,omitempty"`
	Owner     string `json:"owner,omitempty" doc:"The e-mail address of the person whose credential it is"`
}
