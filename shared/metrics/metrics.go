// Package metrics gathers a workspace's figures for a monitor such as Prometheus.
// It reads only what the domains have summed up, so its cost does not grow with
// the fleet, and no label names an agent, a run, a tool or a person.
package metrics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/ask"
	"perch/shared/base/settings"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/jobstatus"
)

// Service reads the figures. Its fields are set once, by the wiring.
type Service struct {
	Fleet      *fleet.Service
	Deliveries *delivery.Service
	Ask        *ask.Service
	Jobs       *jobstatus.Service
	Now        func() time.Time
}

// Gather returns a workspace's metrics. Those of jobs and queues are the whole Perch's.
func (s Service) Gather(ctx context.Context, workspace string) ([]*Family, error) {
	sources := []func(context.Context, string) ([]*Family, error){s.counts, s.totals, s.deliveries, s.questions, s.jobs, s.queues}
	parts := make([][]*Family, len(sources))
	var reads errgroup.Group
	for i, source := range sources {
		reads.Go(func() (err error) {
			parts[i], err = source(ctx, workspace)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	info := newFamily("build_info", Gauge, "Always 1.", "version")
	info.add(1, settings.Version)
	return append(slices.Concat(parts...), info), nil
}

func (s Service) counts(ctx context.Context, workspace string) ([]*Family, error) {
	counts, err := s.Fleet.Counts(ctx, workspace)
	agents := newFamily("agents", Gauge, "Agents.", "health")
	live := newFamily("live_runs", Gauge, "Runs that have not ended.", "health")
	attention := newFamily("runs_needing_attention", Gauge, "Runs that call for a person.", "health")
	for _, health := range fleet.Healths {
		agents.add(float64(counts.Agents[health]), string(health))
		live.add(float64(counts.LiveRuns[health]), string(health))
		attention.add(float64(counts.Attention[health]), string(health))
	}
	missed := newFamily("missed_schedules", Gauge, "Agents that have missed a scheduled run.")
	missed.add(float64(counts.MissedSchedules))
	return []*Family{agents, live, attention, missed}, err
}

// otherModels labels the usage of the models that are not named, and of none.
const otherModels = "(other)"

func (s Service) totals(ctx context.Context, workspace string) ([]*Family, error) {
	totals, err := s.Fleet.Totals(ctx, workspace)
	ended := newFamily("runs_ended_total", Counter, "Runs that have ended.", "outcome")
	for _, outcome := range vocab.Outcomes {
		ended.add(float64(totals.Ended[outcome]), string(outcome))
	}
	calls := newFamily("tool_calls_total", Counter, "Tool calls, reported or made through the gateway.", "status")
	calls.add(float64(totals.Calls-totals.FailedCalls-totals.UnknownCalls), "success")
	calls.add(float64(totals.FailedCalls), "error")
	calls.add(float64(totals.UnknownCalls), "unknown")
	errs := newFamily("errors_total", Counter, "Errors that agents have reported.")
	errs.add(float64(totals.Errors))

	tokens := newFamily("tokens_total", Counter, "Tokens used.", "model", "type")
	cost := newFamily("cost_usd_total", Counter, "US dollars that Perch was told of, or estimated.", "model", "source")
	unpriced := newFamily("unpriced_tokens_total", Counter, "Tokens that are in neither cost.", "model")
	byLabel := map[string]fleet.Usage{}
	for model, used := range totals.Models {
		label := cmp.Or(model, otherModels)
		byLabel[label] = byLabel[label].Plus(used)
	}
	for _, model := range slices.Sorted(maps.Keys(byLabel)) {
		used := byLabel[model].Rounded()
		tokens.add(float64(used.InputTokens), model, "input")
		tokens.add(float64(used.OutputTokens), model, "output")
		tokens.add(float64(used.CacheReadTokens), model, "cache_read")
		tokens.add(float64(used.CacheWriteTokens), model, "cache_write")
		cost.add(used.CostUSD, model, "told")
		cost.add(used.EstimatedUSD, model, "estimated")
		unpriced.add(float64(used.UnpricedTokens), model)
	}
	return []*Family{ended, calls, errs, tokens, cost, unpriced}, err
}

func (s Service) deliveries(ctx context.Context, workspace string) ([]*Family, error) {
	totals, err := s.Deliveries.Totals(ctx, workspace)
	finished := newFamily("alert_deliveries_total", Counter, "Alerts that were sent, or given up.", "channel", "state")
	attempts := newFamily("alert_failed_attempts_total", Counter, "Failed attempts to send an alert.", "channel")
	for _, kind := range channel.Kinds() {
		count := totals[kind.Name]
		finished.add(float64(count.Sent), kind.Name, string(delivery.Sent))
		finished.add(float64(count.Failed), kind.Name, string(delivery.Failed))
		attempts.add(float64(count.FailedAttempts), kind.Name)
	}
	return []*Family{finished, attempts}, err
}

func (s Service) questions(ctx context.Context, workspace string) ([]*Family, error) {
	backlog, err := s.Ask.Backlog(ctx, workspace)
	pending := newFamily("pending_questions", Gauge, "Questions and approvals that wait for a person.")
	pending.add(float64(backlog.Count))
	age := newFamily("oldest_question_age_seconds", Gauge, "How long the oldest of those has waited.")
	age.add(s.secondsSince(backlog.Oldest))
	return []*Family{pending, age}, err
}

// The label of a job is not "job", which Prometheus gives to what it scrapes.

func (s Service) jobs(ctx context.Context, _ string) ([]*Family, error) {
	jobs, err := s.Jobs.JobList(ctx)
	age := newFamily("job_age_seconds", Gauge, "The time since a job last finished, if it ever has.", "name")
	late := newFamily("job_late", Gauge, "1 if a job has missed three runs, and at least five minutes.", "name")
	failing := newFamily("job_failing", Gauge, "1 if a job's latest run failed.", "name")
	for _, job := range jobs {
		if !job.FinishedAt.IsZero() {
			age.add(s.secondsSince(job.FinishedAt), job.Name)
		}
		late.addFlag(job.Late(s.Now()), job.Name)
		failing.addFlag(job.Failing(), job.Name)
	}
	return []*Family{age, late, failing}, err
}

func (s Service) queues(ctx context.Context, _ string) ([]*Family, error) {
	queues, err := s.Jobs.Queues(ctx)
	age := newFamily("queue_age_seconds", Gauge, "How long the oldest work in a queue has been due, and the name of the job that does it.", "queue", "name")
	for _, q := range queues {
		age.add(s.secondsSince(q.OldestDue), q.Name, q.Job)
	}
	return []*Family{age}, err
}

// secondsSince is zero for the zero time.
func (s Service) secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(max(s.Now().Sub(t).Milliseconds(), 0)) / 1000
}
