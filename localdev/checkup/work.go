package checkup

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"perch/localdev/client"
	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/base/figure"
	"perch/shared/jobstatus"
	"perch/shared/knowledge"
	"perch/shared/search/index"
)

// recent is how long a failed delivery stays worth a warning.
const recent = 24 * time.Hour

func (c *checker) ago(at time.Time) string {
	return humanize.RelTime(at, c.health.Now, "ago", "from now")
}

func (c *checker) checkJobs() {
	restart := "Check that its EventBridge schedule is enabled, and that its function is not throttled or timing out. " + c.seeLog("jobs")
	if c.health.Local {
		restart = "Restart Perch. " + c.seeLog("jobs")
	}
	var well, unseen []string
	for _, name := range slices.Sorted(maps.Keys(c.health.Jobs)) {
		finished, cause := c.health.Jobs[name], c.health.JobErrors[name]
		switch {
		case cause != "":
			c.add(jobSubject+name, Failed, "its latest run failed: "+cause, "Mend that cause; the job tries again by itself.")
		case slices.Contains(c.health.FailingJobs, name):
			c.add(jobSubject+name, Failed, "its latest run failed", c.seeLog("jobs"))
		case finished == nil:
			unseen = append(unseen, name)
		case slices.Contains(c.health.LateJobs, name):
			c.add(jobSubject+name, Failed, "it is late, and last finished "+c.ago(*finished), restart)
		default:
			well = append(well, name)
		}
	}
	if len(unseen) > 0 {
		c.add("Jobs", Warning, "not yet run: "+strings.Join(unseen, ", "),
			"In a new Perch, silence and alerts run within a minute and the others within an hour. Any later is a fault. "+restart)
	}
	if len(well) > 0 {
		c.add("Jobs", OK, "on time: "+strings.Join(well, ", "), "")
	}
}

func (c *checker) checkStoredData() {
	for _, secret := range c.health.UnreadableSecrets {
		c.add("Secrets", Failed, "cannot read "+secret, "Put the sealing key back, or enter the secret again.")
	}
	if len(c.health.UnreadableSecrets) == 0 {
		c.add("Secrets", OK, "none is unreadable", "")
	}
	if at := c.health.UnknownRecordAt; at != nil {
		c.add("Unknown record", Warning, "last met "+c.ago(*at)+", and left alone", "The log names it. A later version of Perch may have written it.")
	}
}

func (c *checker) checkSearch(ctx context.Context) {
	_, header, err := c.perch.Send(ctx, client.Request{Method: http.MethodGet, Path: "/embeddings/search?q=status&top_k=1"})
	model, modelErr := client.Get[rest.ModelHealth](ctx, c.perch, "/health/model")
	switch notice := limitsIn(header.Get(rest.NoticeHeader)); {
	case err != nil:
		c.add("Search", Failed, err.Error(), c.seeLog("requests"))
	case notice != "" && model.Outcome != jobstatus.Off:
		c.add("Search", Warning, notice, "If this lasts, look at the model and at the indexer job.")
	case c.health.PendingChunks > 0:
		c.add("Search", OK, "answers; still to be embedded: "+figure.Plural(c.health.PendingChunks, "chunk"), "")
	default:
		c.add("Search", OK, "answers", "")
	}

	switch {
	case modelErr != nil:
		c.add("Model", Failed, modelErr.Error(), c.seeLog("requests"))
	case model.Outcome == jobstatus.Works:
		c.add("Model", OK, model.Embedder+" embeds", "")
	case model.Outcome == jobstatus.Off:
		c.add("Model", Skipped, "turned off, so search is by keyword only", "")
	case model.Outcome == jobstatus.Untried:
		c.add("Model", Skipped, "the built-in one is not loaded until a document or a search needs it", "")
	default:
		c.add("Model", Failed, withCause(model.Embedder+" does not embed, so search is by keyword only", model.Probe), modelRemedies[model.Embedder])
	}
}

// limitsIn leaves out what a search's notice says of relevance, as the check's query is about nothing.
func limitsIn(notice string) string {
	for _, relevance := range []index.Relevance{index.Irrelevant, index.Weak} {
		notice = strings.TrimPrefix(notice, relevance.Notice(knowledge.Searched))
	}
	return strings.TrimSpace(notice)
}

// modelRemedies has the usual cure for each embedder.
var modelRemedies = map[string]string{
	"builtin": "Run `make deploy` again, which puts the model's file in the bucket.",
	"ollama":  "Start Ollama at OLLAMA_URL, and pull the model that OLLAMA_EMBEDDING_MODEL names.",
	"bedrock": "Check that Titan Text Embeddings V2 is open to the account in this region, and that its quota of requests is above zero.",
}

func withCause(detail string, probe jobstatus.Probe) string {
	if probe.Cause == "" {
		return detail + "; Perch's log says why"
	}
	return detail + ": " + probe.Cause
}

// checkAlerts goes by each rule's latest delivery, since a test would wake someone.
func (c *checker) checkAlerts(ctx context.Context) {
	if !c.can(access.View) {
		c.add("Alerts", Skipped, "needs a viewer's or an admin's key", "")
		return
	}
	deliveries, err := client.Get[[]rest.Delivery](ctx, c.perch, "/alerts/history?limit=100")
	if err != nil {
		c.add("Alerts", Failed, err.Error(), c.seeLog("requests"))
		return
	}
	judged, failing := map[string]bool{}, false
	for _, d := range deliveries {
		if judged[d.RuleID] || len(d.Attempts) == 0 {
			continue
		}
		judged[d.RuleID] = true
		if last := d.Attempts[len(d.Attempts)-1]; last.Error != "" && c.health.Now.Sub(last.At) < recent {
			failing = true
			c.add("Alerts", Warning, fmt.Sprintf("a rule's latest alert was not delivered %s: %s", c.ago(last.At), last.Error),
				"Correct the rule at "+c.health.PublicURL+"/alerts/"+d.RuleID+", and resend the alert from the history.")
		}
	}
	if !failing {
		c.add("Alerts", OK, "no rule's latest delivery has failed in the last day", "")
	}
}

func (c *checker) checkMail(ctx context.Context) {
	if !c.can(access.Manage) {
		c.add("Mail", Skipped, "needs an admin's key", "")
		return
	}
	mail, err := client.Get[jobstatus.Probe](ctx, c.perch, "/health/mail")
	switch {
	case err != nil:
		c.add("Mail", Failed, err.Error(), c.seeLog("requests"))
	case mail.Outcome == jobstatus.Works:
		c.add("Mail", OK, "the mail service accepts Perch", "")
	case mail.Outcome == jobstatus.Off:
		c.add("Mail", Skipped, "not set up, so no rule can send e-mail", "")
	case c.health.Local:
		c.add("Mail", Failed, withCause("e-mail alerts cannot be sent", mail), "Check PERCH_SMTP_URL: its host, port, user and password.")
	default:
		c.add("Mail", Failed, withCause("e-mail alerts cannot be sent", mail), "Check that SES has verified the stack's MailFrom in this region, and that the account may send.")
	}
}
