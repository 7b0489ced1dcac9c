package access

import (
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
)

const maxExpiryDays = 36500

// parseExpiry reads when a key ends: a time, a date, or a number of days from now
// such as "90d". With no zone it is in UTC. "" and "never" give the zero time.
func parseExpiry(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.EqualFold(text, "never") {
		return time.Time{}, nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.Atoi(count); err == nil && days > 0 && days <= maxExpiryDays {
			return now.UTC().Truncate(time.Second).AddDate(0, 0, days), nil
		}
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", time.DateOnly} {
		// The zero time would mean never, and JSON has no years past 9999.
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() && at.UTC().Year() <= 9999 {
			return at.UTC(), nil
		}
	}
	return time.Time{}, fault.Invalid("expires_at", "expires_at must be a date or a time, such as 2027-06-30 or 2027-06-30T17:00:00Z, or a number of days, such as 90d")
}

// Expiry is ExpiresAt as a KeyChange takes it, or "" for none.
func (k Key) Expiry() string {
	if k.ExpiresAt.IsZero() {
		return ""
	}
	return k.ExpiresAt.Format(time.RFC3339Nano)
}
