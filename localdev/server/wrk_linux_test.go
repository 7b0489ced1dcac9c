//go:build integration

package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// traffic is what some clients of wrk send, each as soon as it has its last reply.
type traffic struct {
	clients  int
	requests []*http.Request
	// pause, unless zero, is how long a client waits between requests.
	pause time.Duration
}

// counts is what testdata/replay.lua prints.
type counts struct {
	Requests        int `json:"requests"`
	Failed          int `json:"failed"`
	Microseconds    int `json:"microseconds"`
	P99Microseconds int `json:"p99_microseconds"`
}

func (c counts) perSecond() float64 { return float64(c.Requests) / float64(c.Microseconds) * 1e6 }

// prepare writes the requests to a file in dir, and returns a function that sends them for a time.
func (t traffic) prepare(dir string) (func(time.Duration) (counts, error), error) {
	var encoded bytes.Buffer
	for _, r := range t.requests {
		if err := r.Write(&encoded); err != nil {
			return nil, err
		}
		encoded.WriteByte(0)
	}
	file := filepath.Join(dir, "requests")
	send := func(length time.Duration) (counts, error) {
		wrk := exec.Command(os.Getenv("PERCH_TEST_WRK"), "--threads", "1", "--connections", strconv.Itoa(t.clients), "--duration", length.String(),
			"--timeout", "30s", "--script", "testdata/replay.lua", "http://"+t.requests[0].Host, "--", file, strconv.FormatInt(t.pause.Milliseconds(), 10))
		var printed bytes.Buffer
		wrk.Stderr = &printed
		if err := wrk.Run(); err != nil {
			return counts{}, fmt.Errorf("run wrk: %w: %s", err, &printed)
		}
		var c counts
		if err := json.Unmarshal(printed.Bytes(), &c); err != nil || c.Failed > 0 || c.Requests == 0 {
			return counts{}, fmt.Errorf("wrk printed %s", &printed)
		}
		return c, nil
	}
	return send, os.WriteFile(file, encoded.Bytes(), 0o600)
}
