//go:build integration

package web_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestIntegrationFirstUseLeadsToAStoppedAgent(t *testing.T) {
	s := newSite(t)
	b := openTab(t, s.URL)
	b.signIn(s.Admin)
	b.sees("#arrival", "Waiting for the first report")
	b.click("form[action='/setup'] button")
	b.sees(".secret", "Copy this now")
	b.do(`navigator.clipboard.writeText = async (text) => window.copied = text`)
	b.click(".secret [data-copy]")
	b.until(`window.copied`)
	key := eval[string](b, `copied`)

	s.Do(key, "POST //v1/logs", `{"resourceLogs": [{"scopeLogs": [{"logRecords": [{}]}]}]}`).Expect(http.StatusOK)
	b.poll()
	b.sees("#unread", "Perch made nothing of an export")
	s.Do(key, "POST /status", `{"agent":"hello","state":"running","message":"Reading"}`).Expect(http.StatusOK)
	s.RunJobs()
	b.poll()
	b.sees("#arrival", "hello reported")
	b.sees(".secret pre", key)
	b.click("#arrival a.name")
	b.sees("#stop", "Perch can only ask")
	b.click("#stop [name=reason]")
	b.press("Wrong branch\r")
	b.sees("#stop-request", "Wrong branch")
	s.Do(key, "POST /status", `{"agent":"hello","state":"running"}`).Expect(http.StatusOK, "Wrong branch")

	b.click("#delete summary")
	b.click("#delete button")
	b.sees("#confirm", "cannot be undone")
	b.press(kb.Escape)
	b.until(`!document.querySelector("#confirm").open`)
	b.click("#delete button")
	b.click("#confirm-yes")
	b.sees(".notice.ok", "“hello” and its history are deleted")
}

func TestIntegrationPollKeepsWhatThePersonWasDoing(t *testing.T) {
	s := newSite(t)
	var id string
	for i := range 40 {
		id = s.report("coder", "1", webtest.Status(fleet.Running, "Step "+strconv.Itoa(i)))
	}
	s.report("other", "1", webtest.Status(fleet.Running, "Reading"))
	s.RunJobs()
	b := openTab(t, s.URL)
	b.signIn(s.Admin)

	b.click("#agent-name")
	b.press("cod")
	b.until(`location.search === "?q=cod" && document.querySelectorAll("#agents tbody tr").length === 1`)
	s.report("codex", "1", webtest.Failure("Disk is full", ""))
	s.RunJobs()
	b.poll()
	b.sees("#agents", "codex")
	b.until(`document.title.startsWith("(1)") && document.activeElement.value === "cod" && document.querySelectorAll("#agents tbody tr").length === 2`)

	b.open("/agents/" + id)
	b.click("#stop [name=reason]")
	b.press("half a thought")
	b.click(".timeline li:nth-child(30) summary")
	b.do(`window.row = document.activeElement; window.top0 = row.getBoundingClientRect().top`)
	s.report("coder", "1", webtest.Status(fleet.Running, "A new step"))
	b.poll()
	b.sees("#history", "A new step")
	b.until(`document.activeElement === row && row.parentElement.open && scrollY > 0 && Math.abs(row.getBoundingClientRect().top - top0) < 2`)
	b.until(`document.querySelector("#stop [name=reason]").value === "half a thought"`)
	b.until(`document.querySelector("time").title.includes("2077")`)

	// The card moves on to a more urgent run, and the form still says whose it is.
	s.report("coder", "2", webtest.Failure("Disk is full", ""))
	s.RunJobs()
	b.poll()
	b.sees("#status", "Run 2")
	b.sees("#stop", "For the run 1.")
}

