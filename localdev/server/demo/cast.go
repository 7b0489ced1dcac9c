package demo

import (
	"time"

	"perch/shared/ask"
	"perch/shared/fleet"
)

const (
	prefix = "sample-"
	day    = 24 * time.Hour
)

// part is one sample agent.
type part struct {
	name, about, team, model string
	// owner is an address. It and repository may be empty.
	owner, repository string
	enforced          bool

	// Its earlier runs come about once in every, use tools, and end in outcome or trouble.
	every   time.Duration
	tools   []tool
	outcome string
	trouble trouble

	// latest plays the run that began since ago.
	since  time.Duration
	latest func(s *stage)
	// doing is what it says at each turn if that run is still working. It takes one number.
	doing string
	// asks, unless nil, is what that run has put in the inbox.
	asks *ask.Request
}

// A tool's input and a trouble's message each take one number.
type tool struct {
	name, input string
	takes       time.Duration
}

type trouble struct {
	severity       fleet.Severity
	message, stack string
}

var (
	coding = []tool{
		{"Read", "src/orders/handler_%d.go", 60 * time.Millisecond},
		{"Edit", "src/billing/invoice_%d.go", 140 * time.Millisecond},
		{"Bash", "go test ./... -run Case%d", 21 * time.Second},
		{"Grep", "ORDER-%d", 400 * time.Millisecond},
	}
	research = []tool{
		{"web_search", "release notes %d", 2 * time.Second},
		{"fetch_page", "https://example.com/articles/%d", 4 * time.Second},
	}
	data = []tool{
		{"warehouse__query", "select * from orders where batch = %d", 34 * time.Second},
		{"storage__upload", "exports/part-%d.parquet", 8 * time.Second},
	}
	tickets = []tool{
		{"tickets__get", "ticket %d", 300 * time.Millisecond},
		{"tickets__reply", "ticket %d", 700 * time.Millisecond},
	}

	timedOut = trouble{fleet.SeverityError, "Warehouse query timed out after 30s (batch %d)", `Traceback (most recent call last):
  File "export/main.py", line 48, in run
    rows = warehouse.query(ORDERS_SQL, batch=batch.id)
  File "export/warehouse.py", line 112, in query
    return self._cursor.fetchall(timeout=self.timeout)
TimeoutError: no answer from the warehouse within 30s`}
	rateLimited = trouble{fleet.SeverityError, "The model's API answered 429 Too Many Requests (request %d)", ""}
	testsFail   = trouble{fleet.SeverityError, "Tests still fail after the fix for pull request %d", `--- FAIL: TestInvoiceRounding (0.02s)
    invoice_test.go:57: total is 10.01, want 10.00`}
	slowReply = trouble{fleet.SeverityWarning, "Ticket %d has waited for over an hour", ""}
)

