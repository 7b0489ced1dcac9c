package lambdahttp

// This file has what an HTTP API does to a path and a body: first as Serve
// imitates it, then as Handle undoes it. Handle must also be right behind a
// host that changes nothing, such as a function URL.

import (
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

var errNameChanged = errors.New(`API Gateway would change the name in this path, as it has "?" or "%", and the request would act on something else. ` +
	`Write "~" before the name, and "~" in place of each "%" of its percent-encoding, as in ~what~3F.md`)

// rawPathOf returns a request's path as an HTTP API passes it on: decoded, and
// cut at a "?". Here a write is refused if that would give it another target.
func rawPathOf(r *http.Request) (string, error) {
	path, _, wasCut := strings.Cut(asText(r.URL.Path), "?")
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if !isRead && (wasCut || addressOf(path).Path != path) {
		return "", errNameChanged
	}
	return path, nil
}

// isText reports whether an HTTP API passes a body of this type without base64.
func isText(contentType string) bool {
	mediaType, _, _ := mime.ParseMediaType(contentType) // a bad one is binary
	return strings.HasPrefix(mediaType, "text/") || slices.Contains([]string{"application/json", "application/xml", "application/javascript"}, mediaType)
}

// travelsAsText goes by the content type, as an HTTP API does, but for two bodies
// that it keeps whole. What AWS does to a compressed one is not known. And JSON that
// is not UTF-8 is a mistake, which a route can name only if the bytes reach it.
func travelsAsText(headers map[string]string, body []byte) bool {
	contentType, encoding := headers["content-type"], headers["content-encoding"]
	isCompressed := encoding != "" && !strings.EqualFold(encoding, "identity")
	isBrokenJSON := strings.Contains(strings.ToLower(contentType), "json") && !utf8.Valid(body)
	return isText(contentType) && !isCompressed && !isBrokenJSON
}

// asText puts U+FFFD for each byte that is not UTF-8, as an event's JSON must.
func asText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

// addressOf reads an event's path. One that is valid percent-encoding is taken
// to be encoded still, and any other, such as "/100%", to be decoded already.
func addressOf(rawPath string) *url.URL {
	path, err := url.PathUnescape(rawPath)
	if err != nil {
		return &url.URL{Path: rawPath}
	}
	return &url.URL{Path: path, RawPath: rawPath}
}

var errGzipAsText = errors.New("API Gateway passed this gzipped body on as text, which destroyed it. " +
	"Send it without compression or, for OpenTelemetry, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")

// mendGzip handles a gzipped body that arrived as text. Either the host has
// inflated it, and the header is dropped, or its bytes are lost.
func mendGzip(event Event, header http.Header) error {
	if event.IsBase64Encoded || event.Body == "" || !strings.EqualFold(header.Get("Content-Encoding"), "gzip") {
		return nil
	}
	const firstByteOfGzip = 0x1f // with which no JSON starts
	if event.Body[0] == firstByteOfGzip {
		return errGzipAsText
	}
	header.Del("Content-Encoding")
	return nil
}
