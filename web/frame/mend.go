package frame

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// mend finishes a page whose form is being shown again. It works on the page as
// rendered, so that no form has to say its labels or its secrets a second time.
// It returns the page, and the refusal's message in the form's words.
func (r *Request) mend(content string) (page, message string, err error) {
	main := &html.Node{Type: html.ElementNode, Data: "main", DataAtom: atom.Main}
	nodes, err := html.ParseFragment(strings.NewReader(content), main)
	if err != nil {
		return "", "", fmt.Errorf("parse page: %w", err)
	}
	for _, node := range nodes {
		main.AppendChild(node)
	}
	var words vocabulary
	for _, form := range elements(main, atom.Form) {
		if attribute(form, "method") == "post" && r.returnedTo(attribute(form, "action")) {
			words = vocabularyOf(form)
			r.keepSecrets(form)
			break
		}
	}
	if refusal := r.returned.refusal; refusal != nil {
		message = words.reword(refusal)
	}
	for _, span := range elements(main, atom.Span) {
		if attribute(span, "id") == "field-error" && span.FirstChild != nil {
			span.FirstChild.Data = message
		}
	}
	var mended strings.Builder
	for node := range main.ChildNodes() {
		if err := html.Render(&mended, node); err != nil {
			return "", "", fmt.Errorf("write page: %w", err)
		}
	}
	return mended.String(), message, nil
}

func elements(within *html.Node, tags ...atom.Atom) (found []*html.Node) {
	for node := range within.Descendants() {
		if slices.Contains(tags, node.DataAtom) {
			found = append(found, node)
		}
	}
	return found
}

func attributeIndex(node *html.Node, name string) int {
	return slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func attribute(node *html.Node, name string) string {
	if i := attributeIndex(node, name); i >= 0 {
		return node.Attr[i].Val
	}
	return ""
}

func removeAttribute(node *html.Node, name string) {
	if i := attributeIndex(node, name); i >= 0 {
		node.Attr = slices.Delete(node.Attr, i, i+1)
	}
}

func setAttribute(node *html.Node, name, value string) {
	removeAttribute(node, name)
	node.Attr = append(node.Attr, html.Attribute{Key: name, Val: value})
}
