//go:build integration

package web_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/frame"
	"perch/web/webtest"
)

// twins is two instances of one Perch behind one address. Each form that arrives
// is sent to both at once, as if the page had failed to hold back a second click.
type twins struct {
	*site
	URL string
	// posts counts the forms that the browser sent, and runs the handlers that they ran.
	posts, runs atomic.Int32
	// clicking is held while a double click is under way, so that the first click's answer waits for the second.
	clicking sync.RWMutex
}

func newTwins(t *testing.T) *twins {
	s := &twins{site: newSite(t)}
	first, second := s.counted(s.Perch), s.counted(apptest.Start(t, s.Beside))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			first.ServeHTTP(w, r)
			return
		}
		s.posts.Add(1)
		body := apptest.Must(io.ReadAll(r.Body))
		answers := []*httptest.ResponseRecorder{httptest.NewRecorder(), httptest.NewRecorder()}
		var both sync.WaitGroup
		for i, instance := range []http.Handler{first, second} {
			again := r.Clone(r.Context())
			again.Body = io.NopCloser(bytes.NewReader(body))
			both.Go(func() { instance.ServeHTTP(answers[i], again) })
		}
		both.Wait()
		if !reflect.DeepEqual(answers[0].Header(), answers[1].Header()) || answers[0].Body.String() != answers[1].Body.String() {
			t.Errorf("two copies of POST %s got different answers, with %d and %d", r.URL.Path, answers[0].Code, answers[1].Code)
		}
		s.clicking.RLock()
		defer s.clicking.RUnlock()
		maps.Copy(w.Header(), answers[1].Header())
		w.WriteHeader(answers[1].Code)
		_, _ = answers[1].Body.WriteTo(w)
	}))
	t.Cleanup(front.Close)
	s.URL = front.URL
	return s
}

// counted returns an instance's handler, counting the runs of its sections' POST routes.
func (s *twins) counted(p *apptest.Perch) http.Handler {
	for _, section := range p.Pages {
		for i, route := range section.Routes {
			if strings.HasPrefix(route.Pattern, "POST ") {
				section.Routes[i].Handle = func(r *frame.Request) (frame.Reply, error) {
					s.runs.Add(1)
					return route.Handle(r)
				}
			}
		}
	}
	return apptest.Must(p.Handler())
}

// button is one way to send a form.
type button struct {
	page, action string
	// route and choice, which is the button's own name and value, tell it from others.
	route, choice string
	// selector finds it on the page.
	selector string
}

// inSection is false for the frame's own forms, whose route is their action.
func (b button) inSection() bool { return strings.HasPrefix(b.route, "POST ") }

// buttonsOf finds the buttons of all POST forms on some pages. The destroying ones may take other forms away.
func (s *site) buttonsOf(pages map[string]webtest.Page) (harmless, destroying []button) {
	routeOf := s.routeOf()
	for _, address := range slices.Sorted(maps.Keys(pages)) {
		for _, element := range pages[address].Find("form[method=post] button:not([type=button])").EachIter() {
			form := element.Closest("form")
			b := button{page: address, action: form.AttrOr("action", "")}
			b.route, b.choice = cmp.Or(routeOf(http.MethodPost, b.action), b.action), ":not([name])"
			if name, named := element.Attr("name"); named {
				b.choice = fmt.Sprintf("[name=%q][value=%q]", name, element.AttrOr("value", ""))
			}
			b.selector = fmt.Sprintf("form[method=post][action=%q] button:not([type=button])%s", b.action, b.choice)
			if element.HasClass("danger") || form.Is("[data-confirm]") {
				destroying = append(destroying, b)
			} else {
				harmless = append(harmless, b)
			}
		}
	}
	return harmless, destroying
}

// samples is what to type into the empty fields of these names. Any other
// field that must be filled gets a new word.
func (s *site) samples() map[string]string {
	upstream := webtest.NewUpstream(s.T, "", "Finds tickets.").URL
	return map[string]string{
		"api_key": s.Admin, "url": upstream, "webhook_url": answering(s.T, http.StatusOK, ""), "token": "token", "client_secret": "",
		"email": "edsger@example.com", "confirm": "research", "input": "1", "output": "2",
		"settings": fmt.Sprintf(`{"mcpServers": {"pasted": {"url": %q}}}`, upstream), "argument.text": "refund",
	}
}

