// Package fault holds the errors that a caller can act on. A domain returns
// one with a message written for that caller, and each face turns its kind
// into a status or a tool error. Any other error is Perch's own failure: faces
// log it and show none of its text.
package fault

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind says what the caller should do about an error.
type Kind int

// The kinds of fault.
const (
	KindInvalid         Kind = http.StatusBadRequest            // change the input
	KindUnauthenticated Kind = http.StatusUnauthorized          // send a valid key
	KindForbidden       Kind = http.StatusForbidden             // use a key with another role
	KindNotFound        Kind = http.StatusNotFound              // name something that exists
	KindConflict        Kind = http.StatusConflict              // the thing is in a state that rules this out
	KindTooLarge        Kind = http.StatusRequestEntityTooLarge // send less
	KindTooMany         Kind = http.StatusTooManyRequests       // slow down
	KindUnavailable     Kind = http.StatusServiceUnavailable    // try again later
	KindInternal        Kind = http.StatusInternalServerError   // nothing: Perch failed
)

// Status is the HTTP status with which every face answers a fault of this kind.
func (k Kind) Status() int { return int(k) }

// Error is a refusal whose message is safe to show.
type Error struct {
	Kind    Kind
	Message string
	// Field names the input at fault, where there is one, so that a form can mark it.
	Field string
}

func (e *Error) Error() string { return e.Message }

// Internal is what a face shows in place of an error that is no fault.
var Internal = &Error{Kind: KindInternal, Message: "Perch failed to do this; its log says why. It is safe to try again with the same Idempotency-Key."}

// Invalid refuses the value of one field.
func Invalid(field, format string, args ...any) error {
	return &Error{Kind: KindInvalid, Field: field, Message: message(format, args...)}
}

// TooLarge refuses a field that is past its limit.
func TooLarge(field, format string, args ...any) error {
	return &Error{Kind: KindTooLarge, Field: field, Message: message(format, args...)}
}

// Unauthenticated refuses a caller with no valid key.
func Unauthenticated(format string, args ...any) error {
	return of(KindUnauthenticated, format, args...)
}

// Forbidden refuses a caller whose role does not allow the action.
func Forbidden(format string, args ...any) error { return of(KindForbidden, format, args...) }

// NotFound says that the thing named does not exist in the caller's workspace.
func NotFound(format string, args ...any) error { return of(KindNotFound, format, args...) }

// Conflict refuses an action that the present state rules out.
func Conflict(format string, args ...any) error { return of(KindConflict, format, args...) }

// Taken refuses a name that is in use.
func Taken(format string, args ...any) error {
	return &Error{Kind: KindConflict, Field: "name", Message: message(format, args...)}
}

// TooMany refuses a caller that is past a rate limit.
func TooMany(format string, args ...any) error { return of(KindTooMany, format, args...) }

// Unavailable says that the same request may succeed later.
func Unavailable(format string, args ...any) error { return of(KindUnavailable, format, args...) }

func of(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: message(format, args...)}
}

// keptBytes is how much is kept of each end of a message that repeats a caller's long input.
const keptBytes = 4 << 10

func message(format string, args ...any) string {
	whole := fmt.Sprintf(format, args...)
	if len(whole) <= 2*keptBytes {
		return whole
	}
	return strings.ToValidUTF8(whole[:keptBytes]+"…"+whole[len(whole)-keptBytes:], "")
}

// As returns the fault inside err, without the trail wrapped around it.
func As(err error) (*Error, bool) { return errors.AsType[*Error](err) }

// Is reports whether err holds a fault of this kind.
func Is(err error, kind Kind) bool {
	f, ok := As(err)
	return ok && f.Kind == kind
}

// First returns the first error that is not nil, which lets a list of checks
// read in the order that they apply.
func First(errs ...error) error { return cmp.Or(errs...) }

// MaxChars refuses text of more than limit characters.
func MaxChars(field, text string, limit int) error {
	if n := utf8.RuneCountInString(text); n > limit {
		return Invalid(field, "%s has %d characters; the limit is %d", field, n, limit)
	}
	return nil
}

// MaxBytes refuses text of more than limit bytes, a whole number of KiB.
func MaxBytes(field, text string, limit int) error {
	if len(text) > limit {
		return TooLarge(field, "%s has %d bytes; the limit is %d KiB", field, len(text), limit>>10)
	}
	return nil
}

// Choices lists the values that a field allows, as ["a", "b"].
func Choices[T any](values []T) string {
	quoted := make([]string, len(values))
	for i, v := range values {
		quoted[i] = strconv.Quote(fmt.Sprint(v))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// OneOf refuses a value that is not among those allowed.
func OneOf[T ~string](field string, value T, allowed []T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return Invalid(field, "Invalid %s '%.200s'. Valid: %s", field, value, Choices(allowed))
}
