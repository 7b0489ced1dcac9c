package channel

import "context"

var teams = Kind{
	Name: "teams", Title: "Microsoft Teams", ForPeople: true,
	URLHint: "the URL of a Workflows webhook",
	send:    sendTeams,
}

type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string    `json:"contentType"`
	Content     teamsCard `json:"content"`
}

type teamsCard struct {
	Type    string        `json:"type"`
	Version string        `json:"version"`
	Body    []teamsBlock  `json:"body"`
	Actions []teamsAction `json:"actions,omitempty"`
}

// teamsBlock is a RichTextBlock, which unlike a TextBlock reads no Markdown.
type teamsBlock struct {
	Type    string     `json:"type"`
	Inlines []teamsRun `json:"inlines"`
}

type teamsRun struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Weight   string `json:"weight,omitempty"`
	Color    string `json:"color,omitempty"`
	IsSubtle bool   `json:"isSubtle,omitempty"`
}

type teamsAction struct {
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
}

var teamsColors = map[int]string{red: "attention", amber: "warning", green: "good", blue: "accent"}

func sendTeams(ctx context.Context, s *Sender, to Target, m Message) error {
	c := m.card()
	content := teamsCard{Type: "AdaptiveCard", Version: "1.2"}
	// A message may have 28 KB, and JSON spends at most six bytes on a character.
	for _, run := range []teamsRun{
		{Text: cut(c.headline(), 250), Weight: "bolder", Color: teamsColors[c.color]},
		{Text: c.body(3000, units, asIs)},
		{Text: cut(c.about, 600)},
		{Text: cut(c.footer(), 250), IsSubtle: true},
	} {
		if run.Text == "" {
			continue
		}
		run.Type = "TextRun"
		content.Body = append(content.Body, teamsBlock{"RichTextBlock", []teamsRun{run}})
	}
	if c.url != "" {
		content.Actions = []teamsAction{{"Action.OpenUrl", c.linkText, c.url}}
	}
	message := teamsMessage{"message", []teamsAttachment{{"application/vnd.microsoft.card.adaptive", content}}}
	return s.postJSON(ctx, to, to.URL, message)
}
