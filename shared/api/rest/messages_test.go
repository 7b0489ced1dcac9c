package rest_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

// messaging has the live run "r" of the agent "etl", which belongs to ana.
type messaging struct {
	*apptest.Perch
	ana   apptest.Person
	agent string
}

func newMessaging(t *testing.T, adjust ...func(*app.Options)) messaging {
	p := apptest.Start(t, adjust...)
	m := messaging{Perch: p, ana: p.Person(access.DefaultWorkspace, "ana@example.com", access.Member), agent: p.Register("etl")}
	m.report("running")
	return m
}

func (m messaging) report(state string, headers ...string) v1.Receipt {
	m.T.Helper()
	body := fmt.Sprintf(`{"agent": "etl", "run_id": "r", "state": %q}`, state)
	return apptest.Decode[v1.Receipt](m.Do(m.ana.Key, "POST /status", body, headers...).Expect(200))
}

func (m messaging) post(key, runID, text string) apptest.Reply {
	m.T.Helper()
	return m.Do(key, "POST /agents/"+m.agent+"/messages", rest.NewMessage{RunID: runID, Text: text})
}

func (m messaging) send(text string) rest.SentMessage {
	m.T.Helper()
	return apptest.Decode[rest.SentMessage](m.post(m.Admin, "r", text).Expect(201))
}

// history lists the run's messages as a key sees them, oldest first.
func (m messaging) history(key string) (lines []string) {
	m.T.Helper()
	for _, e := range slices.Backward(apptest.Decode[[]v1.Activity](m.Do(key, "GET /agents/"+m.agent+"/activity?run_id=r", nil).Expect(200))) {
		if e.EventType == fleet.KindMessage {
			lines = append(lines, e.Severity+": "+e.Message)
		}
	}
	return lines
}

func expectLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func labelled(messages []v1.Message) (lines []string) {
	for _, message := range messages {
		lines = append(lines, message.From+": "+message.Text)
	}
	return lines
}

func TestAMessageReachesTheNextReportOnce(t *testing.T) {
	m := newMessaging(t)
	m.send("Use staging")
	apptest.Must(m.Fleet.SendMessage(t.Context(), m.ana.Principal, fleet.Message{AgentID: m.agent, Text: "Then stop"}))
	expectLines(t, m.history(m.Admin), "waiting: Use staging", "waiting: Then stop")

	m.Clock.Add(time.Minute)
	expectLines(t, labelled(m.report("running").Messages), "admin: Use staging", "ana@example.com: Then stop")
	expectLines(t, labelled(m.report("running").Messages))
	expectLines(t, m.history(m.Admin), "delivered: Use staging", "delivered: Then stop")
	m.Do(m.Admin, "GET /agents/"+m.agent+"/activity?run_id=r", nil).Expect(200, `"delivered_at":"2077-03-01T09:01:00Z"`)

	m.send("Over MCP")
	session := m.Connect(m.ana.Key, apptest.Connection{})
	args := map[string]string{"agent_id": m.agent, "run_id": "r", "state": "completed"}
	expectLines(t, labelled(apptest.Call[v1.Receipt](session, "post_status", args).Messages), "admin: Over MCP")
}

func TestRacingReportsShareNoMessage(t *testing.T) {
	m := newMessaging(t)
	other := m
	other.Perch = apptest.Start(t, m.Beside)
	m.send("Only once")
	receipts := make([]v1.Receipt, 8)
	var reports sync.WaitGroup
	for i := range receipts {
		reports.Go(func() { receipts[i] = []messaging{m, other}[i%2].report("running") })
	}
	reports.Wait()
	var all []v1.Message
	for _, receipt := range receipts {
		all = append(all, receipt.Messages...)
	}
	expectLines(t, labelled(all), "admin: Only once")
}

func TestARepeatedReportGetsTheMessagesOfItsLostReply(t *testing.T) {
	m := newMessaging(t)
	m.send("First")
	m.report("running", "Idempotency-Key", "k1")
	m.send("Second")
	expectLines(t, labelled(m.report("running", "Idempotency-Key", "k1").Messages), "admin: First")
	expectLines(t, labelled(m.report("running", "Idempotency-Key", "k2").Messages), "admin: Second")
}

func TestASenderThatNoModelReadsLeavesAMessageWaiting(t *testing.T) {
	m := newMessaging(t)
	m.send("For the model")
	for _, control := range []string{`"stop_enforced": true`, `"leave_messages": true`} {
		reply := m.Do(m.ana.Key, "POST /reports", `{"reports": [{"kind": "heartbeat", "agent": "etl", "run_id": "r", `+control+`}]}`)
		reply.Expect(200, `"messages_waiting":1`)
	}
	m.Do(m.ana.Key, "PUT /agents/"+m.agent+"/status", `{"run_id": "r", "state": "running"}`).Expect(200)
	m.Do(m.ana.Key, "GET "+v1.StopSignalPath("etl", "r"), nil).Expect(200, `"messages_waiting":1`)
	m.Do(m.ana.Key, "GET "+v1.PeekMessagesPath("etl", "r"), nil).Expect(200, "For the model")
	const export = `{"resourceLogs": [{"resource": {"attributes": [{"key": "perch.agent.name", "value": {"stringValue": "etl"}}]}, "scopeLogs": [{"logRecords": [{"attributes": [
		{"key": "event.name", "value": {"stringValue": "api_request"}}, {"key": "session.id", "value": {"stringValue": "r"}},
		{"key": "input_tokens", "value": {"intValue": 5}}]}]}]}]}`
	m.Do(m.ana.Key, "POST //v1/logs", export).Expect(200)
	m.Do(m.Admin, "GET /agents/"+m.agent+"/runs", nil).Expect(200, `"input_tokens":5`)
	expectLines(t, labelled(m.report("running").Messages), "admin: For the model")
}

