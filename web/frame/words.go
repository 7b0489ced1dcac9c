package frame

import (
	"regexp"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"perch/shared/base/fault"
)

// vocabulary has a form's words for the API's names: the label of each field,
// and the text of each option.
type vocabulary map[string]string

func vocabularyOf(form *html.Node) vocabulary {
	words := vocabulary{}
	add := func(name, label string) {
		label = strings.Join(strings.Fields(label), " ")
		if name != "" && label != "" {
			words[name] = label
		}
	}
	for _, option := range elements(form, atom.Option) {
		add(attribute(option, "value"), ownText(option))
	}
	for _, field := range elements(form, atom.Input, atom.Select, atom.Textarea) {
		add(attribute(field, "name"), attribute(field, "aria-label"))
	}
	for _, label := range elements(form, atom.Label) {
		for _, field := range elements(label, atom.Input, atom.Select, atom.Textarea) {
			if attribute(field, "type") == "radio" {
				add(attribute(field, "value"), ownText(label))
			} else {
				add(attribute(field, "name"), ownText(label))
			}
		}
	}
	return words
}

// ownText is the text of a label or an option, without its fields, hints and marks.
func ownText(node *html.Node) string {
	var text strings.Builder
	for child := range node.ChildNodes() {
		switch {
		case child.Type == html.TextNode:
			text.WriteString(child.Data)
		case (child.DataAtom == atom.Span || child.DataAtom == atom.Code || child.DataAtom == atom.Strong) && attribute(child, "class") == "":
			text.WriteString(ownText(child))
		}
	}
	return text.String()
}

// reword says a domain's message, which is written for the API, in the form's
// words. A name that is also an ordinary word is replaced only where it opens
// the message, and what the message quotes is left as it was typed.
func (words vocabulary) reword(refusal *fault.Error) string {
	opening, rest := "", refusal.Message
	if after, found := strings.CutPrefix(rest, refusal.Field+" "); found && words[refusal.Field] != "" {
		opening, rest = words[refusal.Field]+" ", after
	}
	return opening + regexp.MustCompile(`['"“]?\w+`).ReplaceAllStringFunc(rest, func(name string) string {
		if word, known := words[name]; known && strings.Contains(name, "_") {
			return "“" + word + "”"
		}
		return name
	})
}
