package ask

// Path is a question's page in the dashboard.
func Path(workspace, id string) string { return "/inbox/" + id }