func TestIntegrationBannerSaysWhyThePageIsStale(t *testing.T) {
	s := newSite(t)
	s.report("coder", "1", webtest.Status(fleet.Running, "Reading"))
	var down atomic.Bool
	perch := apptest.Must(s.Handler())
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		perch.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	b := openTab(t, front.URL)
	b.signIn(s.Viewer)
	b.open("/activity")

	s.report("coder", "1", webtest.Status(fleet.Running, "Seen by the timer"))
	b.sees("main", "Seen by the timer")

	b.do(`Object.defineProperty(document, "hidden", {value: true, configurable: true});
		window.asked = 0; document.addEventListener("htmx:configRequest", () => asked++)`)
	if b.poll(); eval[int](b, "asked") > 0 {
		t.Error("a hidden tab polls")
	}
	b.do(`delete document.hidden`)

	b.allow("net::ERR_")
	b.allow("htmx:")
	down.Store(true)
	b.poll()
	b.sees("#banner", "Perch cannot be reached")
	b.sees("main", "Seen by the timer")
	down.Store(false)
	b.poll()
	b.until(`document.querySelector("#banner").innerText.trim() === ""`)

	b.allow("401")
	keys := s.admin.Open("/settings/keys")
	keys.Submit(keys.Find(`tr:contains("viewer") form`).AttrOr("action", ""))
	b.poll()
	b.sees("#banner", "Your sign-in has ended")
	b.click("#signed-out a")
	b.sees("h1", "Sign in")
}

func TestIntegrationKeyboardSearchAndTheme(t *testing.T) {
	s := newSite(t)
	s.fill("")
	b := openTab(t, s.URL)
	b.systemTheme("dark")
	b.signIn(s.Viewer)

	b.press(kb.Tab)
	b.sees(":focus", "Skip to content")
	b.press("k", chromedp.KeyModifiers(chromedp.ModifierCtrl))
	b.until(`document.activeElement.id === "palette-query"`)
	b.press("refund")
	b.until(`performance.getEntriesByType("resource").some(e => e.name.endsWith("q=refund")) && !document.querySelector(".htmx-request")`)
	b.sees("#palette-hits", "refunds.md")
	b.checkAccessibility("the palette")
	b.press(kb.ArrowDown + kb.ArrowDown + "\r")
	b.until(`location.pathname.startsWith("/errors/")`)

	const dark = `parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 64`
	b.until(dark)
	b.click("#theme")
	b.until("!(" + dark + ")")
	b.open("/")
	b.until("!(" + dark + ")")
}

func TestIntegrationAdminFillsInTheForms(t *testing.T) {
	s, target := newSite(t), answering(t, http.StatusOK, "")
	b := openTab(t, s.URL)
	b.signIn(s.Admin)
	choose := func(name, value string) {
		b.do(`const e = document.querySelector("[name=` + name + `]"); e.value = "` + value + `"; e.dispatchEvent(new Event("change", {bubbles: true}))`)
	}

	b.open("/alerts/new")
	choose("condition", "budget_exceeded")
	b.click("[name=max_cost_usd]")
	b.press("five")
	choose("channel_type", "email")
	b.sees("#alerts-target", "Recipient")
	choose("channel_type", "generic")
	b.allow("400")
	b.click("[name=webhook_url]")
	b.press(target + "\r")
	b.sees(".field-error", "number of dollars")
	b.until(`location.pathname === "/alerts/new" && document.activeElement.value === "five"`)
	b.checkAccessibility("a refused form")
	b.do(`document.activeElement.select()`)
	b.press("2.50\r")
	b.sees("#alerts-rules", "budget of $2.50")

	file := filepath.Join(t.TempDir(), "refunds.md")
	s.check(os.WriteFile(file, []byte("# Refunds\n\nThey go back to the card.\n"), 0o600))
	b.open("/knowledge")
	run(b, chromedp.SetUploadFiles("[name=files]", []string{file}))
	b.click("#knowledge-upload button")
	b.sees("#knowledge-sources", "refunds.md")

	b.open("/servers")
	b.click("#add [name=name]")
	b.press("tickets" + kb.Tab + webtest.NewUpstream(t, "", "Finds tickets.").URL + "\r")
	b.click("#tools a.button")
	b.click("[name='argument.text']")
	b.press("refund")
	b.click("main button.primary")
	b.sees("#result", `{"text":"refund"}`)
	b.until(`document.querySelector("#result img").naturalWidth === 120`)
	b.inspect("/servers/{name}/console/result")
}
