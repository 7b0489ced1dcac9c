package manual

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

const root = "../.."

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s matches nothing: %v", pattern, err)
	}
	return paths
}

func linksAndAnchors(t *testing.T, path string) (links, anchors []string) {
	t.Helper()
	page := goldmark.New(goldmark.WithParserOptions(parser.WithAutoHeadingID())).Parser().Parse(text.NewReader(read(t, path)))
	_ = ast.Walk(page, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if id, ok := node.AttributeString("id"); ok {
			anchors = append(anchors, string(id.([]byte)))
		}
		if link, ok := node.(*ast.Link); ok && entering {
			links = append(links, string(link.Destination))
		}
		if image, ok := node.(*ast.Image); ok && entering {
			links = append(links, string(image.Destination))
		}
		return ast.WalkContinue, nil
	})
	return links, anchors
}

func TestLinksLeadSomewhereAndEveryPageIsLinked(t *testing.T) {
	pages, linked := append(glob(t, "*.md"), glob(t, "docs/*.md")...), map[string]bool{filepath.Join(root, "README.md"): true}
	for _, page := range pages {
		links, _ := linksAndAnchors(t, page)
		for _, link := range links {
			to, err := url.Parse(link)
			if err != nil {
				t.Fatalf("%s: %v", page, err)
			}
			if to.IsAbs() {
				continue
			}
			target := page
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(page), to.Path)
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if to.Fragment != "" {
				if _, anchors := linksAndAnchors(t, target); !slices.Contains(anchors, to.Fragment) {
					t.Errorf("%s links to %s, which has no such heading", page, link)
				}
			}
		}
	}
	for _, page := range pages {
		if !linked[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	documented := string(read(t, filepath.Join(root, "docs/settings.md")))
	for _, source := range glob(t, "shared/base/settings/*.go") {
		for _, match := range regexp.MustCompile(`\("([A-Z_]{4,})"[,)]`).FindAllSubmatch(read(t, source), -1) {
			if !strings.HasSuffix(source, "_test.go") && !strings.Contains(documented, "`"+string(match[1])+"`") {
				t.Errorf("docs/settings.md lacks %s", match[1])
			}
		}
	}
}
