//go:build integration

package otlp_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"perch/shared/api/otlp/otlptest"
	"perch/shared/app/apptest"
	"perch/shared/base/text"
)

// tap stands between a sender and Perch, and keeps what passes.
type tap struct {
	URL string

	mu      sync.Mutex
	exports []otlptest.Export
	// complaints are Perch's replies that were not a plain success.
	complaints []string
}

// newTap hands each export, with its own key, to first. The others get it with theirs.
func newTap(t *testing.T, first *apptest.Perch, others ...*apptest.Perch) *tap {
	tp := &tap{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the sender has exited
		}
		contentType := r.Header.Get("Content-Type")
		export := otlptest.Export{Signal: path.Base(r.URL.Path), Body: body}
		if strings.Contains(contentType, "protobuf") {
			export = otlptest.FromProtobuf(export.Signal, body)
		}
		tp.mu.Lock()
		defer tp.mu.Unlock()
		tp.exports = append(tp.exports, export)
		for _, p := range others {
			p.Do(p.Agent, "POST /"+r.URL.Path, body, "Content-Type", contentType)
		}
		reply := first.Do(r.Header.Get("X-API-Key"), "POST /"+r.URL.Path, body, "Content-Type", contentType)
		if reply.Status != http.StatusOK || len(reply.Body) > len("{}") {
			tp.complaints = append(tp.complaints, export.Signal+": "+string(reply.Body))
		}
		w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
		w.WriteHeader(reply.Status)
		_, _ = w.Write(reply.Body)
	}))
	t.Cleanup(server.Close)
	tp.URL = server.URL
	return tp
}

func (tp *tap) expectNoComplaint(t *testing.T) {
	t.Helper()
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if len(tp.exports) == 0 || len(tp.complaints) > 0 {
		t.Errorf("of %d exports, Perch said %q", len(tp.exports), tp.complaints)
	}
}

// record replaces a recording of package otlptest, if PERCH_TEST_RECORD is set.
func (tp *tap) record(t *testing.T, name, home string, ofClient bool) {
	if os.Getenv("PERCH_TEST_RECORD") == "" {
		return
	}
	installed := regexp.MustCompile(`/[\w./@-]*?/(site-packages|node_modules|lib/python[\d.]+|bin/node)\b`)
	registry := regexp.MustCompile(`request to https://[\w.-]+`) // in the error of an install that had no network
	var file bytes.Buffer
	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, export := range tp.exports {
		body := decodeJSON(export.Body)
		if ofClient {
			body = abridge(body)
		}
		line := strings.ReplaceAll(string(text.MustJSON(map[string]any{"signal": export.Signal, "body": body})), home, "/home/dev")
		line = strings.ReplaceAll(line, path.Base(home), "dev")
		line = registry.ReplaceAllString(line, "request to https://packages.example")
		file.WriteString(installed.ReplaceAllString(line, "/opt/$1") + "\n")
	}
	if err := os.WriteFile("otlptest/recordings/"+name+".jsonl", file.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}

// decodeJSON gives nil for what is not JSON.
func decodeJSON(data []byte) (value any) {
	if !json.Valid(data) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	return value
}

// abridge takes out of a client's export its maker's own prompts, what it tells
// of this machine, and most of the spans and metrics of its own workings.
func abridge(value any) any {
	switch v := value.(type) {
	case map[string]any:
		key, _ := v["key"].(string)
		if regexp.MustCompile(`^(host\.name|os[._](version|release)|process\.owner|(user|installation)\.id)$|description$|definitions$|\.tools$`).MatchString(key) {
			v["value"] = map[string]any{"stringValue": "(abridged)"}
		}
		for name, member := range v {
			if list, isList := member.([]any); isList && (name == "spans" || name == "metrics") {
				member = withoutWorkings(list)
			}
			v[name] = abridge(member)
		}
	case []any:
		for i := range v {
			v[i] = abridge(v[i])
		}
	case string:
		if nested := decodeJSON([]byte(v)); nested != nil && strings.ContainsAny(v[:1], `[{"`) {
			return string(text.MustJSON(abridge(nested)))
		}
		if len(v) > 200 {
			return "(abridged)"
		}
	}
	return value
}

// withoutWorkings keeps the first few spans or metrics, and those about models and tools.
func withoutWorkings(records []any) (kept []any) {
	relevant := regexp.MustCompile(`"(gen_ai\.|ai\.operationId|claude_code\.|gemini_cli\.token)`)
	for i, record := range records {
		if i < 3 || relevant.Match(text.MustJSON(record)) {
			kept = append(kept, record)
		}
	}
	return kept
}
