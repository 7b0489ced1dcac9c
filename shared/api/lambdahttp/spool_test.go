package lambdahttp

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func echoFunction(_ context.Context, event Event) (Reply, error) {
	return Reply{StatusCode: http.StatusOK, Body: event.Body}, nil
}

func start(t *testing.T, capacity int64) (*spool, *httptest.Server) {
	s := &spool{dir: t.TempDir(), capacity: capacity}
	server := httptest.NewServer(&gateway{function: echoFunction, spool: s, gate: newGate()})
	t.Cleanup(server.Close)
	return s, server
}

// post sends the head of a request and part of its body, and reads nothing.
func post(t *testing.T, server *httptest.Server, declared, sent int) net.Conn {
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err == nil {
		_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: perch\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", declared, strings.Repeat("a", sent))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func expectReply(t *testing.T, conn net.Conn, status int, text string) {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != status || !strings.Contains(string(body), text) {
		t.Errorf("got %d %.100s, %v", reply.StatusCode, body, err)
	}
}

func (s *spool) waitUntilUsed(t *testing.T, want int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		used := s.used
		s.mu.Unlock()
		if used == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are in use, want %d", used, want)
		}
	}
}

func TestAFullSpoolCutsOffTheQuietestUploadToAdmitAnother(t *testing.T) {
	const sent, each = 1 << 20, transferBytes + 1<<20 - heldInMemory
	s, server := start(t, 2*each)
	first := post(t, server, sent+1, sent)
	s.waitUntilUsed(t, each)
	second := post(t, server, sent+1, sent)
	s.waitUntilUsed(t, 2*each)

	expectReply(t, post(t, server, 5, 5), http.StatusOK, "aaaaa")
	expectReply(t, first, http.StatusRequestTimeout, "stopped arriving")
	fmt.Fprint(second, "z")
	expectReply(t, second, http.StatusOK, strings.Repeat("a", sent)+"z")
	s.waitUntilUsed(t, 0)
}

func TestAClientThatSendsAllOfATooLargeBodyHearsWhy(t *testing.T) {
	_, server := start(t, spoolBytes)
	expectReply(t, post(t, server, 20<<20, 20<<20), http.StatusRequestEntityTooLarge, "6 MB")
	expectReply(t, post(t, server, 20<<20, 0), http.StatusRequestEntityTooLarge, "6 MB")
}

func TestHeavyRequestsTakeTurnsAndLightOnesPassThem(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if _, err := zip.Write(make([]byte, 8<<20)); errors.Join(err, zip.Close()) != nil {
		t.Fatal(err)
	}
	asJSON := http.Header{"Content-Type": {"application/json"}}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	g := newGate()
	if _, err := g.enter(ctx, false, costOf(http.Header{"Content-Encoding": {"gzip"}}, &packed)); err != nil {
		t.Fatal(err)
	}
	if _, err := g.enter(ctx, false, costOf(asJSON, strings.NewReader(strings.Repeat("a", 256<<10)))); err != nil {
		t.Errorf("a report with the longest texts: %v", err)
	}
	time.AfterFunc(10*time.Millisecond, cancel)
	if _, err := g.enter(ctx, false, costOf(asJSON, strings.NewReader(strings.Repeat("{},", 100_000)))); !errors.Is(err, errBusy) {
		t.Errorf("a second heavy request: %v", err)
	}
}
