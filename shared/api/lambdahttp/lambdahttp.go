// Package lambdahttp joins API Gateway's events (HTTP API, payload 2.0) to
// net/http, in both directions. Handle lets an http.Handler answer events, and
// Serve stands in for API Gateway on one machine, so that a handler meets the
// same requests and limits on both hosts.
//
// Replies are buffered. The writer is no http.Flusher, because a handler that
// found one would start a stream that nobody receives.
package lambdahttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/awslabs/aws-lambda-go-api-proxy/core"
)

// Timeout is how long a handler has. API Gateway gives up at 30 seconds.
const Timeout = 29 * time.Second

// The two halves of an exchange with API Gateway.
type (
	Event = events.APIGatewayV2HTTPRequest
	Reply = events.APIGatewayV2HTTPResponse
)

// Function answers an event. It is what lambda.Start takes.
type Function func(context.Context, Event) (Reply, error)

// Handle returns a function that answers events with h. It never returns an
// error, which API Gateway would turn into a reply that explains nothing.
func Handle(h http.Handler, log *slog.Logger) Function { return HandleWithin(Timeout, h, log) }

// HandleWithin is Handle with another time limit, for a host that has no API Gateway in front.
func HandleWithin(timeout time.Duration, h http.Handler, log *slog.Logger) Function {
	return func(ctx context.Context, event Event) (reply Reply, _ error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		r, err := request(ctx, event)
		if err != nil {
			return refusal(http.StatusBadRequest, "the request is malformed: %v", err), nil
		}
		if err := mendGzip(event, r.Header); err != nil {
			log.WarnContext(ctx, "request refused", "path", r.URL.Path, "err", err)
			return refusal(http.StatusUnsupportedMediaType, "%v", err), nil
		}
		defer func() {
			if cause := recover(); cause != nil {
				log.ErrorContext(ctx, "handler panicked", "path", r.URL.Path, "err", cause, "stack", string(debug.Stack()))
				reply = refusal(http.StatusInternalServerError, "internal error")
			}
		}()
		w := &writer{header: http.Header{}}
		h.ServeHTTP(w, r)
		if reply, err = w.reply(r.Method); err != nil {
			log.ErrorContext(ctx, "reply not sent", "path", r.URL.Path, "err", err)
			return refusal(http.StatusInternalServerError, "%v", err), nil
		}
		return reply, nil
	}
}

// request makes of an event what net/http's own server would hand a handler.
// The adapter gets only the method and the body: it would split headers at
// commas, and print the address, query included, of a request that it refuses.
func request(ctx context.Context, event Event) (*http.Request, error) {
	if !strings.HasPrefix(event.RawPath, "/") {
		return nil, errors.New("its path does not start with a slash")
	}
	address := addressOf(event.RawPath)
	address.RawQuery = event.RawQueryString

	bare := Event{Body: event.Body, IsBase64Encoded: event.IsBase64Encoded}
	bare.RequestContext.HTTP.Method = event.RequestContext.HTTP.Method
	r, err := new(core.RequestAccessorV2).EventToRequest(bare)
	if err != nil {
		return nil, err
	}
	r.URL, r.RequestURI, r.Host = address, address.RequestURI(), event.RequestContext.DomainName
	r.RemoteAddr = net.JoinHostPort(event.RequestContext.HTTP.SourceIP, "0")
	r.Header = make(http.Header, len(event.Headers))
	for name, value := range event.Headers {
		if name != "host" {
			r.Header.Set(name, value)
		}
	}
	if len(event.Cookies) > 0 {
		r.Header.Set("Cookie", strings.Join(event.Cookies, "; "))
	}
	return r.WithContext(ctx), nil
}

func refusal(status int, format string, args ...any) Reply {
	body, _ := json.Marshal(struct { // a string always encodes
		Error string `json:"error"`
	}{fmt.Sprintf(format, args...)})
	return Reply{StatusCode: status, Headers: map[string]string{"Content-Type": "application/json"}, Body: string(body)}
}
