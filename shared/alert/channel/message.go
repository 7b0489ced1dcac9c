package channel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/figure"
)

// Recovered is the condition of an alert that ends an incident, whichever its Resolution.
const Recovered = "agent_recovered"

// WeeklyDigest is the condition of a message that tells of a week, and of no incident.
const WeeklyDigest = "weekly_digest"

// Resolution is how an incident ended.
type Resolution string

// The resolutions.
const (
	ResolutionRecovered Resolution = "recovered" // the run works again, or has succeeded
	ResolutionClosed    Resolution = "closed"    // any other end; the message says why
)

// Origin is where a run executes, as far as that is known.
type Origin struct {
	Client     string `json:"client,omitempty"`
	Host       string `json:"host,omitempty"`
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
}

// String reads as "codex, on laptop, in shop, branch main".
func (o Origin) String() string {
	var parts []string
	for _, part := range []detail{{"", o.Client}, {"on ", o.Host}, {"in ", o.Repository}, {"branch ", o.Branch}} {
		if value := oneLine(part.value); value != "" {
			parts = append(parts, part.name+value)
		}
	}
	return strings.Join(parts, ", ")
}

// Alert is one thing that happened to an agent, or to its Subject.
type Alert struct {
	// ID is the same on every attempt.
	ID string `json:"id"`
	// Condition names the event, which for any_status is not the rule's condition.
	Condition string `json:"condition"`
	AgentID   string `json:"agent_id,omitempty"`
	AgentName string `json:"agent_name"`
	RunID     string `json:"run_id,omitempty"`
	// Subject says whose a budget or a digest is, where that is no one agent.
	Subject string `json:"subject,omitempty"`
	// Owner is the e-mail address of the run's owner, if it has one.
	Owner  string `json:"owner,omitempty"`
	Origin Origin `json:"origin,omitzero"`
	// Resolution is set on an alert that ends an incident, unless format 1 stored it.
	Resolution Resolution `json:"resolution,omitempty"`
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
	// KnownFix is what someone said fixed this error before.
	KnownFix string `json:"known_fix,omitempty"`
	// AgentDeleted is set once the agent is gone, with its text and its pages.
	AgentDeleted bool `json:"agent_deleted,omitempty"`
	// Quoted has the ids of the agents whose names or words are in a digest.
	Quoted []string `json:"quoted,omitempty"`
	// Questions has the ids of the questions that the alert asks a person to answer.
	Questions []string `json:"questions,omitempty"`
	// Page, unless empty, is the path that the alert links to, in place of its run's.
	Page string `json:"page,omitempty"`
	// URL is the whole link.
	URL string `json:"-"`
}

// Message is what one request carries: an alert, or a group of them, oldest first.
type Message struct {
	Rule   string
	Alerts []Alert
	// URL is the page that lists the alerts of a group, and InboxURL the one that lists its questions.
	URL, InboxURL string
}

const (
	red, amber, green, blue, grey = 0xdc2626, 0xca8a04, 0x16a34a, 0x2563eb, 0x6b7280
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
	WeeklyDigest:      {"Weekly Digest", blue},
	Recovered:         {"Agent Recovered", green},
	"test":            {"Test", blue},
}

var closedLook = look{"Incident Closed", grey}

func (a Alert) look() look {
	if a.Resolution == ResolutionClosed {
		return closedLook
	}
	return looks[a.Condition]
}

// Label is the name under which people see the alert.
func (a Alert) Label() string { return cmp.Or(a.look().label, a.Condition) }

// Title names what the alert is about.
func (a Alert) Title() string { return cmp.Or(a.Subject, a.AgentName) }

// detail is a named fact about a run.
type detail struct{ name, value string }

// details says which run the alert is about, whose it is and where it executes.
func (a Alert) details() []detail {
	all := []detail{{"Run", oneLine(a.RunID)}, {"Owner", oneLine(a.Owner)}, {"Origin", a.Origin.String()}}
	return slices.DeleteFunc(all, func(d detail) bool { return d.value == "" })
}

// About gives the alert's run, owner and origin on one line. It is empty for an
// alert that is about no run.
func (a Alert) About() string {
	var parts []string
	for _, d := range a.details() {
		parts = append(parts, d.name+": "+d.value)
	}
	return strings.Join(parts, " · ")
}

// card is a message as people read it. Only agent, text, rule, details and
// about hold users' text, free of control characters but not yet escaped or cut.
type card struct {
	look
	agent, text, rule string
	// fixes is the alerts' known fixes, in the same state. body joins it and text.
	fixes string
	// noun heads agent, which may be another subject.
	noun          string
	at, since     time.Time
	url, linkText string
	// asks is set if url leads to something to answer.
	asks bool
	// details and about say the same. A group has neither: its text has them.
	details []detail
	about   string
}

func (m Message) card() card {
	first := m.Alerts[0]
	c := card{
		look: first.look(), agent: cmp.Or(oneLine(first.Title()), "(no name)"), rule: oneLine(m.Rule),
		at: m.Alerts[len(m.Alerts)-1].At, since: first.Since, url: first.URL, linkText: "Open in Perch",
	}
	c.noun, c.fixes = "Agent", knownFixes(m.Alerts)
	if first.Subject != "" {
		c.noun = "About"
	}
	if len(m.Alerts) == 1 {
		c.details, c.about = first.details(), first.About()
		if len(first.Questions) > 0 {
			c.linkText, c.asks = answerText, true
		}
		c.text = cmp.Or(strings.TrimSpace(printable(first.Message)), "(no message)")
		if first.Repeats > 0 {
			c.text = fmt.Sprintf("(%s since the last alert) %s", figure.Plural(first.Repeats, "repeat"), c.text)
		}
		return c
	}
	agents := map[string]bool{}
	for _, a := range m.Alerts {
		agents[a.Title()] = true
		if a.Label() != c.label {
			c.look = look{"Several Alerts", amber}
		}
		if a.Since.Before(c.since) {
			c.since = a.Since
		}
	}
	covered := figure.Plural(len(agents), subjectNoun(m.Alerts))
	if len(agents) > 1 {
		c.agent = covered
	}
	c.text = fmt.Sprintf("%s for %s\n%s", figure.Plural(len(m.Alerts), "alert"), covered, digest(m.Alerts))
	c.url, c.linkText = m.URL, "See all in Perch"
	if slices.ContainsFunc(m.Alerts, func(a Alert) bool { return len(a.Questions) > 0 }) {
		c.url, c.linkText, c.asks = m.InboxURL, answerText, true
	}
	return c
}

const answerText = "Answer in Perch"

// hasButton reports whether the link is to be a button too.
func (c card) hasButton() bool { return c.asks && dottedLink(c.url) != "" }

// subjectNoun is what some alerts are about.
func subjectNoun(alerts []Alert) string {
	if slices.ContainsFunc(alerts, func(a Alert) bool { return a.Subject != "" }) {
		return "subject"
	}
	return "agent"
}

func (c card) title() string {
	if c.look == looks[WeeklyDigest] {
		return "Perch: " + c.label
	}
	return "Perch Alert: " + c.label
}

func (c card) headline() string { return c.label + ": " + c.agent }

func (c card) footer() string { return fmt.Sprintf("Since %s · Rule: %s", Clock(c.since), c.rule) }

// lines joins those of its arguments that are not empty.
func lines(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(line string) bool { return line == "" }), "\n")
}

// Clock writes a time as every message does.
func Clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
