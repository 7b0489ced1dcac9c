package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/google/uuid"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/config"
	"perch/localdev/origin"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
)

const (
	// exitNoAnswer is the exit status after a question expired or was withdrawn.
	exitNoAnswer = 3
	// tidyFor is how long the command takes, at its end, to withdraw its question and end its run.
	tidyFor = 5 * time.Second
)

type askCommand struct {
	Question string        `arg:"" help:"The question."`
	Choice   []string      `sep:"none" placeholder:"TEXT" help:"An answer to pick; repeat it for each. Without it, any text is an answer."`
	FreeText bool          `help:"Also allow an answer that is none of the choices."`
	Expires  time.Duration `default:"1h" help:"How long to wait for an answer."`
	Name     string        `help:"The agent's name (default: that of the enclosing perch run, else \"perch ask\")."`
}

func (askCommand) Help() string {
	return `It prints the answer, and nothing else, on standard output. With no answer its exit status is 3.

Examples:

  perch ask "Which tag should I release?"
  perch ask --choice yes --choice no --expires 8h "Migrate the production database?"`
}

func (c askCommand) Run(ctx context.Context, env *Env) error {
	perch, err := env.client(config.AsAgent)
	if err != nil {
		return err
	}
	question := v1.NewQuestion{
		Question: c.Question, Choices: c.Choice, FreeText: c.FreeText, ExpiresInSeconds: new(int(math.Ceil(c.Expires.Seconds()))),
		Agent: env.Getenv("PERCH_AGENT_NAME"), RunID: env.Getenv("PERCH_RUN_ID"),
	}
	ownRun := question.RunID == "" || (c.Name != "" && c.Name != question.Agent)
	if ownRun {
		question.Agent, question.RunID = cmp.Or(c.Name, question.Agent, "perch ask"), fleet.NewRunID()
	}
	q, err := perch.Ask(ctx, question)
	if err != nil {
		return err
	}
	if ownRun {
		reportOrigin(ctx, env, perch, q)
	}
	if q.Status == v1.QuestionPending {
		fmt.Fprintf(env.Stderr, "Waiting for an answer at %s\n", q.URL)
		q, err = awaitAnswer(ctx, perch, q, c.Expires)
	}

	tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyFor)
	defer cancel()
	if q.Status == v1.QuestionPending {
		warnOf(env, "the question could not be withdrawn", perch.Withdraw(tidying, q.ID, "the command that asked has ended"))
	}
	if ownRun {
		warnOf(env, "the run could not be ended", endAskingRun(tidying, perch, q))
	}
	if err != nil {
		return err
	}
	return printAnswer(env, q)
}

// reportOrigin tells where a run of the command's own executes, for the person who is asked.
func reportOrigin(ctx context.Context, env *Env, perch *client.Client, q v1.Question) {
	folder, _ := os.Getwd() // without one, the run has no repository
	from := origin.Of(folder, env.Getenv("HOME")).Origin
	from.Client = "perch-ask"
	_, err := perch.Report(ctx, v1.Report{Kind: fleet.KindHeartbeat, AgentID: q.AgentID, RunID: q.RunID, Origin: from, LeaveMessages: true})
	warnOf(env, "the run's origin could not be reported", err)
}

// awaitAnswer outlasts an outage of Perch, for as long as the question may be answered.
// With an error it returns the question as it last was.
func awaitAnswer(ctx context.Context, perch *client.Client, q v1.Question, expires time.Duration) (v1.Question, error) {
	end := time.Now().Add(expires)
	for q.Status == v1.QuestionPending {
		patient := retry.Policy{For: max(time.Until(end), tidyFor), MaxPause: 5 * time.Second}
		err := patient.Do(ctx, retry.Passing, func() error {
			latest, err := perch.WaitForAnswer(ctx, q.ID)
			if err == nil {
				q = latest
			}
			return err
		})
		if err != nil && ctx.Err() != nil {
			return q, errors.New("interrupted before an answer came")
		} else if err != nil {
			return q, err
		}
	}
	return q, nil
}

func endAskingRun(ctx context.Context, perch *client.Client, q v1.Question) error {
	report := v1.Report{Kind: fleet.KindStatus, AgentID: q.AgentID, RunID: q.RunID, IdempotencyKey: uuid.NewString(), LeaveMessages: true}
	report.State, report.Message = fleet.Stopped, "Got no answer"
	if q.Status == v1.QuestionAnswered {
		report.State, report.Message = fleet.Completed, "Got its answer"
	}
	_, err := perch.Report(ctx, report)
	return err
}

func printAnswer(env *Env, q v1.Question) error {
	switch q.Status {
	case v1.QuestionExpired:
		fmt.Fprintln(env.Stderr, "perch: the question expired with no answer")
		return exitCode(exitNoAnswer)
	case v1.QuestionWithdrawn:
		fmt.Fprintf(env.Stderr, "perch: the question was withdrawn, because %s\n", q.Reason)
		return exitCode(exitNoAnswer)
	}
	_, err := fmt.Fprintln(env.Stdout, *q.Answer)
	return err
}

// warnOf mentions a failure that does not change the command's result.
func warnOf(env *Env, what string, err error) {
	if err != nil {
		fmt.Fprintf(env.Stderr, "perch: %s: %v\n", what, err)
	}
}
