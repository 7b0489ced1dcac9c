package fleet_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func sendBatch(p *apptest.Perch, key string, reports []string, headers ...string) []v1.ReportResult {
	return apptest.Decode[v1.ReportResults](p.Do(key, "POST /reports", `{"reports":[`+strings.Join(reports, ",")+`]}`, headers...)).Results
}

func TestABatchIsOneWriteForEachRunAsFarAsAWriteHolds(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	writesFor := func(n, runs int, name, more string) int {
		reports := make([]string, n)
		for i := range reports {
			reports[i] = fmt.Sprintf(`{"agent":"worker","run_id":"%s%d","idempotency_key":"%[1]s%[3]d",%s,"usage":{"input_tokens":1}%s}`, name, i%runs, i, goodCall, more)
		}
		p.Take()
		first := sendBatch(p.Perch, p.Agent, reports)
		writes := p.Take().Writes
		if again := sendBatch(p.Perch, p.Agent, reports); !reflect.DeepEqual(first, again) || p.Take().Writes != 0 {
			t.Errorf("a repeat of %s got other receipts, or was written", name)
		}
		if run := apptest.Must(p.Fleet.Run(t.Context(), "default", id, name+"0")); run.Usage.InputTokens != int64(n/runs) {
			t.Errorf("%s: %d of %d reports counted", name, run.Usage.InputTokens, n/runs)
		}
		return writes
	}
	noise := make([]byte, 90_000) // which does not compress
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	large := fmt.Sprintf(`,"input_summary":%q`, base64.StdEncoding.EncodeToString(noise))
	got := []int{writesFor(40, 1, "one", ""), writesFor(40, 2, "interleaved", ""), writesFor(100, 1, "full", ""), writesFor(40, 1, "large", large)}
	if !slices.Equal(got, []int{1, 2, 2, 2}) {
		t.Errorf("the batches took %v writes", got)
	}
}

func TestABatchGivesWhatItsReportsWouldOneByOne(t *testing.T) {
	p := apptest.Start(t)
	report := func(fields string) string { return `{"agent":"worker",` + fields + `}` }
	results := sendBatch(p, p.Agent, []string{
		report(works + `,"idempotency_key":"k"`), report(works + `,"idempotency_key":"k"`), report(fails + `,"idempotency_key":"k"`),
		report(says + `"dancing"`), report(completes), report(says + `"starting"`), report(goodCall),
	})
	first, second := results[0].Receipt.RunID, results[5].Receipt.RunID
	if !reflect.DeepEqual(results[1], results[0]) || !strings.Contains(results[2].Error, "Idempotency-Key") || !strings.Contains(results[3].Error, "dancing") {
		t.Errorf("got %+v", results)
	}
	if results[4].Receipt.RunID != first || second == first || results[6].Receipt.RunID != second {
		t.Errorf("got %+v", results)
	}
}

func TestASendersClockDoesNotDecideTheOrder(t *testing.T) {
	p := newPool(t)
	for _, skew := range []time.Duration{-5 * time.Second, 5 * time.Second, -60 * 365 * 24 * time.Hour} {
		run := skew.String()
		// fromHook sends a report that happened some time ago, and is some time on its way.
		fromHook := func(fields string, ago, onItsWay time.Duration) {
			sent := p.Now().Add(skew)
			p.Clock.Add(onItsWay)
			report := fmt.Sprintf(`{"agent":"worker","run_id":%q,"at":%q,%s}`, run, sent.Add(-ago).Format(time.RFC3339Nano), fields)
			sendBatch(p.Perch, p.Agent, []string{report}, v1.SentAtHeader, sent.Format(time.RFC3339Nano))
		}
		expect := func(when string, want fleet.State) {
			if got := p.run(run).State; got != want {
				t.Errorf("with a clock %s off, %s the run is %s, not %s", skew, when, got, want)
			}
		}
		p.send(run, works)
		p.Clock.Add(time.Second)
		fromHook(says+`"waiting"`, 100*time.Millisecond, 0)
		expect("after the model's status and a wait", fleet.Awaiting)
		p.send(run, works)
		fromHook(says+`"paused"`, time.Second, 0)
		expect("after late news", fleet.Running)

		fromHook(says+`"waiting"`, 0, 2*time.Second)
		fromHook(completes, 1900*time.Millisecond, 0)
		expect("after an event that happened while the one before was on its way", fleet.Completed)
		fromHook(works, 2*time.Second, 2*time.Second)
		expect("after an older event that was long on its way", fleet.Completed)
	}
	p.Do(p.Agent, "POST /status", `{"agent":"worker","state":"running"}`, v1.SentAtHeader, "noon").Expect(http.StatusBadRequest, v1.SentAtHeader)
}

func TestARunBelongsToThePersonWhoBeganIt(t *testing.T) {
	p := newPool(t)
	ana, ben := p.Person("default", "ana@example.com", access.Member), p.Person("default", "ben@example.com", access.Member)
	status := func(key, run string) apptest.Reply {
		p.Clock.Add(time.Second)
		return p.Do(key, "POST /status", v1.Report{Agent: "worker", RunID: run, State: fleet.Running})
	}
	unnamed := func(key string) string { return apptest.Decode[v1.Receipt](status(key, "")).RunID }
	anas, bens, nobodys := unnamed(ana.Key), unnamed(ben.Key), unnamed(p.Agent)
	for i := range 30 {
		status(ben.Key, fmt.Sprint("ben-", i)).Expect(http.StatusOK)
	}
	if anas == bens || bens == nobodys || unnamed(ana.Key) != anas || unnamed(p.Agent) != nobodys {
		t.Error("a report that names no run went to another owner's")
	}
	status(ben.Key, anas).Expect(http.StatusForbidden, "ana@example.com")
	status(p.Admin, anas).Expect(http.StatusForbidden)
	status(ana.Key, nobodys).Expect(http.StatusOK)
	p.Do(ben.Key, "PUT /agents/"+p.id+"/status", v1.Report{RunID: anas, State: fleet.Completed}).Expect(http.StatusForbidden)
	if _, err := p.Fleet.RunOfCall(t.Context(), ben.Principal, fleet.Sender{}, fleet.Target{AgentID: p.id, RunID: anas}); err == nil {
		t.Error("a gateway call could name another person's run")
	}
	p.Do(p.Admin, "PUT /agents/"+p.id+"/status", v1.Report{RunID: anas, State: fleet.Paused}).Expect(http.StatusOK)

	p.RunJobs()
	for _, query := range []string{"owner=Ana@example.com", "owner=ana@example.com&attention=true&health=waiting"} {
		if runs := apptest.Get[[]v1.Run](p.Perch, "/runs?"+query); len(runs) != 1 || runs[0].RunID != anas || runs[0].Owner != "ana@example.com" {
			t.Errorf("?%s lists %+v", query, runs)
		}
	}
	p.Do(p.Viewer, "GET /runs?owner=nobody@example.com", nil).Expect(http.StatusOK, "[]")
}
