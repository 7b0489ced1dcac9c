package frame

import (
	"time"

	"perch/shared/store/table"
)

// A pulse is a value that is cheap to read, and changes when a page would.
type pulse func(*Request) (string, error)

// Live makes a page refresh itself, and answers a poll without building the
// page while its pulse stays the same. The pulse is read first, so a change
// made while the page is being built shows at the next poll.
func Live(read pulse, build func(*Request) (Page, error)) Handler {
	return func(r *Request) (Reply, error) {
		beat, err := read(r)
		if err != nil {
			return nil, err
		}
		if beat = table.Hash(beat, r.URL.RequestURI()); r.polling() && r.Header.Get("X-Perch-Pulse") == beat {
			return unchanged{}, nil
		}
		page, err := build(r)
		if page.Live = true; !page.Changing {
			page.pulse = beat
		}
		return page, err
	}
}

// EachMinute is the pulse of a page of slow figures that have no cheap sign of change.
func EachMinute(r *Request) (string, error) {
	return table.Stamp(r.Now().Truncate(time.Minute)), nil
}
