package inboxpages

import (
	"net/url"
	"slices"

	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const (
	// listedPayloadBytes is the largest payload that the inbox shows. A larger one is read, and approved, on its own page.
	listedPayloadBytes = 4 << 10
	stepsShown         = 3
	eventsRead         = 12
)

// look is how a kind of question is drawn.
type look struct {
	Word, Tone, Icon string
	// Payload heads the details.
	Payload string
}

func lookOf(kind ask.Kind) look {
	switch kind {
	case ask.KindCall:
		return look{Word: "Held call", Tone: "warn", Icon: "server", Payload: "Arguments"}
	case ask.KindPermission:
		return look{Word: "Permission", Tone: "warn", Icon: "terminal", Payload: "What it would run"}
	case ask.KindServer:
		return look{Word: "Server request", Tone: "odd", Icon: "compass", Payload: "The server"}
	}
	return look{Word: "Question", Tone: "info", Icon: "message", Payload: "Details"}
}

// card is a question as a page shows it.
type card struct {
	ask.Question
	Look look
	// Alone is set on the question's own page.
	Alone bool
	// Refusal says why the reader cannot answer a pending question, if they cannot.
	Refusal string
	// TooLong is set if the payload is left for the question's own page.
	TooLong bool
	Details ask.Details
	// Revealed is set if Details has its secrets.
	Revealed bool
	// Steps are the run's last, oldest first.
	Steps []fleet.Event
}

// Pending reports whether the question can still be answered.
func (c card) Pending() bool { return c.Status == ask.Pending }

// RunURL is the page of the question's run.
func (c card) RunURL() string {
	return "/agents/" + c.AgentID + "/run?run_id=" + url.QueryEscape(c.RunID)
}

// HasHidden reports whether anything that is to be decided on has characters that a reader would not see.
func (c card) HasHidden() bool {
	shown := append([]string{c.Text, c.Details.Text}, c.Choices...)
	return slices.ContainsFunc(shown, func(s string) bool { return text.Visible(s) != s })
}

// PageAfter is the number of the next page of the details, or zero.
func (c card) PageAfter() int {
	if c.Details.Page < c.Details.Pages {
		return c.Details.Page + 1
	}
	return 0
}

// PageBefore is the number of the previous page of the details, or zero.
func (c card) PageBefore() int { return max(c.Details.Page-1, 0) }

// stepsByRun has the last steps of the runs that a page has read so far.
type stepsByRun map[fleet.RunRef][]fleet.Event

func (p pages) card(r *frame.Request, q ask.Question, alone bool, steps stepsByRun) (c card, err error) {
	c = card{Question: q, Look: lookOf(q.Kind), Alone: alone}
	if !c.Pending() {
		return c, nil
	}
	if _, read := steps[q.Run()]; !read {
		steps[q.Run()], err = p.lastSteps(r, q)
		if err != nil {
			return card{}, err
		}
	}
	c.Steps = steps[q.Run()]
	err = p.ask.MayAnswer(r.Context(), r.Principal, q)
	if err == nil {
		err = p.addDetails(r, &c)
	}
	if refusal, ok := fault.As(err); ok && refusal.Kind != fault.KindInvalid {
		c.Refusal, err = refusal.Message, nil
	}
	return c, err
}

func (p pages) addDetails(r *frame.Request, c *card) (err error) {
	c.TooLong = !c.Alone && c.PayloadBytes > listedPayloadBytes
	if !c.HasPayload() || c.TooLong {
		return nil
	}
	page := 1
	if c.Alone {
		c.Revealed = r.Field("reveal") != ""
		page, err = r.Int("page", 1)
		if err != nil {
			return err
		}
	}
	c.Details, err = p.ask.Details(r.Context(), r.Principal, c.Question, page, c.Revealed)
	if c.Details.Pages == 1 {
		c.Details.Text = frame.IndentJSON([]byte(c.Details.Text))
	}
	return err
}

// lastSteps reads a short page of the timeline, and a long one only if the run's questions fill that.
func (p pages) lastSteps(r *frame.Request, q ask.Question) (steps []fleet.Event, err error) {
	for _, limit := range []int{eventsRead, paging.MaxLimit} {
		events, err := p.fleet.Timeline(r.Context(), r.Principal, q.AgentID, q.RunID, paging.Request{Limit: limit})
		if fault.Is(err, fault.KindNotFound) { // a request to the admins can outlive its run
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		steps = slices.DeleteFunc(events.Rows, func(e fleet.Event) bool {
			return e.QuestionID != "" || (e.Message == "" && e.Call.Name == "")
		})
		if len(steps) >= stepsShown || events.Next == "" {
			break
		}
	}
	steps = steps[:min(len(steps), stepsShown)]
	slices.Reverse(steps)
	return steps, nil
}
