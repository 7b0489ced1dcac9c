//go:build integration

package cloudtest

import (
	"net/http"
	"testing"
	"time"

	"perch/shared/api/otlp/otlptest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func (s *story) export(t *testing.T, key string, body []byte) {
	s.client(t).Do(key, "POST //v1/traces", body, "Content-Type", "application/x-protobuf").Expect(http.StatusOK)
}

func (s *story) tracedRun(t *testing.T) (run v1.Run, spansPath string) {
	p := s.client(t)
	runs := "/agents/" + p.Register(otlptest.Service) + "/runs"
	s.await(t, runs, `"outcome":"succeeded"`)
	run = apptest.Get[[]v1.Run](p, runs)[0]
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
	p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, "GET /orders", `"role":"assistant"`)
	person := webtest.Visitor(t, s.URL).SignIn(s.admin)
	person.Open("/agents/"+run.AgentID+"/run?run_id="+run.RunID).Expect("main", "GET /orders")
}

// deleteTraces also shows that the restore before it has brought the spans back.
func (s *story) deleteTraces(t *testing.T) {
	p := s.client(t)
	run, path := s.tracedRun(t)
	p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, `"role":"assistant"`)
	p.Do(p.Admin, "DELETE /agents/"+run.AgentID, nil).Expect(http.StatusNoContent)
	eventually(t, "the stream to start the deletion of the spans", func() bool { return len(s.files(t, "spans/")) == 0 })
}
