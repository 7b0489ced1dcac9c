package alert_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
)

// overtakenTable holds up one write while something else happens.
type overtakenTable struct {
	table.Table
	// countdown reaches zero at that write.
	countdown atomic.Int32
	meanwhile func()
}

func (o *overtakenTable) Write(ctx context.Context, ops ...table.Op) error {
	if o.countdown.Add(-1) == 0 {
		o.meanwhile()
	}
	return o.Table.Write(ctx, ops...)
}

func TestAWorkerThatIsOvertakenBeforeAnyOfItsWritesSendsNoSecondAlert(t *testing.T) {
	for _, kind := range []string{"generic", "slack"} {
		fast := apptest.Start(t)
		held := &overtakenTable{Table: fast.Options.Table, meanwhile: func() { fast.RunJobs("alerts") }}
		slow := apptest.Start(t, fast.Beside, func(o *app.Options) { o.Table = held })
		_, receiver := alertRuleTo(fast, kind, "agent_error", "")
		for write := 1; write == 1 || held.countdown.Load() <= 0; write++ {
			fast.Do(fast.Agent, "POST /errors", fmt.Sprintf(`{"agent":"etl-%d","message":"no rows"}`, write)).Expect(http.StatusOK)
			held.countdown.Store(int32(write))
			slow.RunJobs("alerts")
			if fast.Advance(time.Minute); receiver.Requests() != write {
				t.Fatalf("%s, overtaken before write %d: %d requests for %d errors", kind, write, receiver.Requests(), write)
			}
		}
	}
}
