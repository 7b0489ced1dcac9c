package mcp

import (
	"perch/shared/base/fault"
	"perch/shared/base/input"
	"perch/shared/base/text"
)

// The limits on one request, whose parts may be decoded into maps.
const (
	MaxValues = input.MaxValues
	MaxDepth  = 500
)

// CheckSize refuses a request that would take too much memory to decode.
func CheckSize(request []byte) error {
	if len(request) <= MaxDepth { // each value and each level takes a byte at least
		return nil
	}
	values := 0
	for _, depth := range text.JSONTokens(request) {
		values++
		if values > MaxValues {
			return fault.TooLarge("", "The request has too many keys and values; the limit is %d", MaxValues)
		}
		if depth > MaxDepth {
			return fault.TooLarge("", "The request is nested too deeply; the limit is %d levels", MaxDepth)
		}
	}
	return nil
}
