package ask

// InboxPath is the page of the dashboard that lists the pending questions.
const InboxPath = "/inbox"

// Path is the page on which a question is answered.
func Path(id string) string { return InboxPath + "/" + id }
