// Package demo makes up the agents of "perch serve --demo". They report
// through the fleet like any others, and every name starts with "sample-".
// The store must be a throwaway one: making it is left to the host.
package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Notice is for the top of every page of a demo.
const Notice = "This is a demo. The sample agents and their figures are made up, and everything here is deleted when Perch stops."

const workspace = access.DefaultWorkspace

var author = access.System(workspace, "demo")

// Fill writes a month of history that ends at now, with agents of every
// health but waiting, which Finish adds.
func Fill(ctx context.Context, t table.Table, now time.Time, log *slog.Logger) error {
	owners, err := invite(ctx, access.New(t, "", func() time.Time { return now }, log))
	if err != nil {
		return fmt.Errorf("add the demo's people: %w", err)
	}
	s := &stage{ctx: ctx, dice: rand.New(rand.NewPCG(1, 2)), owners: owners}
	// A fleet of its own, whose clock can stand in the past.
	s.fleet = fleet.New(t, fleet.Config{StopTimeout: time.Hour}, func() time.Time { return s.now }, log)
	for _, part := range cast {
		s.now = now.Add(-31 * day)
		s.register(part)
		if part.every > 0 {
			s.history(part, now)
		}
		s.now = now.Add(-part.since)
		s.begin()
		part.latest(s)
	}
	s.now = now
	s.runJobs()
	if s.err != nil {
		return fmt.Errorf("fill the demo: %w", s.err)
	}
	return nil
}

// Finish adds to a filled demo what needs a whole Perch: budgets, a trace, and the inbox.
func Finish(ctx context.Context, perch *app.App) error {
	if err := errors.Join(addBudgets(ctx, perch), addTrace(ctx, perch), addQuestions(ctx, perch)); err != nil {
		return fmt.Errorf("finish the demo: %w", err)
	}
	return nil
}

// Play keeps the working samples at work until ctx ends. They stop when asked.
func Play(ctx context.Context, agents *fleet.Service, log *slog.Logger) {
	ticker := time.NewTicker(8 * time.Second)
	defer ticker.Stop()
	for turn := 0; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := playTurn(ctx, agents, turn); err != nil && ctx.Err() == nil {
				log.Warn("play the demo", "err", err)
			}
		}
	}
}

func playTurn(ctx context.Context, agents *fleet.Service, turn int) error {
	working, err := agents.Agents(ctx, workspace, fleet.Filter{Name: prefix, Healths: []fleet.Health{fleet.Working}}, paging.Request{})
	if err != nil || len(working.Rows) == 0 {
		return err
	}
	slices.SortFunc(working.Rows, func(a, b fleet.AgentView) int { return strings.Compare(a.Name, b.Name) })
	agent := working.Rows[turn%len(working.Rows)]
	doing := cmp.Or(partOf(agent.Name).doing, "Working through item %d")
	report := fleet.Report{
		Target: fleet.Target{AgentID: agent.ID, RunID: agent.Run.ID},
		Kind:   fleet.KindStatus, State: fleet.Running, Message: fmt.Sprintf(doing, turn+12),
	}
	if agent.Run.Stop.InForce() {
		report.State, report.Message = fleet.Stopped, "Stopped as asked"
	}
	_, err = agents.Report(ctx, speakingFor(agent.Run.Owner), report)
	return err
}

// unobserved keeps made-up history from raising alerts.
type unobserved struct{}

func (unobserved) Effects(context.Context, []fleet.Change) ([]table.Op, error) { return nil, nil }

func (unobserved) Watches(context.Context, fleet.Agent, fleet.Run) ([]fleet.Watch, error) {
	return nil, nil
}

// stage plays one agent at a time. After an error it does nothing more.
type stage struct {
	ctx    context.Context
	fleet  *fleet.Service
	dice   *rand.Rand
	owners map[string]access.Owner
	now    time.Time
	part   part
	target fleet.Target
	err    error
}

func (s *stage) register(p part) {
	if s.err != nil {
		return
	}
	metadata := json.RawMessage(fmt.Sprintf(`{"sample":true,"team":%q}`, p.team))
	var agent fleet.Agent
	agent, _, s.err = s.fleet.Register(s.ctx, author, fleet.Registration{Name: prefix + p.name, Description: new("A sample agent. " + p.about), Metadata: &metadata})
	s.part, s.target = p, fleet.Target{AgentID: agent.ID}
}

