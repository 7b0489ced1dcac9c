package text_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"perch/shared/base/text"
)

func decoderOf(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
}

// rebuild decodes a value by walking it.
func rebuild(v text.JSONValue) (value any) {
	object, list := map[string]any{}, []any{}
	for name, member := range v.Entries() {
		list = append(list, rebuild(member))
		object[name.String()] = list[len(list)-1]
	}
	switch v.First() {
	case '{':
		return object
	case '[':
		return list
	case '"':
		return v.String()
	}
	_ = decoderOf(v.Bytes()).Decode(&value)
	return value
}

func FuzzAWalkSeesWhatTheDecoderDoes(f *testing.F) {
	for _, seed := range []string{` {"a\"]" : [1, -2.5e3, {"":null}, [], "\\"], "b\u00e9":true} `, `"x"`, `7`, ``, `[`, `{"a`, `{"a":}]`, `[}{]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, tokens := rebuild(text.WalkJSON(data)), 0
		for range text.JSONTokens(data) {
			tokens++
		}
		if !json.Valid(data) || !utf8.Valid(data) {
			return
		}
		var want any
		if err := decoderOf(data).Decode(&want); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v (%v)", got, want, err)
		}
		decoder := decoderOf(data)
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			if token != json.Delim(']') && token != json.Delim('}') {
				tokens--
			}
		}
		if tokens != 0 {
			t.Errorf("the count of tokens is off by %d", tokens)
		}
	})
}
