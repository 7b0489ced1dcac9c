package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
)

type attributes []*common.KeyValue

// text returns the first of these attributes that has a plain value.
func (a attributes) text(keys ...string) string {
	for _, key := range keys {
		for _, pair := range a {
			if pair.GetKey() != key {
				continue
			}
			switch v := pair.GetValue().GetValue().(type) {
			case *common.AnyValue_StringValue:
				if text := strings.TrimSpace(v.StringValue); text != "" {
					return text
				}
			case *common.AnyValue_IntValue:
				return strconv.FormatInt(v.IntValue, 10)
			case *common.AnyValue_DoubleValue:
				return strconv.FormatFloat(v.DoubleValue, 'f', -1, 64)
			}
		}
	}
	return ""
}

// whole returns an attribute's value of any shape, as bytes to hash, or "".
func (a attributes) whole(key string) string {
	for _, pair := range a {
		if pair.GetKey() == key {
			encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(pair.GetValue()) // it has just been decoded
			return string(encoded)
		}
	}
	return ""
}

func (a attributes) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(a, func(pair *common.KeyValue) bool { return strings.HasPrefix(pair.GetKey(), prefix) })
}

// numbers reads amounts, which some senders write as strings, and remembers the first that is none.
type numbers struct {
	attributes
	bad string
}

// amount returns the first of these attributes that is there, or 0.
func (n *numbers) amount(keys ...string) float64 {
	text := n.text(keys...)
	if text == "" {
		return 0
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !isAmount(value) {
		if n.bad == "" {
			n.bad = keys[0] + " must be a number from 0"
		}
		return 0
	}
	return value
}

// isAmount refuses NaN too.
func isAmount(value float64) bool { return value >= 0 && value < 1<<53 }

// idText returns a trace or span id of size bytes in hex, or "" if it is missing or malformed.
func idText(id []byte, size int) string {
	// OTLP's JSON has ids in hex, which protojson has read as base64. Encoding them again gives the hex back.
	if len(id) == size*3/2 {
		id, _ = hex.DecodeString(base64.StdEncoding.EncodeToString(id))
	}
	if len(id) != size || slices.Max(id) == 0 {
		return ""
	}
	return hex.EncodeToString(id)
}

// timeOf gives the zero time, which stands for the time of receipt, where the sender gave none.
func timeOf(unixNano uint64) time.Time {
	if unixNano == 0 || unixNano > math.MaxInt64 {
		return time.Time{}
	}
	return time.Unix(0, int64(unixNano)).UTC()
}
