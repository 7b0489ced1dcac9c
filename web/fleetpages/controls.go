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

// change applies a control to the agent in the address, and
// leads back to the page that the form was on.
func (p pages) change(r *frame.Request, notice string, apply func(fleet.Target) error) (frame.Reply, error) {
	agent, err := p.fleet.Profile(r.Context(), r.Workspace, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	target := fleet.Target{AgentID: agent.ID, RunID: r.FormValue("run_id")}
	if err := apply(target); err != nil {
		return nil, err
	}
	return frame.Redirect{To: runURL(agent.ID, target.RunID), Notice: notice}, nil
}

func (p pages) stop(r *frame.Request) (frame.Reply, error) {
	return p.change(r, "", func(t fleet.Target) error {
		_, err := p.fleet.RequestStop(r.Context(), r.Principal, fleet.Stop{AgentID: t.AgentID, RunID: t.RunID, Reason: r.Field("reason")})
		return err
	})
}

func (p pages) cancelStop(r *frame.Request) (frame.Reply, error) {
	return p.change(r, "The stop is cancelled.", func(t fleet.Target) error {
		_, err := p.fleet.CancelStop(r.Context(), r.Principal, t.AgentID, t.RunID)
		return err
	})
}

func (p pages) setStatus(r *frame.Request) (frame.Reply, error) {
	return p.change(r, "The status is set.", func(t fleet.Target) error {
		_, err := p.fleet.SetStatus(r.Context(), r.Principal, fleet.Report{Target: t, State: fleet.State(r.Field("state")), Message: r.Field("message")})
		return err
	})
}

func (p pages) expect(r *frame.Request) (frame.Reply, error) {
	return p.change(r, "The deadline and schedule are saved.", func(t fleet.Target) error {
		within, withinErr := parseSeconds("expect_within_seconds", r.Field("expect_within_seconds"))
		grace, graceErr := parseSeconds("grace_seconds", r.Field("grace_seconds"))
		if err := fault.First(withinErr, graceErr); err != nil {
			return err
		}
		_, err := p.fleet.Expect(r.Context(), r.Principal, t.AgentID, fleet.Expectation{
			ExpectSeconds: &within, Cron: new(r.Field("schedule")), Timezone: new(r.Field("timezone")), GraceSeconds: &grace,
		})
		return err
	})
}

func (p pages) deleteAgent(r *frame.Request) (frame.Reply, error) {
	agent, err := p.fleet.DeleteAgent(r.Context(), r.Principal, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return frame.Redirect{To: "/", Notice: "“" + agent.Name + "” and its history are deleted."}, nil
}

// spanPart is one amount and unit of a length of time, as in "1h 30 minutes".
var spanPart = regexp.MustCompile(`(\d{1,9}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)`)

var spanUnits = []struct {
	name byte
	size time.Duration
}{{'d', 24 * time.Hour}, {'h', time.Hour}, {'m', time.Minute}, {'s', time.Second}}

// parseSeconds reads a length of time as a person types it. Empty text is zero.
// A bare number is refused, since it could mean seconds or minutes.
func parseSeconds(field, typed string) (int, error) {
	seconds := 0.0
	rest := spanPart.ReplaceAllStringFunc(strings.ToLower(typed), func(part string) string {
		match := spanPart.FindStringSubmatch(part)
		amount, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		for _, unit := range spanUnits {
			if unit.name == match[2][0] {
				seconds += amount * unit.size.Seconds()
			}
		}
		return ""
	})
	switch {
	case strings.TrimSpace(rest) != "":
		return 0, fault.Invalid(field, "“%s” is not a length of time. Give a number and a unit, such as 90s, 15m, 2h or 1d.", text.Chars(typed, 40))
	case typed != "" && (seconds < 1 || seconds > fleet.MaxExpectSeconds):
		return 0, fault.Invalid(field, "The time must be from 1s to %s.", formatSeconds(fleet.MaxExpectSeconds))
	}
	return int(math.Round(seconds)), nil
}

// formatSeconds writes what parseSeconds reads, without rounding.
func formatSeconds(seconds int) string {
	var parts []string
	rest := time.Duration(seconds) * time.Second
	for _, unit := range spanUnits {
		if rest >= unit.size {
			parts = append(parts, strconv.Itoa(int(rest/unit.size))+string(unit.name))
		}
		rest %= unit.size
	}
	return strings.Join(parts, " ")
}
