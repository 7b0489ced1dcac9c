package hook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"path/filepath"
	"strings"

	"perch/localdev/coding"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// This file decides all that is kept of a tool's input and output.

// maxText bounds a prompt or an output, where the user has opted in to them.
const maxText = 8 << 10

// kept is what may be stored of an event's text.
type kept struct {
	hash, subject string
	outcome       vocab.CallStatus
	// These two are empty unless the user has opted in.
	prompt, output string
}

func keep(e coding.Event, project string, allowed Settings) kept {
	k := kept{hash: inputHash(e.Session, e.Call.Input), subject: subject(e, project), outcome: e.Call.Outcome}
	if allowed.RecordPrompts {
		k.prompt = excerpt(e.Prompt)
	}
	if allowed.RecordOutput {
		k.output = excerpt(string(coding.Unquoted(e.Call.Output)))
	}
	return k
}

// inputHash is the same for the same input in one session. It is keyed with
// the session, so no table of common commands reverses it.
func inputHash(session string, input json.RawMessage) string {
	text := coding.Unquoted(input)
	var fields map[string]any
	if len(text) == 0 || json.Unmarshal(text, &fields) == nil {
		if _, isCommand := fields["command"]; isCommand {
			delete(fields, "description") // a model rewords it while it repeats the command
		}
		text = nil
		if len(fields) > 0 {
			text, _ = json.Marshal(fields) // sorted by key
		}
	}
	mac := hmac.New(sha256.New, []byte(session))
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// program finds the first program of a command line, past `cd DIR &&` and
// variables. It matches only plain words, so that no argument or value passes for one.
var program = text.LazyRegexp(`^\s*(?:cd\s+(?:[\w./~-]+|"[^"\\$` + "`" + `]*"|'[^']*')\s*&&\s*)?` +
	`(?:\w+=(?:[\w./:,@+=-]*|"[^"\\$` + "`" + `]*"|'[^']*')\s+)*([\w./~+-]+)(?:$|[\s;&|])`)

// subject is the file that a call touches or the program that it runs, or "".
func subject(e coding.Event, project string) string {
	command, file := e.Call.Command, e.Call.File
	if command != "" {
		match := program().FindStringSubmatch(text.FirstBytes(command, maxText))
		if match == nil || len(match[1]) > maxName {
			return ""
		}
		return redact.Text(path.Base(match[1]))
	}
	if inside, err := filepath.Rel(project, file); err == nil && file != "" && filepath.IsLocal(inside) {
		file = filepath.ToSlash(inside)
	}
	return excerpt(file)
}

// isErrorKind reports whether a text is the name of a kind of error, such as rate_limit, and no free text.
func isErrorKind(kind string) bool {
	return kind != "" && len(kind) <= 40 && strings.Trim(kind, "abcdefghijklmnopqrstuvwxyz_") == ""
}

// excerpt is s without its secrets, cut to maxText with a mark.
func excerpt(s string) string {
	// Redaction sees past the cut, so that a secret across it is still recognised.
	redacted := redact.Text(text.FirstBytes(s, 2*maxText))
	if len(s) <= maxText {
		return redacted
	}
	return text.FirstBytes(redacted, maxText) + "… [cut]"
}
