//go:build integration

package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestIntegrationFormsOutliveClumsyUse(t *testing.T) {
	s := newSite(t)
	s.addServer()
	s.report("coder", "1", webtest.Status(fleet.Running, "Reading"))
	s.RunJobs()
	b := openTab(t, s.URL)
	b.signIn(s.Admin)

	// The second click of a slow double click finds Enable where Disable was.
	b.open("/servers/tickets")
	const toggle = "form[action$='/switch'] button"
	b.click(toggle)
	b.sees(toggle, "Enable")
	b.do(`window.sent = false; addEventListener("submit", () => sent = true)`)
	at := b.middleOf(toggle)
	run(b, chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
	b.until(`window.sent === false`)

	// Back shows the fields of the condition that it shows.
	b.open("/alerts/new")
	b.do(`document.querySelector("[name=condition]").focus()`)
	b.press("A budget")
	b.until(`document.querySelector("[name=condition]").value === "budget_exceeded" && !document.querySelector(".htmx-request")`)
	b.click("[name=max_tokens]")
	b.press("900")
	b.click(".side a[href='/servers']")
	b.sees("h1", "Servers")
	b.do(`history.back()`)
	b.until(`document.querySelector("[name=condition]")?.value === "budget_exceeded" && document.querySelector("[name=max_tokens]")?.value === "900"`)

	// A large form is refused before it is sent.
	b.open("/gateway/instructions")
	b.do(`document.querySelector("main textarea").value = "x".repeat(5_000_000)`)
	b.click("main form[method=post] button.primary")
	b.sees(".field-error", "this is 4.8 MiB, and the limit is 4 MiB")

	// A sign-in ends under a form.
	b.open("/alerts/new?channel_type=generic")
	b.click("[name=webhook_url]")
	s.Clock.Add(access.SignInLasts)
	b.allow("401")
	b.press(answering(t, http.StatusOK, "") + "\r")
	b.sees("#unsent", "Your sign-in has ended")
	b.inspect("/login/unsent")
	b.click("[name=api_key]")
	b.press(s.Admin + "\r")
	b.sees("h1", "This form has not been sent")
	b.inspect("/unsent")
	b.click("#unsent button")
	b.sees(".secret pre", "whsec_")

	// Another tab moves the sign-in to another workspace.
	b.open("/activity")
	b.allow("412")
	b.do(`fetch("/login", {method: "POST", body: new URLSearchParams({api_key: "` + s.Workspace("other") + `"})}).then(() => window.moved = true)`)
	b.until(`window.moved`)
	b.poll()
	b.sees("#banner", "This page still shows “default”")
	b.sees("main", "Reading")
	if rules := apptest.Must(s.Alerts.Rules(t.Context(), access.System(workspace, "test"))); len(rules) != 1 {
		t.Errorf("there are %d rules, want the one that was sent after signing in", len(rules))
	}
}
