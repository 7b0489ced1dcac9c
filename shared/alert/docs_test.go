package alert_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// workedTimes returns the rows, by column name, of the table of clock times in a section of a page.
func workedTimes(t *testing.T, page, heading string) (rows []map[string]string) {
	_, section, _ := strings.Cut(string(apptest.Must(os.ReadFile("../../docs/"+page))), "\n## "+heading+"\n")
	lines := strings.Split(regexp.MustCompile(`\| Time .*(\n\|.*)+`).FindString(section), "\n")
	if len(lines) < 3 {
		t.Fatalf("%s has no times under %s", page, heading)
	}
	for _, line := range lines[2:] {
		row, cells := map[string]string{}, strings.Split(strings.ReplaceAll(line, "`", ""), "|")
		for i, column := range strings.Split(lines[0], "|") {
			row[strings.TrimSpace(column)] = strings.TrimSpace(cells[i])
		}
		rows = append(rows, row)
	}
	return rows
}

func TestTheDocsWorkedClockTimesAreWhatHappens(t *testing.T) {
	for _, c := range []struct{ page, heading, kind, condition, options string }{
		{"concepts.md", "State and health", "generic", "stop_ignored", ""},
		{"alerts.md", "Silence", "generic", "agent_silent", ""},
		{"alerts.md", "Repeated errors", "generic", "agent_error", ""},
		{"alerts.md", "Waiting", "slack", "agent_waiting", `,"after_seconds":120`},
	} {
		p := apptest.Start(t)
		_, receiver := alertRuleTo(p, c.kind, c.condition, c.options)
		id, sent := p.Register("etl"), 0
		for _, row := range workedTimes(t, c.page, c.heading) {
			// Nothing is sent even a second early.
			if pause := apptest.Must(time.Parse(time.DateTime, p.Now().Format(time.DateOnly)+" "+row["Time"]+":00")).Sub(p.Now()); pause > 0 {
				if p.Advance(pause - time.Second); receiver.Requests() != sent {
					t.Errorf("%s: an alert came before %s", c.heading, row["Time"])
				}
				p.Clock.Add(time.Second)
			}
			switch report := row["Report"]; {
			case strings.Contains(report, "error"):
				p.Do(p.Agent, "POST /errors", `{"agent":"etl","message":"`+report+`"}`).Expect(http.StatusOK)
			case report == "a tool call":
				p.Do(p.Agent, "POST /tool-calls", `{"agent":"etl","tool_name":"query"}`).Expect(http.StatusOK)
			case report != "":
				p.Status(id, "", fleet.State(report), "")
			}
			p.RunJobs()
			condition, _, _ := strings.Cut(row["Sent"], ",")
			if condition != "" {
				sent++
				p.Do(p.Admin, "GET /alerts/history?limit=1", nil).Expect(http.StatusOK, `"condition":"`+condition+`"`)
			}
			health := apptest.Get[v1.Agent](p, "/agents/"+id).Health
			if want, shown := row["Health"]; len(receiver.Accepted()) != sent || (shown && want != string(health)) {
				t.Errorf("%s: %v, but the agent is %s after %d alerts", c.heading, row, health, len(receiver.Accepted()))
			}
		}
	}
}
