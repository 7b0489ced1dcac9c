//go:build integration

package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/app/apptest"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// patience is how long a busy machine may take over one step.
const patience = 45 * time.Second

// tab is a page of a real Chromium. An error in its console fails the test.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string

	mu       sync.Mutex
	errors   []string
	expected []string
}

func openTab(t *testing.T, base string) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("these tests need Chromium, which .ci/parts/browser.sh installs: %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(2*patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{t: t, ctx: ctx, base: base}
	t.Cleanup(func() {
		b.checkConsole()
		closeTab()
		stopBrowser()
	})
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.IsException()) {
				b.mu.Lock()
				b.errors = append(b.errors, m.Text+" at "+m.URL)
				b.mu.Unlock()
			}
		}
	}()
	return b
}

// allow excuses the console errors that hold text, such as a status that the story provokes.
func (b *tab) allow(text string) { b.expected = append(b.expected, text) }

func (b *tab) checkConsole() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, message := range b.errors {
		if !slices.ContainsFunc(b.expected, func(text string) bool { return strings.Contains(message, text) }) {
			b.t.Errorf("console: %s", message)
		}
	}
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

func eval[T any](b *tab, script string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

func (b *tab) do(script string) {
	b.t.Helper()
	eval[bool](b, "{"+script+"}; true")
}

// until waits for a condition in JavaScript, across any loads of a page.
func (b *tab) until(condition string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for {
		if met, _ := chromedp.Run(ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && !!(`+condition+`)`)); met {
			return
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-ctx.Done():
			b.t.Fatalf("never true: %s\nthe page says: %s", condition, eval[string](b, `location.href + "\n" + document.body.innerText`))
		}
	}
}

// sees waits until something that matches a selector shows text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))`, selector, text))
}

func (b *tab) open(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.base+path))
}

// click uses the mouse on the first match, as a person would.
func (b *tab) click(selector string) {
	b.t.Helper()
	at := b.middleOf(selector)
	run(b, chromedp.MouseClickXY(at[0], at[1]))
}

// middleOf waits for the first match to show, and scrolls to it.
func (b *tab) middleOf(selector string) [2]float64 {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)?.checkVisibility()`, selector))
	return eval[[2]float64](b, fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "center"});
		const [box] = e.getClientRects();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector))
}

func (b *tab) press(keys string, options ...chromedp.KeyOption) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys, options...))
}

func (b *tab) signIn(key string) {
	b.t.Helper()
	b.open("/login")
	b.click("[name=api_key]")
	b.press(key + "\r")
	b.until(`document.querySelector(".side")`)
}

// signInAs signs in by a link, as someone would on a second device.
func (b *tab) signInAs(s *site, person apptest.Person) {
	b.t.Helper()
	b.open(apptest.Must(s.Access.OwnLink(b.t.Context(), person.Principal)).URL(""))
	b.click("main button")
	b.until(`document.querySelector(".side")`)
}

// poll does at once what the page does every 10 s and on coming into view.
func (b *tab) poll() {
	b.t.Helper()
	b.do(`document.dispatchEvent(new Event("visibilitychange"))`)
}

func (b *tab) systemTheme(theme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// saveDownloadsIn returns the folder.
func (b *tab) saveDownloadsIn(folder string) string {
	b.t.Helper()
	if _, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}); err != nil {
		b.t.Fatal(err)
	}
	return folder
}

// accessibilityFindings returns what axe-core finds serious or critical.
func (b *tab) accessibilityFindings() []string {
	b.t.Helper()
	if !eval[bool](b, `"axe" in window`) {
		axe, err := os.ReadFile(os.Getenv("PERCH_TEST_AXE"))
		if err != nil {
			b.t.Fatalf("read PERCH_TEST_AXE, which .ci/parts/browser.sh sets: %v", err)
		}
		b.do(string(axe))
	}
	return eval[[]string](b, `axe.run({preload: false, resultTypes: ["violations"]}).then(({violations}) => violations
		.filter(v => ["serious", "critical"].includes(v.impact))
		.map(v => v.id + ": " + v.nodes[0].html.slice(0, 200) + " " + v.nodes[0].failureSummary))`)
}
