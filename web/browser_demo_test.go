//go:build integration

package web_test

import (
	"bufio"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

var greeting = regexp.MustCompile(`(?s)running at (\S+).*only once:\s+(\S+)\n`)

// openDemo starts `perch serve --demo`, and signs in with the key that it prints.
func openDemo(t *testing.T) *tab {
	serve := perchtest.New(t).Command("serve", "--demo", "--port", "0")
	serve.Env, serve.Stderr = append(serve.Env, "TMPDIR="+t.TempDir()), t.Output()
	lines := bufio.NewScanner(apptest.Must(serve.StdoutPipe()))
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = serve.Process.Signal(os.Interrupt)
		_ = serve.Wait()
	})
	var printed string
	for !greeting.MatchString(printed) {
		if !lines.Scan() {
			t.Fatalf("the demo gave no address and key: %s", printed)
		}
		printed += lines.Text() + "\n"
	}
	found := greeting.FindStringSubmatch(printed)

	b := openTab(t, found[1])
	b.signIn(found[2])
	return b
}

// TestIntegrationDemoFirstScreen is what `make picture` runs for the README's picture.
func TestIntegrationDemoFirstScreen(t *testing.T) {
	b := openDemo(t)
	b.show(1280, "light")
	b.sees("[role=note]", "This is a demo")
	for _, health := range []string{"failed", "looping", "silent", "waiting"} {
		b.sees("#attention", health)
	}
	if folder := os.Getenv(screenshots); folder != "" {
		if err := os.WriteFile(filepath.Join(folder, "dashboard.png"), run(b, chromedp.CaptureScreenshot()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// TestIntegrationDemo looks around the demo, whose pages are the fullest.
func TestIntegrationDemo(t *testing.T) {
	b := openDemo(t)
	b.inspect("demo/overview")
	b.open("/inbox")
	b.sees("main", "ALTER TABLE invoices")
	b.inspect("demo/inbox")
	b.open("/?q=refund-assistant")
	b.click("#agents a.name")
	b.click("#recent a")
	b.sees("main", "The payment service did not answer")
	b.inspect("demo/trace")
	b.open("/?q=code-reviewer")
	b.click("#agents a.name")
	b.sees("h1", "sample-code-reviewer")
	b.inspect("demo/agent")
	b.click("#recent a")
	b.sees("#waterfall .depth-2", "go test ./billing")
	b.inspect("demo/run")
	for path, text := range map[string]string{"/charts": "Slowest tools", "/usage": "sample-large", "/errors": "timed out", "/daemon": "outbox"} {
		b.open(path)
		b.sees("main", text)
		b.inspect("demo" + path)
	}
}
