package wrap

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"perch/localdev/client/retry"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

const (
	// startWait is the longest that a command is held up for its agent's id.
	startWait = 2 * time.Second
	// endWait is how long the last report is retried.
	endWait     = 8 * time.Second
	attemptWait = 10 * time.Second
)

// reporter keeps a run's reports in order, and each until Perch has taken it.
type reporter struct {
	command Command
	target  fleet.Target
	unsent  []v1.Report
	count   int
	warned  bool
	// registered is set once Perch has answered the registration, even with a refusal.
	registered bool
}

// queue gives a report its time only if it has to wait. Otherwise Perch's clock
// orders it among the command's own reports, whatever this machine's says.
func (r *reporter) queue(report v1.Report) {
	r.count++
	report.IdempotencyKey = fmt.Sprintf("run-%s-%d", r.target.RunID, r.count)
	report.Agent, report.RunID = r.target.AgentName, r.target.RunID
	report.Enforced, report.Interactive, report.Origin = true, new(false), r.command.Origin
	r.unsent = append(r.unsent, report)
}

func (r *reporter) begin(ctx context.Context) {
	c := r.command
	// Arguments often hold secrets, so only the program is named.
	start := status(fleet.Running, "Running "+filepath.Base(c.Args[0]))
	start.ExpectSeconds = new(int(max(4*c.Heartbeat, time.Minute).Seconds()))
	if c.MaxDuration > 0 {
		start.FinishBy = time.Now().Add(c.MaxDuration)
	}
	r.queue(start)
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	_, _, err := r.send(ctx)
	r.warn(err)
}

func (r *reporter) warn(err error) {
	if err != nil && !r.warned {
		r.warned = true
		fmt.Fprintf(r.command.Stderr, "perch: %v (the command runs anyway)\n", err)
	}
}

// say prints what Perch has said, on one line.
func (r *reporter) say(message string) {
	fmt.Fprintln(r.command.Stderr, "perch:", strings.Join(strings.FieldsFunc(message, unicode.IsControl), " "))
}

// send delivers what is queued, or else a heartbeat.
func (r *reporter) send(ctx context.Context) (reason string, stopped bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptWait)
	defer cancel()
	began := time.Now()
	perch, err := r.command.Connect()
	if err == nil && !r.registered {
		var agent v1.Registered
		agent, err = perch.Register(ctx, r.command.Name, r.command.Expect)
		r.target.AgentID = agent.ID
		if agent.Notice != "" {
			r.say(agent.Notice)
		}
		// Reports name their agent, so a refused schedule need not hide the run.
		r.registered = !retry.Passing(err)
		if r.registered {
			r.warn(err)
			err = nil
		}
	}
	reports := r.unsent
	if len(reports) == 0 {
		heartbeat := v1.Report{Kind: fleet.KindHeartbeat, AgentID: r.target.AgentID, Agent: r.target.AgentName, RunID: r.target.RunID}
		heartbeat.Interactive = new(false) // whatever the command has claimed
		reports = []v1.Report{heartbeat}
	}
	var results []v1.ReportResult
	if err == nil {
		results, err = perch.Report(ctx, reports...)
	}
	for _, result := range results {
		if fix := result.Receipt.KnownFix; fix != "" {
			r.say("known fix: " + fix)
		}
		if result.Error != "" {
			r.say("a report was refused: " + result.Error)
		} else {
			reason, stopped = result.Receipt.Reason, result.Receipt.StopInForce
		}
	}
	if err == nil {
		r.unsent = nil
	}
	for i := range r.unsent {
		if r.unsent[i].At.IsZero() {
			r.unsent[i].At = began
		}
	}
	return reason, stopped, err
}

// watch sends heartbeats until ctx ends, and the reason of the first stop to stops.
func (r *reporter) watch(ctx context.Context, stops chan<- string) {
	ticker := time.NewTicker(r.command.Heartbeat)
	defer ticker.Stop()
	for told := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		reason, stopped, err := r.send(ctx)
		if ctx.Err() == nil {
			r.warn(err)
		}
		if stopped && !told {
			stops <- reason
			told = true
		}
	}
}

func (r *reporter) end(ctx context.Context, code int, last v1.Report) Result {
	last.End, last.Metadata = true, fmt.Appendf(nil, `{"exit_code":%d}`, code)
	r.queue(last)
	ctx, cancel := context.WithTimeout(ctx, endWait)
	defer cancel()
	err := retry.Policy{MaxPause: time.Second}.Do(ctx, retry.Passing, func() error {
		_, _, err := r.send(ctx)
		return err
	})
	return Result{Code: code, Unsent: r.unsent, Cause: err}
}
