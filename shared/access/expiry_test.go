package access

import (
	"encoding/json"
	"testing"
	"time"
)

// The edit form shows an expiry as text, and sends it back.
func FuzzAnExpiryCanBeStoredAndReadBack(f *testing.F) {
	for _, seed := range []string{"90d", "never", "2027-06-30", "2027-06-30 17:00:00", "2027-06-30T17:00:00.5+02:00", "0000-01-01T00:00:00+01:00", "-1d"} {
		f.Add(seed)
	}
	now := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseExpiry(text, now)
		key := Key{ExpiresAt: at}
		if err != nil || key.Expired(now) {
			return
		}
		if _, err := json.Marshal(key); err != nil {
			t.Errorf("%q cannot be stored: %v", text, err)
		}
		if again, err := parseExpiry(key.Expiry(), now); err != nil || !again.Equal(at) {
			t.Errorf("%q is %v, and then %v, %v", text, at, again, err)
		}
	})
}
