//go:build integration

package cloudtest

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"
	"time"

	"perch/shared/api/otlp/otlptest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/store/blob/s3"
	"perch/shared/store/table"
	"perch/web/webtest"
)

func (s *story) export(t *testing.T, key string, body []byte) {
	s.client(t).Do(key, "POST //v1/traces", body, "Content-Type", "application/x-protobuf").Expect(http.StatusOK)
	s.background.Wait()
}

func (s *story) tracedRun(t *testing.T) (run v1.Run, spansPath string) {
	p := s.client(t)
	run = apptest.Get[[]v1.Run](p, "/agents/"+p.Register(otlptest.Service)+"/runs")[0]
	return run, "/agents/" + run.AgentID + "/spans?run_id=" + run.RunID
}

func (s *story) traces(t *testing.T) {
	p := s.client(t)
	p.Do(p.Admin, "PUT /telemetry", `{"keep_content":true}`).Expect(http.StatusOK)
	spans := otlptest.NewLoad(1).Trace(4, time.Now())
	spans[0].Name, spans[0].Attributes = "GET /orders", nil // which waits for the others
	s.export(t, s.agent, otlptest.Protobuf(spans[:1]))
	s.export(t, s.agent, otlptest.Protobuf(spans[1:]))

	run, path := s.tracedRun(t)
	if run.EndedAt == nil {
		t.Errorf("got %+v", run)
	}
	p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "GET /orders", `"role":"assistant"`)
	person := webtest.SignIn(t, httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(s.url))), s.admin)
	person.Open("/agents/"+run.AgentID+"/run?run_id="+run.RunID).Expect("main", "GET /orders")

	for name, f := range s.functions {
		reads := policyOf(s.template, f.Function).allows(call{"s3:GetObject", bucketARN + s.Bucket + "/spans/default/x"})
		if reads != slices.Contains([]string{"Api", "Dashboard", "Retention"}, name) {
			t.Errorf("that %s may read spans is %v", name, reads)
		}
	}
}

// deleteTraces also shows that the restore before it has brought the spans back.
func (s *story) deleteTraces(t *testing.T) {
	p := s.client(t)
	run, path := s.tracedRun(t)
	p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, `"role":"assistant"`)
	p.Do(p.Admin, "DELETE /agents/"+run.AgentID, nil).Expect(http.StatusNoContent)
	s.background.Wait() // no tick: the stream alone has started the job
	if left := apptest.Must(table.Collect(s3.New(s.Config, s.Bucket).List(t.Context(), "spans/", ""), 0)); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
