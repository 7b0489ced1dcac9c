package channel

import (
	"context"
	"net/url"
	"path"
	"strings"

	"perch/shared/base/text"

	"perch/shared/base/fault"
)

var ntfy = Kind{
	Name: "ntfy", Title: "ntfy", ForPeople: true,
	URLHint: "https://ntfy.sh/TOPIC",
	check:   checkNtfy,
	send:    sendNtfy,
}

type ntfyMessage struct {
	Topic    string       `json:"topic"`
	Title    string       `json:"title"`
	Message  string       `json:"message"`
	Priority int          `json:"priority"`
	Click    string       `json:"click,omitempty"`
	Actions  []ntfyAction `json:"actions,omitempty"`
}

type ntfyAction struct {
	Action string `json:"action"`
	Label  string `json:"label"`
	URL    string `json:"url"`
	// Clear removes the notification once the button is pressed.
	Clear bool `json:"clear"`
}

var ntfyTopic = text.LazyRegexp(`^[-_A-Za-z0-9]{1,64}$`)

// splitTopic parts a topic's URL, since JSON is published at the server's root.
// A password or an auth parameter stays with the root.
func splitTopic(topicURL string) (root, topic string) {
	u, err := url.Parse(topicURL)
	if err != nil {
		return "", ""
	}
	u.Path, topic = path.Split(strings.TrimSuffix(u.Path, "/"))
	return u.String(), topic
}

func checkNtfy(_ *Sender, to Target) error {
	if _, topic := splitTopic(to.URL); !ntfyTopic().MatchString(topic) {
		return fault.Invalid("webhook_url", "webhook_url for ntfy must end in a topic of up to 64 letters, digits, - and _")
	}
	return nil
}

func sendNtfy(ctx context.Context, s *Sender, to Target, m Message) error {
	c := m.card()
	root, topic := splitTopic(to.URL)
	message := ntfyMessage{
		Topic: topic, Title: fit(c.headline(), 250, bytesOf, asIs), Priority: 4, Click: c.url,
		// Past 4,096 bytes a message becomes an attachment, and JSON may double its size.
		Message: lines(c.body(2600, bytesOf, asIs), fit(c.about, 500, bytesOf, asIs), fit(c.footer(), 250, bytesOf, asIs)),
	}
	if c.hasButton() {
		message.Actions = []ntfyAction{{Action: "view", Label: c.linkText, URL: c.url, Clear: true}}
	}
	if c.color == green || c.color == blue || c.look == closedLook {
		message.Priority = 3
	}
	return s.postJSON(ctx, to, root, message)
}
