package extract

import (
	"errors"

	"perch/shared/base/fault"
)

// Cause is the kind of reason for which a file is refused.
type Cause string

// The causes.
const (
	Unsupported Cause = "unsupported" // a kind of file that Perch does not read
	Mislabelled Cause = "mislabelled" // not what its name says
	Encrypted   Cause = "encrypted"
	Scanned     Cause = "scanned" // pictures, and no text
	Empty       Cause = "empty"   // no text, although the file is not blank
	Damaged     Cause = "damaged" // cut short or malformed
	TooLarge    Cause = "too_large"
)

// Refusal says why a file cannot be read. Trying again would not help. It holds
// a fault on the field "content", so faces show it as they show any other.
type Refusal struct {
	Cause Cause
	fault error
}

// Refuse returns a Refusal. The message is a sentence about "the file".
func Refuse(cause Cause, format string, args ...any) error {
	if cause == TooLarge {
		return &Refusal{Cause: cause, fault: fault.TooLarge("content", format, args...)}
	}
	return &Refusal{Cause: cause, fault: fault.Invalid("content", format, args...)}
}

func (r *Refusal) Error() string { return r.fault.Error() }
func (r *Refusal) Unwrap() error { return r.fault }

// CauseOf returns the cause of a refusal, or "" for any other error.
func CauseOf(err error) Cause {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Cause
	}
	return ""
}

func pastLimit(what string, limit int) error {
	return Refuse(TooLarge, "the file %s more than %d MiB, which is the limit: split it", what, limit>>20)
}
