package channel

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"perch/shared/base/text"

	"perch/shared/base/fault"
)

var telegram = Kind{
	Name: "telegram", Title: "Telegram", ForPeople: true,
	URLHint:       "https://api.telegram.org/botTOKEN/sendMessage",
	RecipientHint: "a chat id, such as -1001234567890, or @channelname",
	check:         checkTelegram,
	send:          sendTelegram,
}

type telegramMessage struct {
	ChatID   string           `json:"chat_id"`
	Text     string           `json:"text"`
	Entities []telegramEntity `json:"entities"`
	Preview  struct {
		IsDisabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
	Markup telegramKeyboard `json:"reply_markup,omitzero"`
}

type telegramKeyboard struct {
	Rows [][]telegramButton `json:"inline_keyboard"`
}

type telegramButton struct {
	Text string `json:"text"`
	URL  string `json:"url"`
}

// telegramEntity styles a stretch of the text, measured in UTF-16.
type telegramEntity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
}

var telegramChatID = text.LazyRegexp(`^(-?\d+|@\w+)$`)

// telegramChat also finds the chat in the URL, where Telegram's own examples put it.
func telegramChat(to Target, u *url.URL) string {
	return cmp.Or(to.Recipient, u.Query().Get("chat_id"))
}

func checkTelegram(_ *Sender, to Target) error {
	u, err := url.Parse(to.URL)
	if err != nil || !strings.HasSuffix(strings.ToLower(u.Path), "/sendmessage") {
		return fault.Invalid("webhook_url", "webhook_url for telegram must end in /botTOKEN/sendMessage")
	}
	if !telegramChatID().MatchString(telegramChat(to, u)) {
		return fault.Invalid("recipient", "recipient for telegram must be a chat id, such as -1001234567890, or @channelname")
	}
	return nil
}

func sendTelegram(ctx context.Context, s *Sender, to Target, m Message) error {
	u, err := url.Parse(to.URL)
	if err != nil {
		return err
	}
	c := m.card()
	// Telegram finds @mentions and /commands even in plain text, though not in a code block.
	quoted := lines(c.noun+": "+cut(c.agent, 200), c.body(2600, units, asIs), cut(c.about, 500), cut(c.footer(), 250))
	message := telegramMessage{
		ChatID:   telegramChat(to, u),
		Text:     cut(c.label+"\n"+quoted+"\n"+c.url, 4096),
		Entities: []telegramEntity{{"bold", 0, units(c.label)}, {"pre", units(c.label) + 1, units(quoted)}},
	}
	message.Preview.IsDisabled = true
	if c.hasButton() {
		message.Markup.Rows = [][]telegramButton{{{Text: c.linkText, URL: c.url}}}
	}
	return s.postJSON(ctx, to, to.URL, message)
}