// fillForForms gives every form something to act on, and an outcome that is no refusal.
func (s *site) fillForForms() {
	ctx := s.T.Context()
	s.fill("")
	key := apptest.Must(s.Access.Authenticate(ctx, access.KeyProof(s.Admin), access.Manage))
	for _, holder := range []access.Principal{s.person.Principal, s.Person(workspace, "edsger@example.com", access.Member).Principal, key} {
		s.Grant(holder, "Editor")
	}
	// A resolved group has the form for its fix. One may be reopened before that is reached.
	for _, message := range []string{"disk is full", "token is stale", "queue is closed"} {
		s.Do(s.Agent, "POST /errors", v1.Report{Agent: "mended", Message: message}).Expect(http.StatusOK)
	}
	s.RunJobs("alerts")
	for _, group := range apptest.Get[[]rest.ErrorGroup](s.Perch, "/errors/groups?q=is+") {
		s.Do(s.Admin, "PATCH /errors/groups/"+group.Fingerprint, `{"resolved":true}`).Expect(http.StatusOK)
	}
	for _, rule := range apptest.Must(s.Alerts.Rules(ctx, access.System(workspace, "test"))) {
		apptest.Must(s.Alerts.UpdateRule(ctx, s.person.Principal, rule.ID, alert.Fields{URL: new(answering(s.T, http.StatusOK, ""))}))
	}
}

