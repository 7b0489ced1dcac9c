package frame

import (
	"time"

	"perch/shared/store/table"
)

// Live makes a page refresh itself. version must be cheap to read, and change
// when the page would: while it stays the same, a poll does not build the page.
// It is read first, so a change made during the build shows at the next poll.
func Live(version func(*Request) (string, error), build func(*Request) (Page, error)) Handler {
	return func(r *Request) (Reply, error) {
		current, err := version(r)
		if err != nil {
			return nil, err
		}
		etag := table.Hash(current, r.URL.RequestURI())
		if r.polling() && r.Header.Get("X-Perch-ETag") == etag {
			return noContent{}, nil
		}
		page, err := build(r)
		page.Live = true
		if !page.Changing {
			page.etag = etag
		}
		return page, err
	}
}

// EachMinute is the version of a page that has no cheap sign of change.
func EachMinute(r *Request) (string, error) {
	return table.Stamp(r.Now().Truncate(time.Minute)), nil
}
