package v1

// Prompt is what a coding client asks its person: a permission, if it has a
// Tool, and otherwise a question. Only the run's owner sees it and can answer.
type Prompt struct {
	Agent string `json:"agent" doc:"The agent's name"`
	RunID string `json:"run_id"`
	Key   string `json:"key" maxLength:"200" doc:"The same for a repeat of this request, and new each time that the client asks"`

	Question string   `json:"question" doc:"The question, or a line on what is to be permitted"`
	Choices  []string `json:"choices,omitempty"`
	FreeText bool     `json:"free_text,omitempty" doc:"Also allow an answer that is none of the choices"`

	Tool    string `json:"tool,omitempty" doc:"The tool that is to be permitted"`
	Details string `json:"details,omitempty" doc:"Its whole command or arguments, which are sealed until the prompt is closed"`

	ExpiresInSeconds *int `json:"expires_in_seconds,omitempty" doc:"Default 3600, at most 7 days"`
}
