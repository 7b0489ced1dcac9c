package paging

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// Sized is a row that tells how much of a page it takes, which saves encoding it to find out.
type Sized interface {
	// ReplyBytes is no less than the size of the row's JSON in a reply.
	ReplyBytes() int
}

func sizeOf(row any) (int, error) {
	if sized, ok := row.(Sized); ok {
		return sized.ReplyBytes(), nil
	}
	encoded, err := json.Marshal(row)
	if err != nil {
		return 0, fmt.Errorf("measure row: %w", err)
	}
	return len(encoded), nil
}

// TextBytes is no less than what texts take inside JSON strings.
func TextBytes(texts ...string) (size int) {
	const escape = len(`\u003c`)
	for _, text := range texts {
		for _, r := range text {
			switch r {
			case '"', '\\', '\n':
				size += 2
			case '<', '>', '&', '\u2028', '\u2029', utf8.RuneError:
				size += escape
			default:
				if r < ' ' {
					size += escape
				} else {
					size += utf8.RuneLen(r)
				}
			}
		}
	}
	return size
}
