package lambdahttp

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

// What handling a body may take in memory, in bytes. Lambda gives each request
// an instance of its own; on one machine they share a process, and take turns.
const (
	costOfByte = 10
	// costOfValue is that of a JSON value that is decoded into a map or a struct.
	costOfValue = 250
	// costOfBinaryByte is that of protobuf, in which two bytes can be a whole span.
	costOfBinaryByte = 150
	// maxCost is what the handlers' own limits on counts allow one request.
	maxCost = 100 << 20

	// A write that costs up to freeCost never waits, and one up to lightCost never waits behind a heavy one.
	freeCost    = 256 << 10
	lightCost   = 4 << 20
	lightBudget = 48 << 20
	heavyBudget = 128 << 20
	maxWait     = 25 * time.Second

	// A GET has no body to judge by, and may read a page of some megabytes. One that
	// takes longer than readTurn is waiting for something, and gives up its place.
	maxReads = 16
	readTurn = 3 * time.Second
)

// gate lets as many requests be handled at once as there is memory for.
type gate struct{ light, heavy, reads *semaphore.Weighted }

func newGate() gate {
	return gate{light: semaphore.NewWeighted(lightBudget), heavy: semaphore.NewWeighted(heavyBudget), reads: semaphore.NewWeighted(maxReads)}
}

// enter waits for a request's turn, and returns the function that ends it.
func (g gate) enter(ctx context.Context, mayReadMuch bool, cost int64) (leave func(), err error) {
	switch {
	case cost > lightCost:
		return take(ctx, g.heavy, cost)
	case cost > freeCost:
		return take(ctx, g.light, cost)
	case !mayReadMuch:
		return func() {}, nil
	}
	release, err := take(ctx, g.reads, 1)
	if err != nil {
		return nil, err
	}
	timer := time.AfterFunc(readTurn, release)
	return func() {
		if timer.Stop() {
			release()
		}
	}, nil
}

// mayReadMuch is false for a wait for an answer, which reads little and would keep its place for nothing.
func mayReadMuch(r *http.Request) bool {
	seconds, _ := strconv.Atoi(r.URL.Query().Get("wait_seconds")) // zero unless it is a number
	waits := seconds > 0 && strings.HasPrefix(r.URL.Path, "/api/v1/questions/")
	return r.Method == http.MethodGet && !waits
}

func take(ctx context.Context, budget *semaphore.Weighted, cost int64) (release func(), err error) {
	if !budget.TryAcquire(cost) { // most requests do not wait, and need no timer
		ctx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		if budget.Acquire(ctx, cost) != nil {
			return nil, errBusy
		}
	}
	return func() { budget.Release(cost) }, nil
}

// costOf estimates the memory that handling a body takes, without holding the body.
func costOf(header http.Header, body io.Reader) int64 {
	if strings.EqualFold(header.Get("Content-Encoding"), "gzip") {
		inflated, err := gzip.NewReader(body)
		if err != nil {
			return maxCost
		}
		body = inflated
	}
	m := meter{isText: isText(header.Get("Content-Type"))}
	for buffer := make([]byte, 1024); m.cost < maxCost; {
		n, err := body.Read(buffer)
		m.add(buffer[:n])
		if err != nil { // a handler gets no further either
			break
		}
	}
	return min(m.cost, maxCost)
}

type meter struct {
	isText bool
	cost   int64
}

func (m *meter) add(part []byte) {
	if !m.isText {
		m.cost += costOfBinaryByte * int64(len(part))
		return
	}
	m.cost += costOfByte * int64(len(part))
	for _, c := range part {
		if c == ',' || c == '{' || c == '[' {
			m.cost += costOfValue
		}
	}
}
