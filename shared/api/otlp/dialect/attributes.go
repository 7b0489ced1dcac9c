package dialect

import (
	"encoding/base64"
	"encoding/hex"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"

	"perch/shared/base/text"
)

type attribute struct {
	key   string
	value *common.AnyValue
	// taken is set once a dialect has read it, so that it is not kept a second time.
	taken bool
}

// attributes are searched in turn, which for a span's few is faster than a map.
type attributes []attribute

// appendAttributes leaves out those with no value, which JavaScript sends for undefined.
func appendAttributes(a attributes, pairs []*common.KeyValue) attributes {
	for _, pair := range pairs {
		if pair.GetValue().GetValue() != nil {
			a = append(a, attribute{key: pair.GetKey(), value: pair.GetValue()})
		}
	}
	return a
}

// peek returns the first of these attributes that is not empty, as text.
func (a attributes) peek(keys ...string) string {
	for _, key := range keys {
		for i := range a {
			if a[i].key != key {
				continue
			}
			if value := textOf(a[i].value); value != "" {
				return value
			}
		}
	}
	return ""
}

// take is peek for attributes that all say the same. None of them is then taken again, or kept as an attribute.
func (a attributes) take(keys ...string) (value string) {
	for _, key := range keys {
		for i := range a {
			if a[i].key != key || a[i].taken {
				continue
			}
			a[i].taken = true
			if value == "" {
				value = textOf(a[i].value)
			}
		}
	}
	return value
}

func (a attributes) has(keys ...string) bool {
	return slices.ContainsFunc(a, func(each attribute) bool { return slices.Contains(keys, each.key) })
}

func (a attributes) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(a, func(each attribute) bool { return strings.HasPrefix(each.key, prefix) })
}

// takeList takes a list that was flattened into keys such as prefix0.role. It
// returns the items in order, each with the rest of its keys.
func (a attributes) takeList(prefix string) []attributes {
	items := map[int]attributes{}
	for i := range a {
		rest, found := strings.CutPrefix(a[i].key, prefix)
		if !found {
			continue
		}
		digits, key, _ := strings.Cut(rest, ".")
		if index, err := strconv.Atoi(digits); err == nil {
			a[i].taken = true
			items[index] = append(items[index], attribute{key: key, value: a[i].value})
		}
	}
	var list []attributes
	for _, index := range slices.Sorted(maps.Keys(items)) {
		list = append(list, items[index])
	}
	return list
}

// fingerprint identifies attributes by all that they say, in any order.
func (a attributes) fingerprint() string {
	parts := make([]string, len(a))
	for i, each := range a {
		parts[i] = each.key + "=" + textOf(each.value)
	}
	slices.Sort(parts)
	return text.Hash(parts...)
}

// textOf returns a string as it is, and any other value as JSON.
func textOf(value *common.AnyValue) string {
	switch v := value.GetValue().(type) {
	case nil:
		return ""
	case *common.AnyValue_StringValue:
		return v.StringValue
	case *common.AnyValue_IntValue:
		return strconv.FormatInt(v.IntValue, 10)
	case *common.AnyValue_DoubleValue:
		return strconv.FormatFloat(v.DoubleValue, 'f', -1, 64)
	}
	return string(text.MustJSON(plain(value)))
}

// plain returns a value in the types that encode as JSON.
func plain(value *common.AnyValue) any {
	switch v := value.GetValue().(type) {
	case *common.AnyValue_StringValue:
		return v.StringValue
	case *common.AnyValue_BoolValue:
		return v.BoolValue
	case *common.AnyValue_IntValue:
		return v.IntValue
	case *common.AnyValue_DoubleValue:
		if math.IsNaN(v.DoubleValue) || math.IsInf(v.DoubleValue, 0) {
			return textOf(value)
		}
		return v.DoubleValue
	case *common.AnyValue_BytesValue:
		return v.BytesValue
	case *common.AnyValue_ArrayValue:
		items := []any{}
		for _, item := range v.ArrayValue.GetValues() {
			items = append(items, plain(item))
		}
		return items
	case *common.AnyValue_KvlistValue:
		members := map[string]any{}
		for _, pair := range v.KvlistValue.GetValues() {
			members[pair.GetKey()] = plain(pair.GetValue())
		}
		return members
	}
	return nil
}

// The sizes of ids, in bytes.
const (
	traceIDSize = 16
	spanIDSize  = 8
)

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

// madeID returns an id of size bytes that is the same for the same parts.
func madeID(size int, parts ...string) string { return text.SHA256(text.Hash(parts...))[:2*size] }

// timeOf gives the zero time where the sender gave none.
func timeOf(unixNano uint64) time.Time {
	if unixNano == 0 || unixNano > math.MaxInt64 {
		return time.Time{}
	}
	return time.Unix(0, int64(unixNano)).UTC()
}
