package channel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/figure"
)

// Recovered is the condition of an alert that ends an incident.
const Recovered = "agent_recovered"

// Alert is one thing that happened to an agent.
type Alert struct {
	// ID is the same on every attempt.
	ID string `json:"id"`
	// Condition names the event, which for any_status is not the rule's condition.
	Condition string `json:"condition"`
	AgentID   string `json:"agent_id,omitempty"`
	AgentName string `json:"agent_name"`
	RunID     string `json:"run_id,omitempty"`
	// Message is mostly the agent's own text, and is never trusted.
	Message  string    `json:"message"`
	Severity string    `json:"severity,omitempty"`
	At       time.Time `json:"at"`
	// Since is when the trouble began.
	Since time.Time `json:"since"`
	// Incidents holds the key of the incident that the alert opens or, for a
	// recovery, of those that it ends.
	Incidents []string `json:"incidents,omitempty"`
	// Repeats counts the times that this error was not sent since it last was.
	Repeats int `json:"repeats,omitempty"`
	// URL is the run's page.
	URL string `json:"-"`
}

// Message is what one request carries: an alert, or a group of them, oldest first.
type Message struct {
	Rule   string
	Alerts []Alert
	// URL is the page that lists the alerts of a group.
	URL string
}

const (
	red, amber, green, blue, grey = 0xdc2626, 0xca8a04, 0x16a34a, 0x2563eb, 0x6b7280

	// digestChars is how long a group's text may be with a line for each alert.
	digestChars = 2400
)

type look struct {
	label string
	color int
}

var looks = map[string]look{
	"agent_error":     {"Agent Error", red},
	"agent_errored":   {"Agent Error", red},
	"agent_silent":    {"Agent Offline", grey},
	"agent_offline":   {"Agent Offline", grey},
	"agent_stopped":   {"Agent Stopped", grey},
	"agent_completed": {"Agent Completed", green},
	"agent_running":   {"Agent Running", blue},
	"agent_starting":  {"Agent Starting", blue},
	"agent_warning":   {"Agent Warning", amber},
	"agent_paused":    {"Agent Paused", amber},
	"agent_stopping":  {"Agent Stopping", amber},
	"agent_waiting":   {"Agent Waiting", amber},
	"agent_looping":   {"Agent Looping", red},
	"stop_ignored":    {"Stop Ignored", red},
	"budget_exceeded": {"Budget Exceeded", red},
	Recovered:         {"Agent Recovered", green},
	"test":            {"Test", blue},
}

// Label is the name under which people see an event.
func Label(condition string) string { return cmp.Or(looks[condition].label, condition) }

// card is a message as people read it. Only agent, text and rule hold users'
// text, free of control characters but not yet escaped or cut.
type card struct {
	look
	agent, text, rule string
	at, since         time.Time
	url, linkText     string
}

func (m Message) card() card {
	first := m.Alerts[0]
	c := card{
		look: looks[first.Condition], agent: cmp.Or(oneLine(first.AgentName), "(no name)"), rule: oneLine(m.Rule),
		at: m.Alerts[len(m.Alerts)-1].At, since: first.Since, url: first.URL, linkText: "Open in Perch",
	}
	if len(m.Alerts) == 1 {
		c.text = cmp.Or(strings.TrimSpace(printable(first.Message)), "(no message)")
		if first.Repeats > 0 {
			c.text = fmt.Sprintf("(%s since the last alert) %s", figure.Plural(first.Repeats, "repeat"), c.text)
		}
		return c
	}
	agents := map[string]bool{}
	for _, a := range m.Alerts {
		agents[a.AgentName] = true
		if Label(a.Condition) != c.label {
			c.look = look{"Several Alerts", amber}
		}
		if a.Since.Before(c.since) {
			c.since = a.Since
		}
	}
	covered := figure.Plural(len(agents), "agent")
	if len(agents) > 1 {
		c.agent = covered
	}
	c.text = fmt.Sprintf("%d alerts for %s\n%s", len(m.Alerts), covered, digest(m.Alerts))
	c.url, c.linkText = m.URL, "See all in Perch"
	return c
}

// digest gives each alert a line while that fits, and otherwise names the
// agents under each event, recoveries last.
func digest(alerts []Alert) string {
	var lines []string
	size := 0
	for _, a := range alerts {
		line := fmt.Sprintf("%s (%s): %s", oneLine(a.AgentName), Label(a.Condition), cut(oneLine(a.Message), 160))
		size += len(line)
		if size > digestChars {
			return agentsByEvent(alerts)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func agentsByEvent(alerts []Alert) string {
	var labels []string
	names := map[string][]string{}
	for _, a := range alerts {
		label := Label(a.Condition)
		if names[label] == nil {
			labels = append(labels, label)
		}
		names[label] = append(names[label], oneLine(a.AgentName))
	}
	if i := slices.Index(labels, Label(Recovered)); i >= 0 {
		labels = append(slices.Delete(labels, i, i+1), Label(Recovered))
	}
	lines := make([]string, len(labels))
	for i, label := range labels {
		agents := slices.Compact(slices.Sorted(slices.Values(names[label])))
		lines[i] = fmt.Sprintf("%s, %s: %s", label, figure.Plural(len(agents), "agent"), cut(strings.Join(agents, ", "), digestChars/len(labels)))
	}
	return strings.Join(lines, "\n")
}

// mcpollyTitle is the title on the channels that MCPolly had, where people's
// keyword notifications and automations match it.
func (c card) mcpollyTitle() string { return "MCPolly Alert: " + c.label }

func (c card) headline() string { return c.label + ": " + c.agent }

func (c card) footer() string { return fmt.Sprintf("Since %s · Rule: %s", Clock(c.since), c.rule) }

// Clock writes a time as every message does.
func Clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
