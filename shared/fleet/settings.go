package fleet

import (
	"time"

	"perch/shared/access"
)

// Settings is what an Expectation can change.
func (a Agent) Settings() access.Settings {
	return access.Settings{
		{Name: "expect_within_seconds", Label: "Silent after", Value: time.Duration(a.ExpectSeconds) * time.Second},
		{Name: "schedule", Label: "Schedule", Value: a.Schedule.Cron},
		{Name: "timezone", Label: "Time zone", Value: a.Schedule.Timezone},
		{Name: "grace_seconds", Label: "Grace period", Value: time.Duration(a.Schedule.GraceSeconds) * time.Second},
	}
}
