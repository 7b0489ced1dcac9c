package chunk

import (
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// block is whole lines of a document. Together, blocks leave out no text.
type block struct {
	// node is nil for text that is not Markdown.
	node       ast.Node
	start, end int
}

// markdownBlocks returns the outermost blocks of a document.
func markdownBlocks(doc string) []block {
	// With no inline parsers and no transformers, links stay text and a table is a paragraph.
	parsers, opened := parser.DefaultBlockParsers(), 0
	for i := range parsers {
		parsers[i].Value = bounded{parsers[i].Value.(parser.BlockParser), &opened}
	}
	root := parser.NewParser(parser.WithBlockParsers(parsers...)).Parse(text.NewReader([]byte(doc)))
	whole := block{node: root, end: len(doc)}
	if parts := whole.parts(doc); parts != nil {
		return parts
	}
	return []block{{end: len(doc)}}
}

// parts divides a list or a quote among the blocks inside it.
func (b block) parts(doc string) (parts []block) {
	if b.node == nil {
		return nil
	}
	for child := b.node.FirstChild(); child != nil && child.Type() == ast.TypeBlock; child = child.NextSibling() {
		at := min(max(child.Pos(), b.start), b.end)
		start := b.start + strings.LastIndexByte(doc[b.start:at], '\n') + 1
		if len(parts) == 0 {
			start = b.start
		} else {
			last := &parts[len(parts)-1]
			start = max(start, last.start)
			last.end = start
		}
		parts = append(parts, block{child, start, b.end})
	}
	return parts
}

// prose tells running text, whose line breaks mean little, from code and tables.
func (b block) prose(doc string) bool {
	return ast.IsParagraph(b.node) && !strings.Contains(doc[b.start:b.end], "|") || b.node != nil && b.node.Kind() == ast.KindTextBlock
}

// These are far beyond what people write. Parsing takes time by the square of
// the depth, and memory by the block.
const maxDepth, maxBlocks = 32, 300_000

// bounded reads markers past maxDepth or maxBlocks as text.
type bounded struct {
	parser.BlockParser
	opened *int
}

func (p bounded) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	// A list that has opened must get its item, and a paragraph is the way out.
	if (len(pc.OpenedBlocks()) >= maxDepth || *p.opened >= maxBlocks) && parent.Kind() != ast.KindList && p.Trigger() != nil {
		return nil, parser.NoChildren
	}
	node, state := p.BlockParser.Open(parent, reader, pc)
	if node != nil {
		*p.opened++
	}
	return node, state
}
