package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
)

// Expectation says when to expect an agent's reports. A nil field is left as
// it is; a zero or empty one is cleared.
type Expectation struct {
	ExpectSeconds *int
	Cron          *string
	Timezone      *string
	GraceSeconds  *int
}

// Setter is who set an agent's deadline or its schedule. What an admin has set,
// the agent cannot change until an admin clears it.
type Setter string

// The setters.
const (
	SetByAgent Setter = "agent"
	SetByAdmin Setter = "admin"
)

// changedExpectation is the action of the audit entry.
const changedExpectation = "changed the deadline or schedule of agent"

// format1AdminActions are what format 1 audited when an admin set these, by REST and on the dashboard.
var format1AdminActions = []string{changedExpectation, "set the deadline and schedule of"}

func setterOf(by access.Principal) Setter {
	if by.Can(access.Manage) {
		return SetByAdmin
	}
	return SetByAgent
}

func (s Setter) mayReplace(other Setter) bool { return s == SetByAdmin || other != SetByAdmin }

func (x Expectation) applyTo(a *Agent, by Setter) {
	if x.ExpectSeconds != nil && by.mayReplace(a.DeadlineBy) {
		a.ExpectSeconds, a.DeadlineBy = *x.ExpectSeconds, by
	}
	// A schedule's zone and grace period are part of it.
	if (x.Cron != nil || x.Timezone != nil || x.GraceSeconds != nil) && by.mayReplace(a.ScheduleBy) {
		a.Schedule, a.ScheduleBy = x.scheduleOver(a.Schedule), by
	}
	if a.ExpectSeconds == 0 {
		a.DeadlineBy = ""
	}
	if a.Schedule.Cron == "" {
		a.ScheduleBy = ""
	}
}

func (x Expectation) scheduleOver(was Schedule) Schedule {
	return Schedule{
		Cron:         strings.TrimSpace(*cmp.Or(x.Cron, &was.Cron)),
		Timezone:     strings.TrimSpace(*cmp.Or(x.Timezone, &was.Timezone)),
		GraceSeconds: *cmp.Or(x.GraceSeconds, &was.GraceSeconds),
	}
}

// Notice tells whoever registered an agent which of their settings an admin's outranked. It is usually "".
func (x Expectation) Notice(registered Agent) string {
	var kept []string
	if x.ExpectSeconds != nil && *x.ExpectSeconds != registered.ExpectSeconds {
		kept = append(kept, "deadline")
	}
	if x.scheduleOver(registered.Schedule) != registered.Schedule {
		kept = append(kept, "schedule")
	}
	if len(kept) == 0 {
		return ""
	}
	return "An admin has set this agent's " + strings.Join(kept, " and ") + ", which only an admin can change"
}

// outranks reports whether an admin's deadline holds over a run's own, as it does over a longer one.
func (a Agent) outranks(expectSeconds int) bool {
	return a.DeadlineBy == SetByAdmin && expectSeconds > a.ExpectSeconds
}

// mayOutrank reports whether it must first be learnt who set a deadline of format 1.
func (a Agent) mayOutrank(reports []pending) bool {
	longer := func(p pending) bool { return valueOf(p.ExpectSeconds) > a.ExpectSeconds }
	return a.ExpectSeconds != 0 && a.DeadlineBy == "" && slices.ContainsFunc(reports, longer)
}

// withSetters fills in who set what format 1 stored. That was an admin if the
// audit log says that one changed the agent's settings.
func (s *Service) withSetters(ctx context.Context, a Agent) (Agent, error) {
	deadline, schedule := a.ExpectSeconds != 0 && a.DeadlineBy == "", a.Schedule.Cron != "" && a.ScheduleBy == ""
	if !deadline && !schedule {
		return a, nil
	}
	setter := SetByAgent
	for entry, err := range access.Format1Audit(ctx, s.table, a.Workspace) {
		if err != nil {
			return Agent{}, err
		}
		if slices.Contains(format1AdminActions, entry.Action) && entry.Subject == a.Name && !entry.At.Before(a.RegisteredAt) {
			setter = SetByAdmin
			break
		}
	}
	if deadline {
		a.DeadlineBy = setter
	}
	if schedule {
		a.ScheduleBy = setter
	}
	return a, nil
}

// Settings is what an Expectation can change.
func (a Agent) Settings() access.Settings {
	return access.Settings{
		{Name: "expect_within_seconds", Label: "Silent after", Value: time.Duration(a.ExpectSeconds) * time.Second},
		{Name: "schedule", Label: "Schedule", Value: a.Schedule.Cron},
		{Name: "timezone", Label: "Time zone", Value: a.Schedule.Timezone},
		{Name: "grace_seconds", Label: "Grace period", Value: time.Duration(a.Schedule.GraceSeconds) * time.Second},
	}
}
