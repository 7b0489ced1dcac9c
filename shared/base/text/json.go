package text

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// JSON is json.Marshal, but leaves <, > and & as they are.
func JSON(value any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// MustJSON is JSON for plain structs and for JSON that was parsed before. Only
// a bug can make those fail, so it panics.
func MustJSON(value any) []byte {
	data, err := JSON(value)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return data
}

// CanonicalJSON is the same for JSON texts that differ only in spacing and in the order of members.
func CanonicalJSON(data json.RawMessage) json.RawMessage {
	var value any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if dec.Decode(&value) != nil {
		return data
	}
	return MustJSON(value)
}
