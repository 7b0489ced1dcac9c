package redact

import (
	"encoding/json"
	"strings"
)

// JSON redacts each string in a valid JSON text, and every string and number
// under a name that holds a secret. All else keeps its order and spelling.
func JSON(data json.RawMessage) json.RawMessage {
	w := jsonWalk{text: string(data), open: []container{{}}}
	for at := 0; at < len(w.text); {
		at = w.step(at)
	}
	return append(w.out, w.text[w.done:]...)
}

type jsonWalk struct {
	text string
	open []container
	// out is the result for text[:done].
	out  json.RawMessage
	done int
}

// container is an object or array that the walk is in.
type container struct {
	// inherited is the sense that it has from the names above it, and next that of its next value.
	inherited, next sense
	member          string
	// pair is the sense of a name that it holds as a value, as in {"name": "PASSWORD", "value": …}.
	pair sense
}

// step reads the token at a place, and returns its end.
func (w *jsonWalk) step(at int) int {
	in := &w.open[len(w.open)-1]
	switch b := w.text[at]; {
	case b == '{' || b == '[':
		inherited := in.next
		if b == '{' && inherited < bareWord {
			inherited = ordinary
		}
		w.open = append(w.open, container{inherited: inherited, next: inherited})
	case (b == '}' || b == ']') && len(w.open) > 1:
		w.open = w.open[:len(w.open)-1]
	case b == '"':
		end := min(at+1+valueLength(w.text[at+1:], `"`)+1, len(w.text))
		w.visitString(in, at, end)
		return end
	case isDigit(b) || b == '-':
		end := skip(w.text, at, func(b byte) bool { return isDigit(b) || oneOf(b, "+-.eE") })
		count := quantity(w.text[at:end]) && (strings.EqualFold(in.member, "pass") || strings.HasSuffix(in.member, "s")) && in.inherited < bareWord
		if in.next >= bareWord && !count {
			w.replace(at, end, Mark)
		}
		return end
	}
	return at + 1
}

func (w *jsonWalk) visitString(in *container, start, end int) {
	text := strings.TrimSuffix(w.text[start+1:end], `"`)
	if strings.Contains(text, `\`) {
		var unescaped string
		_ = json.Unmarshal([]byte(w.text[start:end]), &unescaped) // it is a string of a valid text
		text = unescaped
	}
	isName := strings.HasPrefix(w.text[skip(w.text, end, isSpace):], ":")
	if !isName && holdsSecret(in.next, text) {
		w.replace(start, end, Mark)
	} else if clean := Text(text); clean != text {
		w.replace(start, end, clean)
	}

	switch {
	case isName && strings.EqualFold(text, "value"):
		in.member, in.next = text, max(in.inherited, in.pair)
	case isName:
		in.member, in.next = text, max(in.inherited, senseOf(text))
	case strings.EqualFold(in.member, "name") || strings.EqualFold(in.member, "key"):
		in.pair = senseOf(text)
	case in.member == "" && strings.HasPrefix(text, "--") && all(text, isWordByte): // a command's arguments
		in.next = max(in.inherited, senseOf(text))
	default:
		in.next = in.inherited
	}
}

// Value redacts a text that stands under a name, as JSON does a member's value.
func Value(name, text string) string {
	if holdsSecret(senseOf(name), text) {
		return Mark
	}
	return Text(text)
}

// holdsSecret judges a whole string by its name.
func holdsSecret(named sense, text string) bool {
	switch {
	case named >= bareWord:
		return text != "" && text != Mark
	case named == perhaps:
		return long(text) && !location(text)
	}
	return named == anyKey && mixedKey(text)
}

func (w *jsonWalk) replace(start, end int, text string) {
	quoted, _ := json.Marshal(text) // a string always encodes
	w.out = append(append(w.out, w.text[w.done:start]...), quoted...)
	w.done = end
}
