package apptest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

// Reply is the answer to a request.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	t       testing.TB
	request string
}

// Do sends a request such as "POST /status", whose path is under /api/v1
// unless it starts with two slashes. A string or []byte body goes as it is,
// any other as JSON. headers are names and values in turn.
func (p *Perch) Do(key, request string, body any, headers ...string) Reply {
	p.T.Helper()
	var payload []byte
	switch body := body.(type) {
	case nil:
	case string:
		payload = []byte(body)
	case []byte:
		payload = body
	default:
		payload = Must(json.Marshal(body))
	}
	method, path, _ := strings.Cut(request, " ")
	if strings.HasPrefix(path, "//") {
		path = path[1:]
	} else {
		path = v1.Prefix + path
	}
	r := Must(http.NewRequestWithContext(p.T.Context(), method, p.URL+path, bytes.NewReader(payload)))
	r.Header.Set("Content-Type", "application/json")
	if key != "" {
		r.Header.Set("Authorization", "Bearer "+key)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		p.T.Fatal(err)
	}
	defer response.Body.Close()
	return Reply{Status: response.StatusCode, Header: response.Header, Body: Must(io.ReadAll(response.Body)), t: p.T, request: request}
}

// Expect fails the test unless the reply has a status, and its body has each text.
func (r Reply) Expect(status int, texts ...string) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: status %d, want %d: %.500s", r.request, r.Status, status, r.Body)
	}
	for _, text := range texts {
		if !bytes.Contains(r.Body, []byte(text)) {
			r.t.Fatalf("%s: no %q in %.500s", r.request, text, r.Body)
		}
	}
	return r
}

// Decode reads a successful reply.
func Decode[T any](r Reply) (body T) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body, &body); err != nil || r.Status >= 300 {
		r.t.Fatalf("%s: status %d, %v: %.500s", r.request, r.Status, err, r.Body)
	}
	return body
}

// Get reads a path under /api/v1 as the admin.
func Get[T any](p *Perch, path string) T {
	p.T.Helper()
	return Decode[T](p.Do(p.Admin, "GET "+path, nil))
}

// Register registers an agent in the default workspace, and returns its id.
func (p *Perch) Register(name string) string {
	p.T.Helper()
	return Decode[v1.Registered](p.Do(p.Agent, "POST /agents/register", v1.Registration{Name: name})).ID
}

// Status reports a status in the default workspace. runID may be empty.
func (p *Perch) Status(agentID, runID string, state fleet.State, message string) v1.Receipt {
	p.T.Helper()
	report := v1.Report{AgentID: agentID, RunID: runID, State: state, Message: message}
	return Decode[v1.Receipt](p.Do(p.Agent, "POST /status", report))
}
