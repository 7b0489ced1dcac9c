package rest

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/base/input"
	"perch/shared/declare/plan"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
)

func refuse(w http.ResponseWriter, e *v1.Error) { writeJSON(w, e.Status, e) }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = huma.DefaultJSONFormat.Marshal(w, body) // the writer is a buffer
}

// explain turns an error into a reply, and logs it if it is Perch's own failure.
func (a *api) explain(ctx context.Context, route string, err error) *v1.Error {
	f, ok := fault.As(err)
	if !ok {
		a.log.ErrorContext(ctx, "request failed", "route", route, "err", err)
		f = fault.Internal
	}
	refusal := &v1.Error{Status: f.Kind.Status(), Message: f.Message}
	if mistake, ok := errors.AsType[*plan.Mistake](err); ok {
		refusal.Path = mistake.Path
	}
	return refusal
}

// useOwnErrors gives huma's refusals the shape of all others. huma offers only
// a package variable for that.
var useOwnErrors = sync.OnceFunc(func() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if status == http.StatusUnprocessableEntity {
			status = http.StatusBadRequest
		}
		var details []string
		for _, cause := range causes {
			if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				_, field, named := strings.Cut(detail.Location, ".")
				if named {
					field += ": "
				}
				details = append(details, field+detail.Message)
			}
		}
		if len(details) > 0 {
			message = strings.Join(details, "; ")
		}
		return &v1.Error{Status: status, Message: message}
	}
})

// Unmarshal reads a body as JSON whatever its Content-Type, since curl's default is another.
func (a *api) Unmarshal(_ string, body []byte, into any) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch into := into.(type) {
	case *reportBatch:
		return into.decode(body)
	case *policy.Filter, *ServerFilter, *gateway.NewServer, *gateway.Edit: // a field that is passed over here would leave tools open
		return input.DecodeKnown("the body", body, into, "unmatched")
	}
	return input.Decode("the body", body, into)
}

// WriteError answers with a fault, for a route that is served apart from the others.
func WriteError(w http.ResponseWriter, err error) {
	f, ok := fault.As(err)
	if !ok {
		f = fault.Internal
	}
	refuse(w, &v1.Error{Status: f.Kind.Status(), Message: f.Message})
}
