package channel

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

var slack = Kind{
	Name: "slack", Title: "Slack", ForPeople: true,
	URLHint: "https://hooks.slack.com/services/T…/B…/TOKEN",
	send:    sendSlack,
}

type slackMessage struct {
	Attachments []slackAttachment `json:"attachments"`
}

type slackAttachment struct {
	Color    string       `json:"color"`
	Fallback string       `json:"fallback"` // what a notification shows
	Blocks   []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type     string      `json:"type"`
	Text     slackText   `json:"text,omitzero"`
	Fields   []slackText `json:"fields,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Verbatim keeps Slack from turning a bare @everyone into a mention.
	Verbatim bool `json:"verbatim,omitempty"`
}

var slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func sendSlack(ctx context.Context, s *Sender, to Target, m Message) error {
	c := m.card()
	footer := []slackText{slackUserText("", c.footer(), 2000)}
	link := slackText{Type: "mrkdwn", Text: fmt.Sprintf("<%s|%s>", slackEntities.Replace(c.url), c.linkText), Verbatim: true}
	if c.url != "" && !c.asks {
		footer = append(footer, link)
	}
	var fields []slackText
	for _, d := range append([]detail{{c.noun, c.agent}, {"Condition", c.label}, {"Time", Clock(c.at)}}, c.details...) {
		fields = append(fields, slackUserText(d.name+":", d.value, 1900))
	}
	attachment := slackAttachment{
		Color:    fmt.Sprintf("#%06x", c.color),
		Fallback: fit(c.headline(), 300, units, slackEntities.Replace),
		Blocks: []slackBlock{
			{Type: "header", Text: slackText{Type: "plain_text", Text: c.title()}},
			{Type: "section", Text: slackUserText("", c.text, 3000)},
			{Type: "section", Fields: fields},
			{Type: "context", Elements: footer},
		},
	}
	if c.asks { // a button would show a warning, as a webhook has no app to hear of the click
		link.Text = "*" + link.Text + "*"
		attachment.Blocks = slices.Insert(attachment.Blocks, 2, slackBlock{Type: "section", Text: link})
		attachment.Fallback = fit(c.headline()+": "+oneLine(c.text), 300, units, slackEntities.Replace)
	}
	if c.fixes != "" { // right under the text
		attachment.Blocks = slices.Insert(attachment.Blocks, 2, slackBlock{Type: "section", Text: slackUserText("", c.fixes, 3000)})
	}
	return s.postJSON(ctx, to, to.URL, slackMessage{Attachments: []slackAttachment{attachment}})
}

// slackUserText shows text as it was written, under an optional heading.
// mrkdwn has no escape for its marks, so text with a pair of them goes as plain_text.
func slackUserText(heading, text string, limit int) slackText {
	out, headed := slackText{Type: "mrkdwn", Verbatim: true}, "*%s*\n%s"
	for _, mark := range []string{"*", "_", "~", "`"} {
		if strings.Count(text, mark) > 1 {
			out, headed = slackText{Type: "plain_text"}, "%s\n%s"
		}
	}
	out.Text = fit(text, limit, units, slackEntities.Replace)
	if heading != "" {
		out.Text = fmt.Sprintf(headed, heading, out.Text)
	}
	return out
}
