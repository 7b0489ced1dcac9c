//go:build integration

package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/shared/access"
	"perch/shared/alert/channel/channeltest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestIntegrationFromAnAlertToTheAnswerIsTwoTapsOnAPhone(t *testing.T) {
	s, phone := newSite(t), channeltest.New(t, "ntfy")
	s.Do(s.Admin, "POST /alerts", fmt.Sprintf(`{"name":"waits","condition":"agent_waiting","channel_type":"ntfy","webhook_url":%q}`, phone.URL)).Expect(http.StatusCreated)
	ana := s.Person(workspace, "ana@example.com", access.Member)
	b := openTab(t, s.URL)
	b.signInAs(s, ana)
	run(b, chromedp.EmulateViewport(360, 640))

	// The count reaches a page that does not refresh itself.
	b.open("/me")
	q := apptest.Decode[v1.Question](s.Do(ana.Key, "POST /questions", v1.NewQuestion{Agent: "restore", Question: "Which region comes first?", Choices: []string{"eu-west-1", "us-east-1"}}))
	b.do(`countedAt = 0`)
	b.until(`document.title.startsWith("(1) to answer · ") && document.querySelector("#to-answer").innerText === "1"`)

	s.RunJobs()
	alerts := channeltest.Bodies[struct{ Actions []struct{ URL string } }](t, phone)
	b.open(strings.TrimPrefix(alerts[0].Actions[0].URL, s.URL))
	const button = ".answers button[value='1']"
	if !eval[bool](b, `(box => box.bottom <= innerHeight && box.right <= innerWidth && box.height >= 44)(document.querySelector("`+button+`").getBoundingClientRect())`) {
		t.Error("the choice is not on the first screen, or is too small for a finger")
	}
	b.click(button)
	b.sees(".notice.ok", "Answered")
	s.Do(ana.Key, "GET /questions/"+q.ID, nil).Expect(http.StatusOK, `"answer":"us-east-1"`, `"answered_by":"ana@example.com"`)

	// A refresh keeps a half-typed answer, until the question is closed elsewhere.
	q = apptest.Decode[v1.Question](s.Do(ana.Key, "POST /questions", v1.NewQuestion{Agent: "restore", Question: "Why?"}))
	b.poll()
	b.click("[name=answer]")
	b.press("half a thought")
	s.Do(ana.Key, "POST /questions", v1.NewQuestion{Agent: "restore", Question: "And then?"}).Expect(http.StatusCreated)
	b.poll()
	b.until(`document.title === "(2) to answer · Inbox · Perch" && document.querySelector("#to-answer").innerText === "2" && document.activeElement.value === "half a thought"`)
	s.Do(ana.Key, "DELETE /questions/"+q.ID, nil).Expect(http.StatusOK)
	b.poll()
	b.until(`document.querySelectorAll(".question").length === 1 && document.querySelector("[name=answer]").value === ""`)
}
