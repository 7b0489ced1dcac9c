package fleetpages

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/web/frame"
)

// returnTo names the page that a control is on. The zero value is the page of
// the run that it names, else of the agent.
type returnTo string

const (
	fromAgent     returnTo = "agent"
	fromOverview  returnTo = "overview"
	fromAttention returnTo = "attention"
	fromMine      returnTo = "mine"
)

// back leads to the page that the form was on.
func back(r *frame.Request, notice string) frame.Redirect {
	to := runURL(r.PathValue("id"), r.FormValue("run_id"))
	switch returnTo(r.FormValue("from")) {
	case fromAgent:
		to = agentURL(r.PathValue("id"))
	case fromOverview:
		to = "/"
	case fromAttention:
		to = "/?health=" + attentionFilter
	case fromMine:
		to = "/?owner=" + mineFilter
	}
	return frame.Redirect{To: to, Notice: notice}
}

// agentOrRun is the page that shows why a control was refused.
func (p pages) agentOrRun(r *frame.Request) (frame.Page, error) {
	if r.FormValue("run_id") != "" {
		return p.run(r)
	}
	return p.agent(r)
}

func (p pages) dismiss(r *frame.Request) (frame.Reply, error) {
	return back(r, "Dismissed."), p.fleet.Dismiss(r.Context(), r.Principal, r.PathValue("id"), r.FormValue("run_id"))
}

func (p pages) stop(r *frame.Request) (frame.Reply, error) {
	stop := fleet.Stop{AgentID: r.PathValue("id"), RunID: r.FormValue("run_id"), Reason: r.Field("reason")}
	_, err := p.fleet.RequestStop(r.Context(), r.Principal, stop)
	return back(r, ""), err
}

func (p pages) cancelStop(r *frame.Request) (frame.Reply, error) {
	_, err := p.fleet.CancelStop(r.Context(), r.Principal, r.PathValue("id"), r.FormValue("run_id"))
	return back(r, "Stop cancelled."), err
}

func (p pages) setStatus(r *frame.Request) (frame.Reply, error) {
	_, err := p.fleet.SetStatus(r.Context(), r.Principal, fleet.Report{
		Target: fleet.Target{AgentID: r.PathValue("id"), RunID: r.FormValue("run_id")},
		State:  fleet.State(r.Field("state")), Message: r.Field("message"),
	})
	return back(r, "Status set."), err
}

func (p pages) sendMessage(r *frame.Request) (frame.Reply, error) {
	text := strings.ReplaceAll(r.Field("text"), "\r\n", "\n") // as a browser sends a line's end
	_, err := p.fleet.SendMessage(r.Context(), r.Principal, fleet.Message{AgentID: r.PathValue("id"), RunID: r.FormValue("run_id"), Text: text})
	return back(r, "Message sent."), err
}

func (p pages) expect(r *frame.Request) (frame.Reply, error) {
	within, withinErr := parseSeconds("expect_within_seconds", r.Field("expect_within_seconds"))
	grace, graceErr := parseSeconds("grace_seconds", r.Field("grace_seconds"))
	if err := fault.First(withinErr, graceErr); err != nil {
		return nil, err
	}
	_, err := p.fleet.Expect(r.Context(), r.Principal, r.PathValue("id"), fleet.Expectation{
		ExpectSeconds: &within, Cron: new(r.Field("schedule")), Timezone: new(r.Field("timezone")), GraceSeconds: &grace,
	})
	return back(r, "Deadline and schedule saved."), err
}

func (p pages) deleteAgent(r *frame.Request) (frame.Reply, error) {
	agent, err := p.fleet.DeleteAgent(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/", Notice: "“" + agent.Name + "” and its history are deleted."}, err
}

// durationPattern matches one amount and unit, as in "1h 30 minutes".
const durationPattern = `(\d{1,9}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)`

var durationUnits = []struct {
	name byte
	size time.Duration
}{{'d', 24 * time.Hour}, {'h', time.Hour}, {'m', time.Minute}, {'s', time.Second}}

// parseSeconds reads a duration as a person types it. Empty text is zero.
// A bare number is refused, since it could mean seconds or minutes.
func parseSeconds(field, typed string) (int, error) {
	pattern := regexp.MustCompile(durationPattern)
	seconds := 0.0
	rest := pattern.ReplaceAllStringFunc(strings.ToLower(typed), func(part string) string {
		match := pattern.FindStringSubmatch(part)
		amount, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		for _, unit := range durationUnits {
			if unit.name == match[2][0] {
				seconds += amount * unit.size.Seconds()
			}
		}
		return ""
	})
	switch {
	case strings.TrimSpace(rest) != "":
		return 0, fault.Invalid(field, "“%s” is not a duration. Give a number and a unit, such as 90s, 15m, 2h or 1d.", text.Chars(typed, 40))
	case typed != "" && (seconds < 1 || seconds > fleet.MaxExpectSeconds):
		return 0, fault.Invalid(field, "The duration must be from 1s to %s.", formatSeconds(fleet.MaxExpectSeconds))
	}
	return int(math.Round(seconds)), nil
}

// formatSeconds writes what parseSeconds reads, without rounding.
func formatSeconds(seconds int) string {
	var parts []string
	rest := time.Duration(seconds) * time.Second
	for _, unit := range durationUnits {
		if rest >= unit.size {
			parts = append(parts, strconv.Itoa(int(rest/unit.size))+string(unit.name))
		}
		rest %= unit.size
	}
	return strings.Join(parts, " ")
}
