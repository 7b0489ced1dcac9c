package redact

import (
	"encoding/json"
	"regexp"
)

var (
	// jsonString matches each string of a JSON text, with the colon after a member's name.
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:\s*)?`)
	secretKey  = regexp.MustCompile(`(?i)(?:` + secretName + `|authorization|cookie)"\s*:\s*$`)
)

// JSON redacts each string in a valid JSON text, and the whole string value of
// a member that is named like a secret. All else keeps its order and spelling.
func JSON(data json.RawMessage) json.RawMessage {
	var out json.RawMessage
	done, secretAt := 0, -1
	for _, at := range jsonString.FindAllIndex(data, -1) {
		literal := data[at[0]:at[1]]
		var text string
		if json.Unmarshal(literal, &text) != nil { // a name and its colon
			if secretKey.Match(literal) {
				secretAt = at[1]
			}
			continue
		}
		clean := Text(text)
		if at[0] == secretAt && text != "" {
			clean = Mark
		}
		if clean != text {
			quoted, _ := json.Marshal(clean) // a string always encodes
			out = append(append(out, data[done:at[0]]...), quoted...)
			done = at[1]
		}
	}
	return append(out, data[done:]...)
}
