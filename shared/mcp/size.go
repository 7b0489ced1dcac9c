package mcp

import (
	"perch/shared/base/fault"
	"perch/shared/base/rawjson"
)

// Decoding takes up to a few hundred bytes for each value, however short it is written.
const (
	MaxValues = 250_000
	MaxDepth  = 500
)

// CheckSize refuses a request that would take too much memory to decode.
func CheckSize(request []byte) error {
	values := 0
	for _, depth := range rawjson.Tokens(request) {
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
