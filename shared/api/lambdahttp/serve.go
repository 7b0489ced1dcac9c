package lambdahttp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxHeadBytes is API Gateway's limit on the request line and headers together.
	maxHeadBytes = 10240
	// maxDiscarded is how much is read of a body that is too large.
	maxDiscarded = 256 << 20
)

var (
	errLongHead = fmt.Errorf("the limit is %d", maxHeadBytes)
	errTooLarge = errors.New("the request body is past the limit of 6 MB, which counts it as encoded: a third more if binary, and with its escapes if text")
)

// Serve returns a handler that does API Gateway's work for f. As on Lambda, f
// hears of a request only once all of it has arrived, and runs to its end even
// if the client goes away. Bodies wait in files in spoolDir.
func Serve(f Function, spoolDir string) http.Handler {
	return &gateway{function: f, spool: &spool{dir: spoolDir, capacity: spoolBytes}, gate: newGate()}
}

type gateway struct {
	function Function
	spool    *spool
	gate     gate
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, sent, err := g.exchange(w, r)
	if err != nil {
		g.turnAway(w, r, err)
		return
	}
	defer sent()
	_, _ = io.Copy(w, body) // a client that has gone cannot be told
}

// exchange writes the head of the function's reply, and returns its body. The
// request's turn is over by then, so a client that reads slowly holds up nobody.
func (g *gateway) exchange(w http.ResponseWriter, r *http.Request) (body io.Reader, sent func(), err error) {
	event, size := head(r)
	if size > maxHeadBytes {
		return nil, nil, fmt.Errorf("the address and headers have %d bytes; %w", size, errLongHead)
	}
	event.RawPath, err = rawPathOf(r)
	if err != nil {
		return nil, nil, err
	}
	upload, err := g.spool.receive(w, r)
	defer upload.end()
	if err != nil {
		return nil, nil, err
	}
	leave, err := g.gate.enter(r.Context(), mayReadMuch(r), max(costOfByte*upload.size, costOf(r.Header, upload.open())))
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	if err := addBody(&event, upload); err != nil {
		return nil, nil, err
	}
	upload.end()
	reply, err := g.function(context.Background(), event)
	if err != nil {
		reply = refusal(http.StatusBadGateway, "the function failed: %v", err)
	}
	body, sent = g.spool.hold(w, writeHead(w, reply))
	return body, sent, nil
}

// turnAway refuses a request that the function has not seen.
func (g *gateway) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	var reply Reply
	switch _, onDisk := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, errLongHead):
		reply = refusal(http.StatusRequestHeaderFieldsTooLarge, "%v", err)
	case errors.Is(err, errNameChanged):
		reply = refusal(http.StatusBadRequest, "%v", err)
	case errors.Is(err, errTooLarge):
		reply = refusal(http.StatusRequestEntityTooLarge, "%v", err)
	case errors.Is(err, errStalled):
		reply = refusal(http.StatusRequestTimeout, "%v", err)
	case errors.Is(err, errBusy):
		reply = refusal(http.StatusServiceUnavailable, "%v", err)
		reply.Headers["Retry-After"] = "1"
	case onDisk:
		reply = refusal(http.StatusServiceUnavailable, "the request body could not be kept on disk: %v", errors.Unwrap(err))
	default:
		reply = refusal(http.StatusBadRequest, "the request body could not be read: %v", err)
	}
	reply.Headers["Connection"] = "close"

	// These fail only for a writer with no connection, or a client that has gone.
	connection := http.NewResponseController(w)
	_ = connection.EnableFullDuplex()
	_, _ = w.Write(writeHead(w, reply))
	_ = connection.Flush()
	_ = connection.SetReadDeadline(time.Now())
	if reply.StatusCode == http.StatusRequestEntityTooLarge {
		// Many clients read no reply until they have sent all, and would see only a broken connection.
		rest := g.spool.begin(connection.SetReadDeadline)
		defer rest.end()
		_, _ = io.CopyN(io.Discard, watched{Reader: r.Body, transfer: rest}, maxDiscarded)
	}
}

// head returns the event for all of a request but its path and body, and the size of all but the body.
func head(r *http.Request) (Event, int) {
	event := Event{
		Version:        "2.0",
		RawQueryString: r.URL.RawQuery,
		Headers:        make(map[string]string, len(r.Header)+2),
	}
	event.RequestContext.DomainName = r.Host
	event.RequestContext.HTTP.Method = r.Method
	event.RequestContext.HTTP.SourceIP, _, _ = net.SplitHostPort(r.RemoteAddr) // empty unless the client has an IP address
	event.Headers["host"] = r.Host
	event.Headers["x-forwarded-proto"] = "http" // unless a reverse proxy says otherwise

	size := len(r.Method) + len(r.URL.EscapedPath()) + len(event.RawQueryString) + len(r.Host)
	for name, values := range r.Header {
		value := strings.Join(values, ",")
		size += len(name) + len(value)
		if name == "Cookie" {
			event.Cookies = strings.Split(strings.Join(values, "; "), "; ")
		} else {
			event.Headers[strings.ToLower(name)] = value
		}
	}
	return event, size
}

func addBody(event *Event, upload *upload) error {
	if upload.size == 0 {
		return nil
	}
	body := make([]byte, upload.size)
	if _, err := io.ReadFull(upload.open(), body); err != nil {
		return err
	}
	if travelsAsText(event.Headers, body) {
		event.Body = asText(string(body))
		if !fitsAsText(event.Body) {
			return errTooLarge
		}
		return nil
	}
	if !fitsAsBase64(len(body)) {
		return errTooLarge
	}
	event.Body, event.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	return nil
}

// writeHead writes a reply's status and headers, and returns its body.
func writeHead(w http.ResponseWriter, reply Reply) []byte {
	body := []byte(reply.Body)
	if reply.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(reply.Body); err != nil {
			return writeHead(w, refusal(http.StatusBadGateway, "the function's reply is malformed: %v", err))
		}
	}
	header := w.Header()
	for name, value := range reply.Headers {
		header.Set(name, value)
	}
	for _, cookie := range reply.Cookies {
		header.Add("Set-Cookie", cookie)
	}
	if len(body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(reply.StatusCode)
	return body
}
