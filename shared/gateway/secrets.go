package gateway

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/text"

	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

var jsonString = text.LazyRegexp(`"(?:[^"\\]|\\.)*"`)

// hideSecrets takes secrets out of what a server says, as one that repeats its
// request in an error message would otherwise hand them to the model.
func hideSecrets(said mcp.Object, secrets []string) mcp.Object {
	if len(secrets) == 0 || said == nil {
		return said
	}
	concealed := make(mcp.Object, len(said))
	for field, value := range said {
		concealed[field] = hideInJSON(value, secrets)
	}
	return concealed
}

func hideInJSON(value json.RawMessage, secrets []string) json.RawMessage {
	if len(secrets) == 0 || !escapesLetters(value) && !slices.ContainsFunc(secrets, func(secret string) bool { return mayHold(value, secret) }) {
		return value
	}
	forms := formsOf(secrets)
	return jsonString().ReplaceAllFunc(value, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // it is part of valid JSON
		if hidden := upstream.Hide(text, forms); hidden != text {
			return mcp.Encode(hidden)
		}
		return quoted
	})
}

// formsOf adds the ways in which a secret is written in a URL, or in JSON that is itself a text.
func formsOf(secrets []string) (forms []string) {
	for _, secret := range secrets {
		forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), strings.ReplaceAll(secret, "/", `\/`))
		forms = append(forms, strings.Fields(secret)...)
	}
	return forms
}

// mayHold spares most results from being decoded. Each form of a word keeps its
// longest run of letters and digits as it is, unless the JSON escapesLetters.
func mayHold(value json.RawMessage, secret string) bool {
	for word := range strings.FieldsSeq(secret) {
		longest := ""
		for run := range strings.FieldsFuncSeq(word, isNotAlphanumeric) {
			if len(run) > len(longest) {
				longest = run
			}
		}
		if bytes.Contains(value, []byte(longest)) {
			return true
		}
	}
	return false
}

// escapesLetters reports whether JSON writes a letter or a digit as \u00XX, as no usual encoder does.
func escapesLetters(value []byte) bool {
	for {
		_, rest, found := bytes.Cut(value, []byte(`\u00`))
		if !found || len(rest) < 2 {
			return false
		}
		if code, err := strconv.ParseUint(string(rest[:2]), 16, 8); err == nil && !isNotAlphanumeric(rune(code)) {
			return true
		}
		value = rest
	}
}

func isNotAlphanumeric(r rune) bool {
	return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
}

// hideInError returns err itself, unless it repeats a secret.
func hideInError(err error, secrets []string) error {
	if err == nil {
		return nil
	}
	if answer, ok := mcp.AsError(err); ok {
		answer.Message, answer.Data = upstream.Hide(answer.Message, formsOf(secrets)), hideInJSON(answer.Data, secrets)
	}
	if hidden := upstream.Hide(err.Error(), formsOf(secrets)); hidden != err.Error() {
		return reworded{text: hidden, cause: err}
	}
	return err
}

// reworded is an error with another text, which is still of its cause's kind.
type reworded struct {
	text  string
	cause error
}

func (e reworded) Error() string { return e.text }

func (e reworded) Unwrap() error { return e.cause }

func hideInLists(lists upstream.Lists, secrets []string) upstream.Lists {
	if len(secrets) == 0 {
		return lists
	}
	var hidden upstream.Lists
	_ = json.Unmarshal(hideInJSON(mcp.Encode(lists), secrets), &hidden) // only the insides of strings have changed
	return hidden
}
