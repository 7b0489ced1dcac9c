package inboxpages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/web/webtest"
)

// site is a Perch in which ana's agent has taken some steps.
type site struct {
	*apptest.Perch
	dashboard http.Handler
	ana       apptest.Person
	browser   *webtest.Person
}

func newSite(t *testing.T) *site {
	s := &site{Perch: apptest.Start(t)}
	s.dashboard, s.ana = apptest.Must(s.Dashboard()), s.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	s.browser = webtest.As(t, s.dashboard, s.ana.SignIn)
	for step := range 4 {
		body := fmt.Sprintf(`{"agent":"coder","run_id":"r","state":"running","message":"Step %d","repository":"acme/shop"}`, step)
		s.Do(s.ana.Key, "POST /status", body).Expect(http.StatusOK)
	}
	return s
}

func (s *site) open(r ask.Request) string {
	by := apptest.Must(s.Access.Authenticate(s.T.Context(), access.KeyProof(s.ana.Key), access.Report))
	r.Run = fleet.Target{AgentName: "coder", RunID: "r"}
	return apptest.Must(s.Ask.Open(s.T.Context(), by, r)).ID
}

func (s *site) hold(arguments string) string {
	return s.open(ask.Request{Kind: ask.KindCall, Text: "Call drop on db?", Subject: "db__drop", Scope: "db", Payload: []byte(arguments)})
}

func (s *site) collect(id string) v1.Question {
	return apptest.Decode[v1.Question](s.Do(s.ana.Key, "GET /questions/"+id, nil))
}

func TestAQuestionIsCountedShownAndAnswered(t *testing.T) {
	s := newSite(t)
	empty := s.browser.Open("/inbox").Expect("main", "Nothing is waiting for you")
	id := s.open(ask.Request{Kind: ask.KindQuestion, Text: "Which one?", Choices: []string{"first", "two\nlines"}})
	s.browser.Open("/alerts").Expect("title", "(1) to answer").ExpectEach("#to-answer", "1")
	if body := s.browser.Open("/to-answer").Source; !strings.Contains(body, `"count":1`) {
		t.Errorf("the count is %s", body)
	}
	empty.Poll().Expect(".question", "coder", "ana@example.com", "acme/shop", "Which one?").ExpectEach(".last-steps .clip", "Step 1", "Step 2", "Step 3")

	s.RunJobs()
	stale := s.browser.Open("/").Follow(`a.button:contains("Answer")`)
	stale.Submit(ask.Path(id)+"/answer", "choice", "1").Expect(".notice.ok", "Answered").ExpectEach("title", "Inbox · Perch")
	if got := *s.collect(id).Answer; got != "two\nlines" {
		t.Errorf("the agent gets %q", got)
	}
	again := s.browser.Send(http.MethodGet, ask.Path(id), nil).Expect(".outcome", "answered", "ana@example.com")
	again.ExpectEach("main button")
	stale.Submit(ask.Path(id)+"/answer", "choice", "0").Expect(".notice.bad", "already answered by ana@example.com")
}

func TestARunsOtherQuestionsDoNotHideItsSteps(t *testing.T) {
	s := newSite(t)
	var last string
	for i := range fleet.MaxOpenQuestions {
		last = s.open(ask.Request{Kind: ask.KindQuestion, Text: fmt.Sprint("Question ", i)})
	}
	s.browser.Open(ask.Path(last)).ExpectEach(".last-steps .clip", "Step 1", "Step 2", "Step 3")
}

func TestAHeldCallShowsAllThatAnApprovalCovers(t *testing.T) {
	s := newSite(t)
	secret := "ghp_" + strings.Repeat("a1B2", 9)
	id := s.hold(fmt.Sprintf("{\"file\":\"<b>\u202etxt.exe\",\"token\":%q}", secret))
	page := s.browser.Open("/inbox").Expect(".payload", `"<b>[U+202E]txt.exe"`, "[redacted]").Expect(".notice.warn", "hidden characters")
	if strings.Contains(page.Source, secret) || strings.Contains(page.Source, "\u202e") {
		t.Error("the page holds the secret, or the hidden character")
	}
	page.Follow(`a:contains("Reveal")`).Expect(".payload", secret).Submit(ask.Path(id)+"/answer", "decision", "deny", "note", "Not\r\ntoday")
	if got := s.collect(id); *got.Approved || got.Note != "Not\ntoday" {
		t.Errorf("the agent gets %+v", got)
	}

	id = s.hold(`{"a":1}`)
	s.browser.Open(ask.Path(id)).Submit(ask.Path(id)+"/answer", "decision", "approve_for_run").Expect(".notice.ok", "rest of the run")
	s.browser.Open("/inbox?list=closed").Expect("main", "denied", "Not today", "approved for the run", "has not made the call yet")
}

func TestLongArgumentsAreApprovedOnlyWhereTheyAreShown(t *testing.T) {
	s := newSite(t)
	s.hold(`{"text":"` + strings.Repeat("word ", 40_000) + `END"}`)
	inbox := s.browser.Open("/inbox")
	inbox.ExpectEach("main button")
	inbox.Follow(`a:contains("Read all")`).Expect("h3", "part 1 of 2").Follow("[rel=next]").Expect(".payload", `END"}`).Expect("main button", "Approve once")
}

func TestThoseWhoCannotAnswerAreToldWhyAndSeeNoArguments(t *testing.T) {
	s := newSite(t)
	path := ask.Path(s.hold(`{"table":"PRIVATE"}`))
	local := apptest.Must(s.Access.CreateLocalKey(t.Context(), access.System(access.DefaultWorkspace, "test"))).Secret
	for why, person := range map[string]*webtest.Person{
		"only they or an admin": webtest.As(t, s.dashboard, s.Person(access.DefaultWorkspace, "bo@example.com", access.Member).SignIn),
		"As a viewer":           webtest.SignIn(t, s.dashboard, s.Viewer),
		"perch keys create":     webtest.SignIn(t, s.dashboard, local),
	} {
		page := person.Open(path+"?reveal=1").Expect(".question .notice", why)
		if strings.Contains(page.Source, "PRIVATE") || page.Form(path+"/answer").Length() > 0 {
			t.Errorf("%s: %s", why, page.Says("main"))
		}
	}
}
