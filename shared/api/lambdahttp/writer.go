package lambdahttp

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"
)

// MaxPayloadBytes is Lambda's limit on an event and on a reply, each as JSON.
// A body of up to 4 MiB always fits.
const MaxPayloadBytes = 6 << 20

// envelopeBytes is room for all of an event or a reply but its body.
const envelopeBytes = 32 << 10

// writer collects a reply by the rules of net/http: the first status counts,
// headers are fixed from then on, and no status means 200.
type writer struct {
	header http.Header
	head   Reply
	body   strings.Builder
}

func (w *writer) Header() http.Header { return w.header }

func (w *writer) WriteHeader(status int) {
	if w.head.StatusCode != 0 || status < http.StatusOK {
		return
	}
	w.head = Reply{StatusCode: status, Headers: make(map[string]string, len(w.header))}
	for name, values := range w.header {
		if name == "Set-Cookie" {
			w.head.Cookies = append(w.head.Cookies, values...)
		} else if len(values) > 0 {
			w.head.Headers[name] = strings.Join(values, ", ")
		}
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.head.StatusCode == http.StatusNoContent || w.head.StatusCode == http.StatusNotModified {
		return 0, http.ErrBodyNotAllowed
	}
	if len(p) > 0 && w.head.Headers["Content-Type"] == "" {
		w.head.Headers["Content-Type"] = http.DetectContentType(p)
	}
	return w.body.Write(p)
}

func (w *writer) reply(method string) (Reply, error) {
	w.WriteHeader(http.StatusOK)
	reply := w.head
	if method == http.MethodHead {
		return reply, nil
	}
	switch body := w.body.String(); {
	case utf8.ValidString(body) && fitsAsText(body):
		reply.Body = body
	case fitsAsBase64(len(body)):
		reply.Body, reply.IsBase64Encoded = base64.StdEncoding.EncodeToString([]byte(body)), true
	default:
		return Reply{}, fmt.Errorf("the reply has %d bytes, which is past the limit of 6 MB once encoded; ask for less", len(body))
	}
	return reply, nil
}

func fitsAsBase64(n int) bool {
	return base64.StdEncoding.EncodedLen(n) <= MaxPayloadBytes-envelopeBytes
}

// fitsAsText reports whether text fits in a payload as a JSON string.
func fitsAsText(text string) bool {
	const room, longestEscape = MaxPayloadBytes - envelopeBytes, len(`\u0000`)
	if len(text) <= room/longestEscape {
		return true
	}
	size := len(text)
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size++
		case r < ' ' || r == '\u2028' || r == '\u2029':
			size += longestEscape - utf8.RuneLen(r)
		}
	}
	return size <= room
}
