package redact

import (
	"encoding/json"
	"regexp"
)

var (
	// jsonString matches each string of a JSON text, and what follows a member's
	// name: its colon, and the bracket of an array, in which headers keep their values.
	jsonString = regexp.MustCompile(`("(?:[^"\\]|\\.)*")(\s*:\s*(?:\[\s*)?)?`)
	secretKey  = regexp.MustCompile(`(?i)(?:` + secretName + `|authorization|cookie)$`)
)

// JSON redacts each string in a valid JSON text, and the whole string value of
// a member that is named like a secret. All else keeps its order and spelling.
func JSON(data json.RawMessage) json.RawMessage {
	var out json.RawMessage
	done, secretAt := 0, -1
	for _, at := range jsonString.FindAllSubmatchIndex(data, -1) {
		start, end, isName := at[2], at[3], at[4] >= 0
		var text string
		_ = json.Unmarshal(data[start:end], &text) // it is a string of a valid text
		clean := Text(text)
		if isName && secretKey.MatchString(text) {
			secretAt = at[1]
		} else if start == secretAt && text != "" {
			clean = Mark
		}
		if clean != text {
			quoted, _ := json.Marshal(clean) // a string always encodes
			out = append(append(out, data[done:start]...), quoted...)
			done = end
		}
	}
	return append(out, data[done:]...)
}
