package ask

import (
	"context"
	"encoding/json"
	"unicode/utf8"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
)

// detailsPageBytes fits a reply even if each byte is written as a hidden character's name.
const detailsPageBytes = 128 << 10

// Details is one page of a question's payload, as a person reads it.
type Details struct {
	Text string
	// Page counts from 1.
	Page, Pages int
	// HasSecrets is set if some part of the payload looks like a secret, whether or not Text masks it.
	HasSecrets bool
}

// Details returns a page of the payload, with its secrets masked unless reveal is set.
func (s *Service) Details(ctx context.Context, by access.Principal, q Question, page int, reveal bool) (Details, error) {
	payload, err := s.Payload(ctx, by, q)
	if err != nil {
		return Details{}, err
	}
	whole := mask(payload)
	d := Details{Page: page, HasSecrets: whole != string(payload)}
	if reveal {
		whole = string(payload)
	}
	d.Pages = (len(whole) + detailsPageBytes - 1) / detailsPageBytes
	if page < 1 || page > d.Pages {
		return Details{}, fault.Invalid("page", "page must be from 1 to %d", d.Pages)
	}
	d.Text = whole[pageStart(whole, page):pageStart(whole, page+1)]
	return d, nil
}

func mask(payload []byte) string {
	if json.Valid(payload) {
		return string(redact.JSON(payload))
	}
	return redact.Text(string(payload))
}

// pageStart is the offset of a page, which splits no character.
func pageStart(whole string, page int) int {
	at := (page - 1) * detailsPageBytes
	for range utf8.UTFMax - 1 {
		if at > 0 && at < len(whole) && !utf8.RuneStart(whole[at]) {
			at++
		}
	}
	return min(at, len(whole))
}
