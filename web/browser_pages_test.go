//go:build integration

package web_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// screenshots names a folder in which to save a picture of each page inspected.
const screenshots = "PERCH_TEST_SCREENSHOTS"

// TestIntegrationEveryPageIsAccessible opens a page of each route at both
// widths and in both themes.
func TestIntegrationEveryPageIsAccessible(t *testing.T) {
	s := newSite(t)
	if os.Getenv(screenshots) == "" {
		s.fill(strings.Repeat("W", 120)) // a word that no column has room for
	} else {
		s.fill("")
	}
	b := openTab(t, s.URL)
	b.open("/login")
	b.inspect("/login")
	b.do(`document.body.append(document.createElement("button"))`)
	if len(b.accessibilityFindings()) == 0 {
		t.Fatal("axe-core finds nothing wrong with a button that has no name")
	}
	b.signInAs(s, s.person)

	routeOf, seen := s.routeOf(), map[string]bool{"GET /usage.csv": true, "GET /knowledge/file": true, "GET /setup/arrival": true, "GET /embeddings": true, "GET /embeddings/search": true, "GET /agents/{id}/runs/{run...}": true}
	pages := s.crawlAll()
	// The fullest page stands for its route.
	for _, address := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(pages))), func(a, b string) int { return len(pages[b].Source) - len(pages[a].Source) }) {
		if route := routeOf(http.MethodGet, address); !seen[route] {
			seen[route] = true
			b.open(address)
			b.inspect(cmp.Or(strings.TrimPrefix(route, "GET "), address))
		}
	}
}

var notWord = regexp.MustCompile(`\W+`)

// inspect fails the test if the page is wider than the screen, or axe-core finds
// something serious on it. Folded parts are opened for that.
func (b *tab) inspect(name string) {
	b.t.Helper()
	looks := []struct {
		width int64
		theme string
	}{{1280, "light"}, {375, "dark"}, {375, "light"}, {1280, "dark"}}
	if folder := os.Getenv(screenshots); folder != "" {
		for _, look := range looks {
			b.show(look.width, look.theme)
			file := fmt.Sprintf("%d-%s-%s.png", look.width, look.theme, cmp.Or(strings.Trim(notWord.ReplaceAllString(name, "-"), "-"), "overview"))
			if err := os.WriteFile(filepath.Join(folder, file), run(b, chromedp.FullScreenshot(100)), 0o600); err != nil {
				b.t.Fatal(err)
			}
		}
	}
	b.do(`for (const fold of document.querySelectorAll("details")) fold.open = true`)
	// Widths change the layout and themes the colours, so two looks cover all four.
	for _, look := range looks[:2] {
		b.show(look.width, look.theme)
		if over := eval[int](b, `document.documentElement.scrollWidth - innerWidth`); over > 0 {
			b.t.Errorf("%s is %d px wider than a screen of %d", name, over, look.width)
		}
		b.checkAccessibility(fmt.Sprintf("%s, %s at %d px", name, look.theme, look.width))
	}
	b.show(1280, "light")
}

func (b *tab) checkAccessibility(name string) {
	b.t.Helper()
	for _, finding := range b.accessibilityFindings() {
		b.t.Errorf("%s: %s", name, finding)
	}
}

func (b *tab) show(width int64, theme string) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(width, 920))
	b.systemTheme(theme)
}
