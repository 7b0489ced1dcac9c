package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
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
	return &v1.Error{Status: f.Kind.Status(), Message: f.Message}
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

// Unmarshal reads a body as JSON whatever its Content-Type, since curl's
// default is another, and says what is wrong in the caller's terms.
func (a *api) Unmarshal(_ string, body []byte, v any) error {
	if !utf8.Valid(body) {
		return errors.New("the body is not UTF-8")
	}
	err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s must be %s, not %s", wireName(mismatch.Field), wireType(mismatch.Type), mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the body is not valid JSON: %w (at byte %d)", syntax, syntax.Offset)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok || (err != nil && strings.HasPrefix(err.Error(), "Time.UnmarshalJSON")) {
		return fmt.Errorf("%s must be an RFC 3339 time, such as 2027-01-31T09:00:00Z", badTime(body))
	}
	return err
}

// timeMember finds the members that are named as the API's times are.
var timeMember = regexp.MustCompile(`"(at|finish_by|\w+_at)"\s*:\s*("[^"]*"|[^,}\s]+)`)

// badTime names the member that is no time, which encoding/json does not.
func badTime(body []byte) string {
	for _, member := range timeMember.FindAllSubmatch(body, -1) {
		if new(time.Time).UnmarshalJSON(member[2]) != nil {
			return string(member[1])
		}
	}
	return "a time"
}

// wireName drops the embedded structs from a field's path.
func wireName(path string) string {
	var parts []string
	for part := range strings.SplitSeq(path, ".") {
		if part != "" && part == strings.ToLower(part) {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return "the body"
	}
	return strings.Join(parts, ".")
}

func wireType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// IsOAuthProbe reports whether a request is one that MCP clients try after a 401.
func IsOAuthProbe(r *http.Request) bool {
	path := r.URL.Path
	return strings.Contains(path, "/.well-known/") || path == "/register" || path == "/authorize" || path == "/token"
}

// NoOAuth answers a probe in OAuth's own error format, which clients show to the
// person, so that the real problem is not hidden behind a parse error.
func NoOAuth(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusNotFound, struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}{"oauth_not_supported", access.HowToSendKey})
}

// WriteError answers with a fault, for a route that is served apart from the others.
func WriteError(w http.ResponseWriter, err error) {
	f, ok := fault.As(err)
	if !ok {
		f = fault.Internal
	}
	refuse(w, &v1.Error{Status: f.Kind.Status(), Message: f.Message})
}
