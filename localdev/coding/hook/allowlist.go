package hook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"perch/localdev/config"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet"
)

// This file decides all that is kept of a tool's input and output.

// maxText bounds a prompt or an output, where the user has opted in to them.
const maxText = 8 << 10

// kept is what may be stored of an event's text.
type kept struct {
	hash, subject string
	outcome       fleet.CallStatus
	// These two are empty unless the user has opted in.
	prompt, output string
}

func keep(e event, project string, allowed config.Hooks) kept {
	k := kept{hash: inputHash(e.Session, e.Input), subject: subject(e.Tool, e.Input, project), outcome: e.outcome()}
	if allowed.RecordPrompts {
		k.prompt = excerpt(e.Prompt)
	}
	if allowed.RecordOutput {
		k.output = excerpt(cmp.Or(e.Error, string(unquoted(e.Output))))
	}
	return k
}

// unquoted returns the text inside a JSON string, in which Cursor wraps some values, and any other value as it is.
func unquoted(value json.RawMessage) []byte {
	var text string
	if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

// inputHash is the same for the same input in one session. It is keyed with
// the session, so no table of common commands reverses it.
func inputHash(session string, input json.RawMessage) string {
	text := unquoted(input)
	var fields map[string]any
	if len(text) == 0 || json.Unmarshal(text, &fields) == nil {
		if _, isCommand := fields["command"]; isCommand {
			delete(fields, "description") // a model rewords it while it repeats the command
		}
		if text = nil; len(fields) > 0 {
			text, _ = json.Marshal(fields) // sorted by key
		}
	}
	mac := hmac.New(sha256.New, []byte(session))
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

var shellTools = []string{"bash", "shell", "powershell", "exec_command", "run_in_terminal"}

// program finds the first program of a command line, past `cd DIR &&` and
// variables. It matches only plain words, so that no argument or value passes for one.
var program = regexp.MustCompile(`^\s*(?:cd\s+(?:[\w./~-]+|"[^"\\$` + "`" + `]*"|'[^']*')\s*&&\s*)?` +
	`(?:\w+=(?:[\w./:,@+=-]*|"[^"\\$` + "`" + `]*"|'[^']*')\s+)*([\w./~+-]+)(?:$|[\s;&|])`)

// subject is the file that a call touches or the program that it runs, or "".
func subject(tool string, input json.RawMessage, project string) string {
	var in struct {
		Command  string `json:"command"`
		File     string `json:"file_path"`
		CodeFile string `json:"filePath"`
		Notebook string `json:"notebook_path"`
	}
	_ = json.Unmarshal(unquoted(input), &in) // input of another shape has no subject
	if slices.Contains(shellTools, strings.ToLower(tool)) {
		if match := program.FindStringSubmatch(in.Command); match != nil && len(match[1]) <= maxName {
			return redact.Text(path.Base(match[1]))
		}
		return ""
	}
	file := cmp.Or(in.File, in.CodeFile, in.Notebook)
	if inside, err := filepath.Rel(project, file); err == nil && file != "" && filepath.IsLocal(inside) {
		file = filepath.ToSlash(inside)
	}
	return excerpt(file)
}

// outcome says how a finished call went.
func (e event) outcome() fleet.CallStatus {
	switch {
	case e.FailureType == "timeout":
		return fleet.CallTimeout
	case e.Name == postToolFailure:
		return fleet.CallError
	}
	// Codex and Cursor report a command that failed as a call that finished.
	var result struct {
		Code       int  `json:"exit_code"`
		CursorCode int  `json:"exitCode"`
		IsError    bool `json:"isError"`
	}
	_ = json.Unmarshal(unquoted(e.Output), &result) // output of another shape tells of no failure
	if result.Code != 0 || result.CursorCode != 0 || result.IsError {
		return fleet.CallError
	}
	return fleet.CallSuccess
}

// errorKind matches the name of a kind of error, such as rate_limit, and no free text.
var errorKind = regexp.MustCompile(`^[a-z_]{1,40}$`)

// excerpt is s without its secrets, cut to maxText with a mark.
func excerpt(s string) string {
	// Redaction sees past the cut, so that a secret across it is still recognised.
	redacted := redact.Text(text.FirstBytes(s, 2*maxText))
	if len(s) <= maxText {
		return redacted
	}
	return text.FirstBytes(redacted, maxText) + "… [cut]"
}