func TestAMessageThatOutwaitsItsRunIsNeverDelivered(t *testing.T) {
	m := newMessaging(t)
	shown := m.send("Shown by a hook")
	m.send("Too late")
	m.Do(m.ana.Key, "POST /reports", `{"reports": [{"kind": "status", "state": "completed", "end": true, "agent": "etl", "run_id": "r"}]}`).Expect(200)
	m.post(m.Admin, "r", "Later still").Expect(409, "has ended")

	// The hook's word may arrive after the run's end.
	late := fmt.Sprintf(`{"reports": [{"kind": "heartbeat", "agent": "etl", "run_id": "r", "shown_messages": [%q, %[1]q, "unknown"]}]}`, shown.ID)
	m.Do(m.ana.Key, "POST /reports", late).Expect(200, `"status":"ok"`)
	expectLines(t, labelled(m.report("running").Messages))
	expectLines(t, m.history(m.Admin), "delivered: Shown by a hook", "undelivered: Too late")
}

func TestOnlyTheOwnersCredentialsGetAMessage(t *testing.T) {
	m := newMessaging(t)
	ben := m.Person(access.DefaultWorkspace, "ben@example.com", access.Member)
	m.send("Private")
	for _, key := range []string{ben.Key, m.Agent, m.Viewer, m.Admin} {
		if signal := apptest.Decode[v1.Signal](m.Do(key, "GET "+v1.PeekMessagesPath("etl", "r"), nil).Expect(200)); signal.Messages != nil {
			t.Errorf("another's key got %+v", signal)
		}
	}
	m.Do(ben.Key, "POST /status", `{"agent": "etl", "run_id": "r", "state": "running"}`).Expect(403)
	expectLines(t, m.history(ben.Key), "waiting: ")
	expectLines(t, m.history(m.ana.Key), "waiting: Private")

	m.post(m.ana.Key, "r", "From the agent itself").Expect(403)
	_, err := m.Fleet.SendMessage(t.Context(), ben.Principal, fleet.Message{AgentID: m.agent, RunID: "r", Text: "Not mine"})
	if refusal, ok := fault.As(err); !ok || !strings.Contains(refusal.Message, "belongs to ana@example.com") {
		t.Errorf("another member's message got %v", err)
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	m := newMessaging(t)
	m.post(m.Admin, "r", " \n").Expect(400, "text is required")
	m.post(m.Admin, "r", strings.Repeat("x", 8193)).Expect(413, "the limit is 8 KiB")
	m.post(m.Admin, "never", "Hello").Expect(404, "Run not found")
	m.Status(m.agent, "second", fleet.Running, "")
	m.post(m.Admin, "", "Hello").Expect(400, "2 live runs")
	for range 10 {
		m.send(strings.Repeat("x ", 4000))
	}
	m.post(m.Admin, "r", "One more").Expect(409, "10 messages waiting")

	// A full batch has room for them all.
	batch := v1.Reports{}
	for i := range v1.MaxReports {
		report := v1.Report{Kind: fleet.KindStatus, State: fleet.Running, Agent: "etl", RunID: "r", IdempotencyKey: fmt.Sprint(i), LeaveMessages: i < 40}
		batch.Reports = append(batch.Reports, report)
	}
	results := apptest.Decode[v1.ReportResults](m.Do(m.ana.Key, "POST /reports", batch).Expect(200)).Results
	if len(results[40].Receipt.Messages) != 10 || len(results[41].Receipt.Messages) != 0 {
		t.Errorf("the receipts have %d and %d messages", len(results[40].Receipt.Messages), len(results[41].Receipt.Messages))
	}
}

func TestWithNoMessageWaitingAReportAndAPeekReadNothingMore(t *testing.T) {
	var meter *tabletest.Meter
	m := newMessaging(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table = meter
	})
	m.send("Delivered long ago")
	m.report("running")
	reads := func(request string, body any) int {
		meter.Take()
		m.Do(m.ana.Key, request, body).Expect(200)
		used := meter.Take()
		return used.Calls - used.Writes
	}
	peek, signal := reads("GET "+v1.PeekMessagesPath("etl", "r"), nil), reads("GET "+v1.StopSignalPath("etl", "r"), nil)
	report := reads("POST /status", `{"agent": "etl", "run_id": "r", "state": "running"}`)
	if peek != signal || report != signal {
		t.Errorf("a stop signal takes %d reads, a peek %d and a report %d", signal, peek, report)
	}
}
