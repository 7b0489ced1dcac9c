package yamlfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func same(a, b *yaml.Node) bool {
	return a == b || a.Kind == b.Kind && a.Value == b.Value && a.Tag == b.Tag && slices.EqualFunc(a.Content, b.Content, same)
}

func valuesByKey(mapping *yaml.Node) map[string]*yaml.Node {
	values := make(map[string]*yaml.Node, len(mapping.Content)/2)
	for key, value := range Pairs(mapping) {
		values[key.Value] = value
	}
	return values
}

func indentOf(root *yaml.Node) int {
	for key, value := range Pairs(root) {
		if isBlock(value, yaml.MappingNode) && value.Content[0].Column > key.Column {
			return value.Content[0].Column - key.Column
		}
	}
	return 2
}

func isBlock(node *yaml.Node, kind yaml.Kind) bool {
	return node.Kind == kind && node.Style&yaml.FlowStyle == 0 && len(node.Content) > 0
}

// splicer rewrites lines in place. It works from the end of the file, and
// leaves an emptied slot for each line that goes, so line numbers hold.
type splicer struct {
	lines  []string
	indent int
	// err is why some entry could not be encoded.
	err error
}

// mapping rewrites the entries that differ between two block mappings, if it can.
func (s *splicer) mapping(before, after *yaml.Node) bool {
	if !isBlock(before, yaml.MappingNode) || !isBlock(after, yaml.MappingNode) {
		return false
	}
	added, unmatched := &yaml.Node{Kind: yaml.MappingNode}, valuesByKey(after)
	lastKey := before.Content[len(before.Content)-2]
	end := s.endOf(lastKey.Line, lastKey.Column-1, before.Content[len(before.Content)-1])
	for i := len(before.Content) - 2; i >= 0; i -= 2 {
		key, old := before.Content[i], before.Content[i+1]
		value := unmatched[key.Value]
		delete(unmatched, key.Value)
		if key.Line > len(s.lines) || key.Column > len(s.lines[key.Line-1]) {
			return false // the file is not UTF-8
		}
		if value != nil && (same(old, value) || s.mapping(old, value) || s.sequence(old, value)) {
			continue
		}
		lead, text := s.lines[key.Line-1][:key.Column-1], ""
		if value != nil {
			bare := *key
			bare.HeadComment, bare.FootComment = "", "" // those lines stay where they are
			text = lead + s.render(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{&bare, value}}, len(lead))
		}
		s.put(key.Line, s.endOf(key.Line, len(lead), old), text)
	}
	for key, value := range Pairs(after) {
		if unmatched[key.Value] != nil {
			added.Content = append(added.Content, key, value)
		}
	}
	s.add(end, added, lastKey.Column-1)
	return true
}

// sequence rewrites the items that differ between two block sequences, if it can.
func (s *splicer) sequence(before, after *yaml.Node) bool {
	if !isBlock(before, yaml.SequenceNode) || !isBlock(after, yaml.SequenceNode) || len(after.Content) < len(before.Content) {
		return false
	}
	first, last := before.Content[0], before.Content[len(before.Content)-1]
	if last.Line > len(s.lines) {
		return false // the file's lines do not end in \n
	}
	dash := strings.IndexByte(s.lines[first.Line-1], '-')
	if dash < 0 || strings.TrimSpace(s.lines[first.Line-1][:dash]) != "" {
		return false
	}
	end := s.endOf(last.Line, dash+1, last)
	for i, old := range slices.Backward(before.Content) {
		if item := *after.Content[i]; !same(old, &item) && !s.mapping(old, &item) {
			item.HeadComment = ""
			text := s.render(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{&item}}, dash)
			s.put(old.Line, s.endOf(old.Line, dash+1, old), strings.Repeat(" ", dash)+text)
		}
	}
	s.add(end, &yaml.Node{Kind: yaml.SequenceNode, Content: after.Content[len(before.Content):]}, dash)
	return true
}

// endOf returns the last line of an entry that starts on a line, at an
// indentation, and has this value. Comments that follow it are not part of it.
func (s *splicer) endOf(start, indent int, value *yaml.Node) int {
	deepest := value
	for len(deepest.Content) > 0 {
		deepest = deepest.Content[len(deepest.Content)-1]
	}
	end, textDepth := start, 0 // the indentation of a | or > text, in which # starts no comment
	for n := start + 1; n <= len(s.lines); n++ {
		line := s.lines[n-1]
		text, depth := strings.TrimSpace(line), len(line)-len(strings.TrimLeft(line, " "))
		if textDepth == 0 && text != "" && n > deepest.Line && deepest.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			textDepth = max(depth, indent+1)
		}
		inText := textDepth > 0 && depth >= textDepth
		switch {
		case text == "", text[0] == '#' && !inText:
		case depth > indent, n <= deepest.Line, value.Style&yaml.FlowStyle != 0 && strings.ContainsAny(text[:1], "]}"):
			end = n
		default:
			return end
		}
	}
	return end
}

// render encodes a node whose first line is already indented, without the comments that follow it.
func (s *splicer) render(node *yaml.Node, indent int) string {
	for last := node; len(last.Content) > 0; last = last.Content[len(last.Content)-1] {
		for _, child := range last.Content[max(0, len(last.Content)-2):] {
			child.FootComment = ""
		}
	}
	text, err := encode(s.indent, node)
	if err == nil && strings.Count(text, "\n")*indent > maxEncodedBytes {
		err = errTooLong
	}
	if err != nil {
		s.err = err
		return ""
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		if out.Len() > 0 && line != "\n" {
			out.WriteString(strings.Repeat(" ", indent))
		}
		out.WriteString(line)
	}
	if strings.HasSuffix(s.lines[0], "\r\n") {
		return strings.ReplaceAll(out.String(), "\n", "\r\n")
	}
	return out.String()
}

// put replaces the lines from first to last, counted from 1.
func (s *splicer) put(first, last int, text string) {
	if !strings.HasSuffix(s.lines[last-1], "\n") && s.lines[last-1] != "" {
		text = strings.TrimSuffix(text, "\n")
	}
	clear(s.lines[first-1 : last])
	s.lines[first-1] = text
}

// add writes the entries of a node after a line.
func (s *splicer) add(after int, node *yaml.Node, indent int) {
	if len(node.Content) == 0 || after > len(s.lines) {
		return
	}
	if text := strings.Join(s.lines[:after], ""); text != "" && !strings.HasSuffix(text, "\n") {
		s.lines[after-1] += "\n"
	}
	s.lines[after-1] += strings.Repeat(" ", indent) + s.render(node, indent)
}