// consentPages are those that a client leads to. A device's code is answered
// once, so there is one to allow and one to deny.
func (s *site) consentPages() []string {
	client := apptest.Must(s.Authorize.Register(s.T.Context(), "Editor", []string{answering(s.T, http.StatusOK, "Connected")}))
	pages := []string{"/authorize?response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("c", 43) + "&client_id=" + client.ID}
	for range 2 {
		userCode, _, err := s.Authorize.StartDevice(s.T.Context(), client.ID, "")
		s.check(err)
		pages = append(pages, "/device?user_code="+userCode)
	}
	return pages
}

// TestIntegrationEveryFormRunsOnceOnADoubleClick finds the forms on the pages
// themselves, and fails if a POST route has none.
func TestIntegrationEveryFormRunsOnceOnADoubleClick(t *testing.T) {
	s := newTwins(t)
	s.fillForForms()
	b := &clicker{tab: openTab(t, s.URL), twins: s, samples: s.samples(), file: filepath.Join(t.TempDir(), "notes.md"), clicked: map[string]bool{}}
	s.check(os.WriteFile(b.file, []byte("# Notes\n\nSome text.\n"), 0o600))

	// The ways in, to which no link leads.
	stranger, link := webtest.Stranger(t, s.dashboard), apptest.Must(s.Access.OwnLink(t.Context(), s.person.Principal))
	invitation := apptest.Must(s.Access.Invite(t.Context(), s.person.Principal, "barbara@example.com", "", access.Member))
	for _, address := range []string{access.InvitationPath + "?token=" + invitation.Token, "/login", access.LinkPath + "?token=" + link.Token} {
		entrances, _ := s.buttonsOf(map[string]webtest.Page{address: stranger.Open(address)})
		if !b.clickAll(stranger, entrances) {
			t.Fatalf("%s has no form", address)
		}
	}

	// The browser is now the person's. It stays in this workspace, and signed in, until the end.
	b.clicked["/workspace"], b.clicked["/logout"] = true, true
	person := webtest.As(t, s.dashboard, s.person.SignIn)
	for _, address := range s.consentPages() {
		consents, _ := s.buttonsOf(map[string]webtest.Page{address: person.Open(address)})
		b.clickAll(person, consents)
	}
	harmless, destroying := s.buttonsOf(crawl(t, person))
	for b.clickAll(person, harmless) { // a form may bring others, as Resolve does Reopen
		harmless, destroying = s.buttonsOf(crawl(t, person))
	}
	// The person must not be removed, nor the browser's own sign-in ended.
	destroying = slices.DeleteFunc(destroying, func(b button) bool {
		return strings.Contains(b.action, "/people/"+s.person.Owner.ID) || strings.HasPrefix(b.action, "/me/sign-ins/")
	})
	// What belongs to something has the longer path, and goes before it does.
	slices.SortStableFunc(destroying, func(a, b button) int { return strings.Count(b.action, "/") - strings.Count(a.action, "/") })
	b.clickAll(person, destroying)
	for _, last := range []button{
		{page: "/me", route: "POST /me/sign-ins/{id}/end", selector: "form[action^='/me/sign-ins/'] button"},
		{page: "/", route: "/workspace", selector: "#switcher button"},
		{page: "/", route: "/logout", selector: "form[action='/logout'] button"},
	} {
		b.doubleClick(last)
	}

	for _, route := range s.routes() {
		if strings.HasPrefix(route.Pattern, "POST ") && !b.clicked[route.Pattern] {
			t.Errorf("no page has a form for %s: let fillForForms give it something to act on", route.Pattern)
		}
	}
	t.Logf("double-clicked %d buttons", b.count)
}

// clicker is a tab that fills in forms and double-clicks them.
type clicker struct {
	*tab
	twins   *twins
	samples map[string]string
	file    string
	count   int
	// clicked has the routes that are done, and each with its choices.
	clicked map[string]bool
}

// clickAll double-clicks each kind of button that has not been yet, if person
// still sees it. It reports whether there was any.
func (b *clicker) clickAll(person *webtest.Person, buttons []button) (some bool) {
	b.t.Helper()
	for _, button := range buttons {
		done := b.clicked[button.route+button.choice] || (b.clicked[button.route] && !button.inSection())
		if !done && person.Open(button.page).Find(button.selector).Length() > 0 {
			b.doubleClick(button)
			some = true
		}
	}
	return some
}

func (b *clicker) doubleClick(button button) {
	b.t.Helper()
	b.count++
	b.clicked[button.route], b.clicked[button.route+button.choice] = true, true
	b.open(button.page)
	b.do(fmt.Sprintf(`window.form = document.querySelector(%q).form;
		for (const fold of document.querySelectorAll("details")) fold.open ||= fold.contains(form);
		for (const field of form.querySelectorAll("input[required]:not([type=file]), [type=password], textarea[required], [name='argument.text']")) {
			field.value ||= %s[field.name] ?? "sample%d";
		}`, button.selector, apptest.Must(json.Marshal(b.samples)), b.count))
	if button.route == "POST /settings/people" { // the one address that must be new
		b.do(`form.elements.email.value = "donald@example.com"`)
	}
	if eval[bool](b.tab, `!!form.querySelector("[type=file]")`) {
		run(b.tab, chromedp.SetUploadFiles(fmt.Sprintf("form[action=%q] [type=file]", button.action), []string{b.file}))
	}
	b.twins.posts.Store(0)
	b.twins.runs.Store(0)

	asksFirst := eval[bool](b.tab, `"confirm" in form.dataset`)
	b.clickTwice(button.selector)
	if asksFirst {
		b.clickTwice("#confirm[open] #confirm-yes")
	}
	b.until(`!window.form?.elements`) // another page has loaded

	wantRuns := int32(0) // the frame's own handlers are not counted
	if button.inSection() {
		wantRuns = 1
	}
	if posts, runs := b.twins.posts.Load(), b.twins.runs.Load(); posts != 1 || runs != wantRuns {
		b.t.Errorf("%s: the page sent it %d times, and it ran %d times", button.selector, posts, runs)
	}
	if status := eval[int](b.tab, `performance.getEntriesByType("navigation")[0].responseStatus`); status != http.StatusOK {
		b.t.Errorf("%s on %s ended in %d: %s", button.selector, button.page, status, eval[string](b.tab, `(document.querySelector(".notice.bad") ?? document.body).innerText`))
	}
}

func (b *clicker) clickTwice(selector string) {
	b.t.Helper()
	at := b.middleOf(selector)
	b.twins.clicking.Lock()
	defer b.twins.clicking.Unlock()
	for count := 1; count <= 2; count++ {
		run(b.tab, chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(count)))
	}
}
