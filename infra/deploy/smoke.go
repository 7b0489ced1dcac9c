package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"perch/localdev/checkup"
	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/urlpath"
	"perch/shared/knowledge"
)

const (
	// stepTimeout allows for a new stage and new roles, which take some seconds to
	// work everywhere, and for a new stream, whose first alert may wait for the schedule.
	stepTimeout = 3 * time.Minute
	stepPause   = 3 * time.Second

	smokeDocument = "docs/smoke test.md"
	smokeText     = "A kestrel hovers over the meadow."
)

// smoke tries a deployed Perch as its users will. Each step may be repeated.
type smoke struct{ perch *client.Client }

// smokeTest works in a workspace of its own, which it deletes, so no rule, list or chart of the team's sees it.
func smokeTest(ctx context.Context, keys *access.Service, gatewayURL string) (err error) {
	by, workspace := access.System(access.DefaultWorkspace, "make deploy"), "smoke-test-"+strings.ToLower(rand.Text()[:8])
	key, err := keys.CreateWorkspace(ctx, by, workspace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, keys.DeleteWorkspace(context.WithoutCancel(ctx), by, workspace)) }()

	s := smoke{perch: client.New(gatewayURL, key.Secret)}
	for _, step := range []struct {
		name string
		try  func(context.Context) error
	}{
		{"Add a document", s.addDocument},
		{"Read it by its name, which has a slash", s.readDocument},
		{"Search for it", s.search},
		{"Add an alert rule", s.addRule},
		{"Report an error", s.reportError},
		{"Deliver the alert", s.findDelivery},
	} {
		err := retry.Policy{For: stepTimeout, MaxPause: stepPause}.Do(ctx, mayPass, func() error { return step.try(ctx) })
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		fmt.Printf("   %-8s %s\n", checkup.OK, step.name)
	}
	return s.checkStatus(ctx)
}

// mayPass counts a 404 in, as API Gateway gives one until a new stage is ready.
func mayPass(err error) bool {
	refusal, isRefusal := errors.AsType[*v1.Error](err)
	return retry.Passing(err) || (isRefusal && refusal.Status == http.StatusNotFound)
}

func (s smoke) post(ctx context.Context, path string, body any) error {
	_, _, err := s.perch.Send(ctx, client.Request{Method: http.MethodPost, Path: path, Body: body})
	return err
}

func (s smoke) addDocument(ctx context.Context) error {
	return s.post(ctx, "/embeddings/index", rest.Document{Ref: knowledge.Ref{Type: "doc", Name: smokeDocument}, Content: new(smokeText)})
}

// readDocument writes the name as other programs do, and as Perch's own pages and commands do.
func (s smoke) readDocument(ctx context.Context) error {
	for _, segment := range []string{url.PathEscape(smokeDocument), urlpath.Segment(smokeDocument)} {
		document, err := client.Get[rest.Document](ctx, s.perch, "/embeddings/sources/"+segment)
		if err != nil {
			return fmt.Errorf("as %s: %w", segment, err)
		}
		if document.Content == nil || *document.Content != smokeText {
			return fmt.Errorf("as %s: it does not have its text", segment)
		}
	}
	return nil
}

func (s smoke) search(ctx context.Context) error {
	hits, err := client.Get[[]knowledge.Hit](ctx, s.perch, "/embeddings/search?q=kestrel")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(hits, func(hit knowledge.Hit) bool { return hit.Name == smokeDocument }) {
		return errors.New("it was not found")
	}
	return nil
}

// addRule sends alerts to Perch's own /health, so nobody is disturbed.
func (s smoke) addRule(ctx context.Context) error {
	return s.post(ctx, "/alerts", alert.Fields{Name: new("smoke test"), Condition: new("agent_error"), Channel: new("generic"), URL: new(s.perch.URL + "/health")})
}

func (s smoke) reportError(ctx context.Context) error {
	return s.post(ctx, "/errors", v1.Report{Agent: "smoke test", Message: "This is the smoke test."})
}

func (s smoke) findDelivery(ctx context.Context) error {
	deliveries, err := client.Get[[]rest.Delivery](ctx, s.perch, "/alerts/history")
	if err != nil {
		return err
	}
	if len(deliveries) == 0 || len(deliveries[0].Attempts) == 0 {
		return errors.New("the alerts job has not tried to send it")
	}
	attempts := deliveries[0].Attempts
	if failure := attempts[len(attempts)-1].Error; failure != "" {
		return errors.New(failure)
	}
	return nil
}

// checkStatus makes the checks of `perch status`.
func (s smoke) checkStatus(ctx context.Context) error {
	report := checkup.Run(ctx, s.perch)
	for i := range report.Findings {
		finding := &report.Findings[i]
		// A job's latest run may be from before this deployment, which may be its cure.
		if finding.Level == checkup.Failed && finding.IsAboutOneJob() {
			finding.Level = checkup.Warning
		}
		fmt.Printf("   %-8s %s: %s\n", finding.Level, finding.Subject, finding.Detail)
		if finding.Level == checkup.Warning {
			fmt.Printf("   %-8s %s\n", "", finding.Remedy)
		}
	}
	return report.Err()
}
