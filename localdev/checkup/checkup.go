// Package checkup checks a running Perch from the outside, as its users reach
// it, and says what to mend. `perch status` and the smoke test of a deployment
// run it. It stores nothing in a workspace, and sends nobody anything.
package checkup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/localdev/client"
	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
)

// Level is how a check came out.
type Level string

// The levels of a Finding.
const (
	OK Level = "ok"
	// Skipped is for a part that is turned off, or that the credential may not check.
	Skipped Level = "skipped"
	// Warning is for what makes Perch work less well, or may pass by itself.
	Warning Level = "warning"
	// Failed is for what keeps Perch from some of its work until someone mends it.
	Failed Level = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Subject string `json:"subject"`
	Level   Level  `json:"level"`
	Detail  string `json:"detail"`
	// Remedy says what to do about a warning or a failure.
	Remedy string `json:"remedy,omitempty"`
}

// jobSubject, with a job's name after it, is the subject of a finding about that job.
const jobSubject = "Job "

// IsAboutOneJob reports whether the finding is about a job's latest run.
func (f Finding) IsAboutOneJob() bool { return strings.HasPrefix(f.Subject, jobSubject) }

// Report is all that was found.
type Report struct {
	// Me is whose the credential is. It is zero if Perch did not say.
	Me       v1.Me     `json:"me,omitzero"`
	Findings []Finding `json:"findings"`
}

// Err returns nil unless a check failed. It then has each failure and its remedy.
func (r Report) Err() error {
	var failures []error
	for _, f := range r.Findings {
		if f.Level == Failed {
			failures = append(failures, fmt.Errorf("%s: %s", f.Subject, strings.TrimSpace(f.Detail+"\n  "+f.Remedy)))
		}
	}
	return errors.Join(failures...)
}

// checkTimeout is a little more than API Gateway allows a request.
const checkTimeout = 35 * time.Second

type checker struct {
	perch *client.Client
	Report
	// health is nil if it could not be read.
	health *rest.Health
}

// Run makes every check that the client's credential allows. An admin's key allows all.
func Run(ctx context.Context, perch *client.Client) Report {
	c := &checker{perch: perch}
	run := func(checks ...func(context.Context)) {
		for _, check := range checks {
			bounded, cancel := context.WithTimeout(ctx, checkTimeout)
			check(bounded)
			cancel()
		}
	}
	reply, err := c.anonymous(ctx, request{url: perch.URL + "/health"})
	if err != nil {
		c.add("Connection", Failed, perch.Unreachable(err).Error(), "")
		return c.Report
	}
	run(func(ctx context.Context) { c.checkAPI(ctx, reply) })
	if c.health != nil && c.health.Restore != nil {
		c.add("Restore", Failed, c.health.Restore.Explain(), "")
		return c.Report
	}
	run(c.checkMCP, c.checkDashboard)
	if c.health == nil {
		return c.Report
	}
	c.checkJobs()
	c.checkStoredData()
	run(c.checkSearch, c.checkAlerts, c.checkMail, c.checkCompression, c.checkPublicURL)
	return c.Report
}

func (c *checker) add(subject string, level Level, detail, remedy string) {
	c.Findings = append(c.Findings, Finding{Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

func (c *checker) can(need access.Permission) bool {
	return access.Principal{Workspace: c.Me.Workspace, ID: c.Me.KeyID, Role: access.Role(c.Me.Role)}.Can(need)
}

// seeLog says where the cause of a failure is. group is "requests" or "jobs".
func (c *checker) seeLog(group string) string {
	onAWS := "the CloudWatch log group /perch/STACK/" + group
	switch {
	case c.health == nil:
		return "The cause is in `perch log` on Perch's machine, or in " + onAWS + "."
	case c.health.Local:
		return "The cause is in `perch log`, on Perch's machine."
	}
	return "The cause is in " + onAWS + "."
}
