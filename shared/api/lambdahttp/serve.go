package lambdahttp

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxHeadBytes is API Gateway's limit on the request line and headers together.
const maxHeadBytes = 10240

// Serve returns a handler that does API Gateway's work for f. As on Lambda, a
// request runs to its end even if the client goes away.
func Serve(f Function) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		send(w, exchange(f, r))
	})
}

func exchange(f Function, r *http.Request) Reply {
	event, size := head(r)
	if size > maxHeadBytes {
		return refusal(http.StatusRequestHeaderFieldsTooLarge, "the address and headers have %d bytes; the limit is %d", size, maxHeadBytes)
	}
	err := addBody(&event, r)
	if errors.Is(err, errTooLarge) {
		return refusal(http.StatusRequestEntityTooLarge, "%v", err)
	}
	if err != nil {
		return refusal(http.StatusBadRequest, "the request body could not be read: %v", err)
	}
	reply, err := f(context.Background(), event)
	if err != nil {
		return refusal(http.StatusBadGateway, "the function failed: %v", err)
	}
	return reply
}

// head returns the event for all of a request but its body, and that part's size.
func head(r *http.Request) (Event, int) {
	event := Event{
		Version:        "2.0",
		RawPath:        r.URL.EscapedPath(),
		RawQueryString: r.URL.RawQuery,
		Headers:        make(map[string]string, len(r.Header)+2),
	}
	event.RequestContext.DomainName = r.Host
	event.RequestContext.HTTP.Method = r.Method
	event.RequestContext.HTTP.SourceIP, _, _ = net.SplitHostPort(r.RemoteAddr) // empty unless the client has an IP address
	event.Headers["host"] = r.Host
	event.Headers["x-forwarded-proto"] = "http" // unless a reverse proxy says otherwise

	size := len(r.Method) + len(event.RawPath) + len(event.RawQueryString) + len(r.Host)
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

var errTooLarge = errors.New("the request body is past the limit of 6 MB, which counts it as encoded: a third more if binary, and with its escapes if text")

func addBody(event *Event, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	if r.ContentLength > MaxPayloadBytes {
		return errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxPayloadBytes))
	if err != nil {
		return err
	}
	if isText(r.Header.Get("Content-Type")) && utf8.Valid(body) {
		event.Body = string(body)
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

// isText reports whether API Gateway passes a body of this type without base64.
func isText(contentType string) bool {
	return strings.HasPrefix(contentType, "application/json") || strings.HasPrefix(contentType, "text/")
}

func send(w http.ResponseWriter, reply Reply) {
	body := reply.Body
	if reply.IsBase64Encoded {
		decoded, err := base64.StdEncoding.DecodeString(body)
		if err != nil {
			send(w, refusal(http.StatusBadGateway, "the function's reply is malformed: %v", err))
			return
		}
		body = string(decoded)
	}
	header := w.Header()
	for name, value := range reply.Headers {
		header.Set(name, value)
	}
	for _, cookie := range reply.Cookies {
		header.Add("Set-Cookie", cookie)
	}
	if body != "" {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(reply.StatusCode)
	_, _ = io.WriteString(w, body) // a client that has gone cannot be told
}