// history plays finished runs, up to the start of the latest. Earlier weeks
// have fewer, which keeps the demo quick to start.
func (s *stage) history(p part, end time.Time) {
	start := end.Add(-s.around(day) - 29*day)
	for runs := 1; start.Before(end.Add(-p.since - 40*time.Minute)); runs++ {
		s.now = start
		s.begin()
		s.say(fleet.Starting, "Starting")
		for range 1 + s.dice.IntN(3) {
			tool := p.tools[s.dice.IntN(len(p.tools))]
			s.call(fleet.ToolCall{Name: tool.name, Input: new(fmt.Sprintf(tool.input, 100+s.dice.IntN(900)))}, s.around(tool.takes))
		}
		s.wait(s.around(3 * time.Minute))
		// A recent failure may not be superseded yet, and would then decide the agent's health.
		if s.dice.IntN(9) == 0 && end.Sub(start) > p.since+3*p.every {
			s.fail(p.trouble, true)
		} else {
			s.say(fleet.Completed, p.outcome)
		}
		if runs%8 == 0 {
			s.runJobs() // a long backlog would make each of its items dearer
		}
		sparseness := 1 + end.Sub(start).Hours()/40
		start = start.Add(time.Duration(sparseness * float64(s.around(p.every))))
	}
}

// runJobs brings lists, error groups and rollups up to the stage's time.
func (s *stage) runJobs() {
	if s.err == nil {
		s.err = errors.Join(s.fleet.Sweep(s.ctx, unobserved{}), s.fleet.Drain(s.ctx, nil, unobserved{}, func([]table.Op) {}))
	}
}

func (s *stage) begin() { s.target.RunID = fmt.Sprintf("sample-%08x", s.dice.Uint32()) }

func (s *stage) wait(d time.Duration) { s.now = s.now.Add(d) }

// around returns from half to one and a half times d.
func (s *stage) around(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.5 + s.dice.Float64()))
}

func (s *stage) report(r fleet.Report) {
	r.Target, r.Origin.Repository = s.target, s.part.repository
	if s.err == nil {
		_, s.err = s.fleet.Report(s.ctx, speakingFor(s.owners[s.part.owner]), r)
	}
}

// say reports a state, with the tokens spent on getting there.
func (s *stage) say(state fleet.State, message string) {
	report := fleet.Report{Kind: fleet.KindStatus, State: state, Message: message, Enforced: s.part.enforced}
	if in := 4000 + s.dice.Int64N(60_000); state != fleet.Starting {
		report.Model, report.Priced = s.part.model, true
		report.Usage = fleet.Usage{InputTokens: in, OutputTokens: in / 9, CacheReadTokens: in * 3, CacheWriteTokens: in / 4}
		switch s.part.model {
		case "sample-large":
			report.Usage.EstimatedUSD = float64(in) * 9e-6
		case "sample-small":
			report.Usage.CostUSD = float64(in) * 2e-6
		default:
			report.Usage.UnpricedTokens = report.Usage.Tokens()
		}
	}
	s.report(report)
}

// call reports a tool call that starts now and takes d.
func (s *stage) call(call fleet.ToolCall, d time.Duration) {
	s.wait(d)
	call.DurationMS = new(d.Milliseconds())
	s.report(fleet.Report{Kind: fleet.KindToolCall, Call: call})
}

// parent reports a call that spans the calls that children makes under it.
func (s *stage) parent(call fleet.ToolCall, children func(parentSpan string)) {
	start := s.now
	s.wait(900 * time.Millisecond)
	children(call.SpanID)
	took := s.now.Sub(start) + time.Second
	s.now = start
	s.call(call, took)
}

func (s *stage) fail(t trouble, end bool) {
	s.report(fleet.Report{Kind: fleet.KindError, Severity: t.severity, Message: fmt.Sprintf(t.message, 1000+s.dice.IntN(9000)), StackTrace: t.stack, End: end})
}
