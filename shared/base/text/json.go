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
