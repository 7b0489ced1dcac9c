// Package inboxpages is the dashboard's section for what agents ask people: the
// inbox, and the page of one question, to which alerts link. It is laid out for a phone first.
package inboxpages

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"strings"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/web/frame"
)

// cardsPerPage is small, as each card reads its run's last steps and its payload.
const cardsPerPage = 20

// The lists of the inbox.
const (
	listMine   = "mine"
	listAll    = "all"
	listClosed = "closed"
)

type pages struct {
	ask   *ask.Service
	fleet *fleet.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(questions *ask.Service, agents *fleet.Service) frame.Section {
	p := pages{ask: questions, fleet: agents}
	question := frame.Live(p.questionVersion, p.question)
	return frame.Section{
		Templates: templates,
		Funcs:     template.FuncMap{"visible": visible, "runLabel": fleet.RunLabel, "questionURL": ask.Path},
		Nav:       []frame.NavLink{{Label: "Inbox", Path: ask.InboxPath, Icon: "inbox", Order: 15, Counted: true}},
		ToAnswer:  p.toAnswer,
		Routes: []frame.Route{
			{Pattern: "GET /inbox", Need: access.View, Handle: frame.Live(p.inboxVersion, p.inbox)},
			{Pattern: "GET /inbox/{id}", Need: access.View, Handle: question},
			{Pattern: "POST /inbox/{id}/answer", Need: access.Act, Handle: p.answer, Back: question},
			{Pattern: "POST /inbox/{id}/withdraw", Need: access.Act, Handle: p.withdraw, Back: question},
		},
	}
}

// visible escapes an agent's text, and marks the characters in it that a reader would not see.
func visible(s string) template.HTML {
	var out strings.Builder
	for part, hidden := range text.VisibleParts(s) {
		if hidden {
			out.WriteString("<mark>" + part + "</mark>")
		} else {
			out.WriteString(template.HTMLEscapeString(part))
		}
	}
	return template.HTML(out.String())
}

func (p pages) toAnswer(r *frame.Request) (int, error) {
	backlog, err := p.ask.BacklogOf(r.Context(), r.Principal)
	return backlog.Count, err
}

func (p pages) inboxVersion(r *frame.Request) (string, error) {
	backlog, err := p.ask.Backlog(r.Context(), r.Workspace)
	return fmt.Sprint(backlog.Count, backlog.Oldest, backlog.Newest), err
}

type inboxView struct {
	List  string
	Cards []card
	Next  string
}

func (p pages) inbox(r *frame.Request) (frame.Page, error) {
	view := inboxView{List: cmp.Or(r.Field("list"), listMine)}
	if view.List == listMine && !r.Can(access.Act) {
		view.List = listAll
	}
	if err := fault.OneOf("list", view.List, []string{listMine, listAll, listClosed}); err != nil {
		return frame.Page{}, err
	}
	// With the oldest first, a new card does not move the button that a finger is about to press.
	filter := ask.Filter{Status: ask.Pending, Addressed: view.List == listMine, OldestFirst: true}
	if view.List == listClosed {
		filter = ask.Filter{Closed: true}
	}
	filter.AgentID, filter.RunID = r.Field("agent_id"), r.Field("run_id")
	paging := r.Paging()
	paging.Limit = cardsPerPage
	questions, err := p.ask.List(r.Context(), r.Principal, filter, paging)
	if err != nil {
		return frame.Page{}, err
	}
	view.Next = questions.Next
	steps := stepsByRun{}
	for _, q := range questions.Rows {
		c, err := p.card(r, q, false, steps)
		if err != nil {
			return frame.Page{}, err
		}
		view.Cards = append(view.Cards, c)
	}
	return frame.Page{Template: "inbox", Title: "Inbox", Data: view}, nil
}

func (p pages) questionVersion(r *frame.Request) (string, error) {
	q, err := p.ask.Get(r.Context(), r.Principal, r.PathValue("id"))
	return fmt.Sprint(q.Status, q.Spendable()), err
}

func (p pages) question(r *frame.Request) (frame.Page, error) {
	q, err := p.ask.Get(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return frame.Page{}, err
	}
	c, err := p.card(r, q, true, stepsByRun{})
	return frame.Page{Template: "question", Title: c.Look.Word + ": " + text.Visible(q.AgentName), Data: c}, err
}

func (p pages) answer(r *frame.Request) (frame.Reply, error) {
	reply, err := p.replyOf(r)
	if err != nil {
		return nil, err
	}
	q, err := p.ask.Answer(r.Context(), r.Principal, r.PathValue("id"), reply)
	notice := "Answered."
	switch {
	case q.ForRun:
		notice = "Approved for the rest of the run."
	case q.Approved:
		notice = "Approved."
	case q.Kind.IsApproval():
		notice = "Denied."
	}
	return frame.Redirect{To: ask.InboxPath, Notice: notice}, err
}

// replyOf reads the form. A choice comes as its number, since a browser changes the line breaks of a value.
func (p pages) replyOf(r *frame.Request) (ask.Reply, error) {
	typed := func(name string) string { return strings.ReplaceAll(r.Field(name), "\r\n", "\n") }
	reply := ask.Reply{Answer: typed("answer"), Note: typed("note")}
	switch r.Field("decision") {
	case "approve":
		reply.Approve = new(true)
	case "approve_for_run":
		reply.Approve, reply.ForRun = new(true), true
	case "deny":
		reply.Approve = new(false)
	}
	if r.Field("choice") == "" {
		return reply, nil
	}
	q, err := p.ask.Get(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return ask.Reply{}, err
	}
	number, err := r.Int("choice", 0)
	if err != nil || number < 0 || number >= len(q.Choices) {
		return ask.Reply{}, fault.Invalid("", "This question has no such choice")
	}
	// What was typed beside a choice is not lost.
	return ask.Reply{Answer: q.Choices[number], Note: reply.Answer}, nil
}

func (p pages) withdraw(r *frame.Request) (frame.Reply, error) {
	_, err := p.ask.Withdraw(r.Context(), r.Principal, r.PathValue("id"), "")
	return frame.Redirect{To: ask.InboxPath, Notice: "Dismissed. The agent is told that there will be no answer."}, err
}
