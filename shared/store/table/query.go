package table

import (
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"perch/shared/base/fault"
)

// Format is the version of the stored records. A backend refuses a table, and
// restore an archive, of a later one. Opening an earlier one marks it with
// this, to keep older programs out; package migrate then changes the records.
const Format = 2

// CheckFormat refuses data that a newer Perch wrote.
func CheckFormat(found int) error {
	if found > Format {
		return fmt.Errorf("the data has format %d, and this Perch knows formats up to %d: upgrade Perch", found, Format)
	}
	return nil
}

// Last sorts after every character in a key. Unlike "\xff", it is text that DynamoDB accepts.
const Last = "\U0010FFFF"

// ErrCursor refuses a cursor that no page of the query gave.
var ErrCursor = fault.Invalid("cursor", "cursor is not valid; start again from the first page")

// Bounds folds Prefix, Min and Max into one inclusive range of sort keys, for
// backends. Nothing is in it if lo is greater than hi.
func (q Query) Bounds() (lo, hi string, err error) {
	lo, hi = max(q.Prefix, q.Min), q.Prefix+Last
	if q.Max != "" {
		hi = min(hi, q.Max)
	}
	if !utf8.ValidString(q.Prefix) || !utf8.ValidString(q.Min) || !utf8.ValidString(q.Max) {
		return "", "", fmt.Errorf("bound that is not UTF-8: %w", ErrLimit)
	}
	return lo, hi, nil
}

// Cursor packs a backend's position into text that is safe in a URL.
func Cursor(parts ...string) string {
	encoded := make([]string, len(parts))
	for i, part := range parts {
		encoded[i] = base64.RawURLEncoding.EncodeToString([]byte(part))
	}
	return strings.Join(encoded, ".")
}

// ParseCursor unpacks a Cursor of n parts, or returns ErrCursor.
func ParseCursor(cursor string, n int) ([]string, error) {
	parts := strings.SplitN(cursor, ".", n)
	if len(parts) != n {
		return nil, ErrCursor
	}
	for i, part := range parts {
		text, err := base64.RawURLEncoding.DecodeString(part)
		if err != nil || len(text) == 0 || len(text) > maxPKBytes || !utf8.Valid(text) {
			return nil, ErrCursor
		}
		parts[i] = string(text)
	}
	return parts, nil
}

// Valid reports whether an item can have this key. A read of any other key finds nothing.
func (k Key) Valid() bool {
	return k.PK != "" && len(k.PK) <= maxPKBytes && utf8.ValidString(k.PK) &&
		k.SK != "" && len(k.SK) <= maxSKBytes && utf8.ValidString(k.SK)
}