var cast = []part{
	{
		name: "nightly-export", about: "Copies the day's orders to the warehouse.", team: "data", model: "sample-small", enforced: true,
		every: 5 * time.Hour, tools: data, outcome: "Exported every table", trouble: timedOut,
		since: 26 * time.Minute, latest: func(s *stage) {
			s.say(fleet.Running, "Exporting orders")
			s.call(fleet.ToolCall{Name: "warehouse__query", Input: new("select * from orders"), Status: fleet.CallTimeout}, 30*time.Second)
			s.fail(timedOut, false)
		},
	},
	{
		name: "dependency-bot", about: "Updates libraries and opens pull requests.", team: "platform", model: "sample-small", enforced: true,
		repository: "sample/storefront",
		every:      4 * time.Hour, tools: coding, outcome: "Opened a pull request", trouble: testsFail,
		since: 4 * time.Minute, latest: func(s *stage) {
			s.report(fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Message: "Upgrading the date library", Enforced: true, ExpectSeconds: new(12 * 3600)})
			for range 6 {
				s.call(fleet.ToolCall{Name: "Bash", Input: new("npm install"), Output: new("ERESOLVE unable to resolve dependency tree"), Status: fleet.CallError}, 11*time.Second)
			}
		},
	},
	{
		name: "market-watch", about: "Reads the news and writes a briefing.", team: "research", model: "sample-local", owner: bob,
		every: 3 * time.Hour, tools: research, outcome: "Wrote the briefing", trouble: rateLimited,
		since: 52 * time.Minute, latest: func(s *stage) { s.say(fleet.Running, "Reading source 14 of 40") },
	},
	{
		name: "checkout-service", about: "A coding session in the checkout repository.", team: "payments", model: "sample-large", enforced: true,
		owner: ada, repository: "sample/checkout",
		every: 2 * time.Hour, tools: coding, outcome: "Session ended", trouble: testsFail,
		since: 3 * time.Minute, latest: func(s *stage) {
			s.report(fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Message: "Adding a currency column to invoices", Enforced: true, Interactive: new(true)})
			s.call(fleet.ToolCall{Name: "Edit", Input: new("migrations/0042_currency.sql")}, 200*time.Millisecond)
			s.call(fleet.ToolCall{Name: "Bash", Input: new("go test ./billing")}, 19*time.Second)
		},
		doing: "Checking invoice %d for its currency",
		asks: &ask.Request{
			Kind: ask.KindCall, Text: "Call run_migration on postgres?", Subject: "postgres__run_migration", Scope: "sample",
			Payload: []byte(`{"database":"production","sql":"ALTER TABLE invoices ADD COLUMN currency text NOT NULL DEFAULT 'EUR'"}`),
		},
	},
	{
		name: "code-reviewer", about: "Reviews each pull request.", team: "platform", model: "sample-large", enforced: true,
		owner: bob, repository: "sample/storefront",
		every: 80 * time.Minute, tools: coding, outcome: "Left a review", trouble: rateLimited,
		since: 90 * time.Second, latest: review, doing: "Reading file %d of pull request 1287",
	},
	{
		name: "support-triage", about: "Sorts new tickets and drafts replies.", team: "support", model: "sample-small",
		every: time.Hour, tools: tickets, outcome: "The queue is empty", trouble: rateLimited,
		since: 50 * time.Second, latest: func(s *stage) {
			s.say(fleet.Starting, "Starting")
			s.fail(slowReply, false)
			s.wait(10 * time.Second)
			s.say(fleet.Running, "Drafting replies: 7 of 12 tickets done")
		},
		doing: "Drafting a reply to ticket %d",
	},
	{
		name: "docs-writer", about: "Keeps the manual in step with the code.", team: "platform", model: "sample-large",
		owner: ada, repository: "sample/manual",
		every: 6 * time.Hour, tools: coding, outcome: "Updated two pages", trouble: rateLimited,
		since: 2 * time.Minute, latest: func(s *stage) { s.say(fleet.Running, "Rewriting the page on refunds") },
		doing: "Rewriting paragraph %d of the page on refunds",
		asks: &ask.Request{
			Kind: ask.KindQuestion, Text: "The code allows refunds for 30 days, and the manual says 14. Which is right?",
			Choices: []string{"30 days", "14 days"}, FreeText: true,
		},
	},
	{
		name: "release-notes", about: "Drafts notes from merged pull requests.", team: "platform", model: "sample-small",
		since: 3 * time.Hour, latest: func(s *stage) {
			s.say(fleet.Starting, "Reading 31 pull requests")
			s.wait(95 * time.Second)
			s.say(fleet.Completed, "Drafted the notes for version 4.2")
		},
	},
}

// partOf returns the part of the agent with a name, which is zero if it is not in the cast.
func partOf(agent string) part {
	for _, p := range cast {
		if prefix+p.name == agent {
			return p
		}
	}
	return part{}
}

// review is a run whose tool calls nest, for the waterfall.
func review(s *stage) {
	s.say(fleet.Starting, "Reviewing pull request 1287")
	s.call(fleet.ToolCall{Name: "github__get_pull_request", Input: new("1287")}, 1800*time.Millisecond)
	s.parent(fleet.ToolCall{Name: "Task", Input: new("Check the change to rounding"), SpanID: "rounding"}, func(task string) {
		s.call(fleet.ToolCall{Name: "Grep", Input: new("RoundHalfEven"), ParentSpanID: task}, 2*time.Second)
		s.call(fleet.ToolCall{Name: "Read", Input: new("src/billing/invoice.go"), ParentSpanID: task}, 900*time.Millisecond)
		s.parent(fleet.ToolCall{Name: "Task", Input: new("Run the tests"), SpanID: "tests", ParentSpanID: task}, func(tests string) {
			s.call(fleet.ToolCall{Name: "Bash", Input: new("go test ./billing"), Output: new(testsFail.stack), Status: fleet.CallError, ParentSpanID: tests}, 14*time.Second)
			s.call(fleet.ToolCall{Name: "Bash", Input: new("go test ./orders"), Output: new("ok"), ParentSpanID: tests}, 9*time.Second)
		})
	})
	s.call(fleet.ToolCall{Name: "github__add_comment", Input: new("Totals are rounded twice")}, 3*time.Second)
	s.say(fleet.Running, "Writing up 3 findings on pull request 1287")
}
