package channel

import (
	"context"
	"net/url"
	"strings"
)

var discord = Kind{
	Name: "discord", Title: "Discord", ForPeople: true,
	URLHint: "https://discord.com/api/webhooks/ID/TOKEN",
	send:    sendDiscord,
}

type discordMessage struct {
	Embeds          []discordEmbed `json:"embeds"`
	AllowedMentions struct {
		Parse []string `json:"parse"`
	} `json:"allowed_mentions"`
	Components []discordComponent `json:"components,omitempty"`
}

// discordComponent is a row, or a button in one.
type discordComponent struct {
	Type       int                `json:"type"`
	Components []discordComponent `json:"components,omitempty"`
	Style      int                `json:"style,omitempty"`
	Label      string             `json:"label,omitempty"`
	URL        string             `json:"url,omitempty"`
}

const discordRow, discordButton, discordLinkStyle = 1, 2, 5

type discordEmbed struct {
	Title       string         `json:"title"`
	URL         string         `json:"url,omitempty"`
	Description string         `json:"description"`
	Color       int            `json:"color"`
	Fields      []discordField `json:"fields"`
	Footer      struct {
		Text string `json:"text"`
	} `json:"footer"`
}

type discordField struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Inline bool   `json:"inline"`
}

var discordMarks = strings.NewReplacer(
	`\`, `\\`, "*", `\*`, "_", `\_`, "~", `\~`, "`", "\\`", "|", `\|`, "[", `\[`, "]", `\]`, "<", `\<`, ">", `\>`, "#", `\#`,
)

func sendDiscord(ctx context.Context, s *Sender, to Target, m Message) error {
	c := m.card()
	// An embed may have 6,000 characters in all, which these parts cannot reach.
	embed := discordEmbed{
		Title: c.title(), URL: dottedLink(c.url), Color: c.color,
		Description: c.body(3600, units, discordMarks.Replace),
		Fields: []discordField{
			{c.noun, fit(c.agent, 400, units, discordMarks.Replace), true},
			{"Condition", c.label, true},
			{"Timestamp", Clock(c.at), true},
		},
	}
	for _, d := range c.details {
		embed.Fields = append(embed.Fields, discordField{Name: d.name, Value: fit(d.value, 400, units, discordMarks.Replace), Inline: true})
	}
	embed.Footer.Text = cut(c.footer(), 512)
	message := discordMessage{Embeds: []discordEmbed{embed}}
	message.AllowedMentions.Parse = []string{}

	u, err := url.Parse(to.URL)
	if err != nil {
		return err
	}
	query := u.Query()
	query.Set("wait", "true") // without it, Discord answers 204 even for a message that it did not save
	if c.hasButton() {
		button := discordComponent{Type: discordButton, Style: discordLinkStyle, Label: c.linkText, URL: c.url}
		message.Components = []discordComponent{{Type: discordRow, Components: []discordComponent{button}}}
		query.Set("with_components", "true") // without it, a webhook that no app owns has them dropped
	}
	u.RawQuery = query.Encode()
	return s.postJSON(ctx, to, u.String(), message)
}
