package prooftest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

// action is something done to one run.
type action int

const (
	reportRunning action = iota
	reportStopped
	// reportSteadily has no usage, and so is staged unless it changes the run's state.
	reportSteadily
	requestStop
	cancelStop
	readSignal
	readRun
	actions
)

// outcome is what the caller learns.
type outcome struct {
	refused, asked, inForce, ended bool
	tokens                         int64
}

// runModel is a run as if one thing happened to it at a time. Each report but a steady one adds a token.
type runModel struct {
	ended  bool
	stop   fleet.StopStatus
	tokens int64
}

func (m runModel) inForce() bool {
	return m.stop == fleet.StopPending || m.stop == fleet.StopAcknowledged
}

func (m runModel) after(a action) (runModel, outcome) {
	pending := m.stop == fleet.StopPending
	switch a {
	case reportRunning, reportStopped, reportSteadily:
		m.ended = a == reportStopped
		if m.ended && pending {
			m.stop = fleet.StopAcknowledged
		}
		if a != reportSteadily {
			m.tokens++
		}
		return m, outcome{asked: pending, inForce: m.inForce()}
	case requestStop:
		if m.ended || pending {
			return m, outcome{refused: true}
		}
		m.stop = fleet.StopPending
		return m, outcome{}
	case cancelStop:
		if !m.inForce() {
			return m, outcome{refused: true}
		}
		m.stop = fleet.StopCancelled
		return m, outcome{}
	case readSignal:
		return m, outcome{asked: pending, inForce: m.inForce()}
	default:
		return m, outcome{asked: pending, ended: m.ended, tokens: m.tokens}
	}
}

var oneAtATime = porcupine.Model{
	Init: func() any { return runModel{} },
	Step: func(state, input, output any) (bool, any) {
		next, want := state.(runModel).after(input.(action))
		return output == want, next
	},
}

func act(t *testing.T, perch *client.Client, agent string, a action) (outcome, error) {
	ctx, stop := t.Context(), "/agents/"+agent+"/stop"
	switch a {
	case reportRunning, reportStopped, reportSteadily:
		report := v1.Report{AgentID: agent, RunID: "r", State: fleet.Running}
		if a != reportSteadily {
			report.Usage.InputTokens = 1
		}
		if a == reportStopped {
			report.State = fleet.Stopped
		}
		receipt, err := client.Post[v1.Receipt](ctx, perch, "/status", report)
		return outcome{asked: receipt.StopRequested, inForce: receipt.StopInForce}, err
	case requestStop:
		_, _, err := perch.Send(ctx, post(stop, rest.StopOrder{RunID: "r"}))
		return refusedWith(http.StatusConflict, err)
	case cancelStop:
		_, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: stop + "?run_id=r"})
		return refusedWith(http.StatusNotFound, err)
	case readSignal:
		signal, err := client.Get[v1.Signal](ctx, perch, "/stop-signal?run_id=r&agent_id="+agent)
		return outcome{asked: signal.StopRequested, inForce: signal.StopInForce}, err
	default:
		runs, err := client.Get[[]v1.Run](ctx, perch, "/agents/"+agent+"/runs")
		if len(runs) != 1 {
			return outcome{}, fmt.Errorf("want one run, got %+v, %w", runs, err)
		}
		return outcome{asked: runs[0].StopStatus == fleet.StopPending, ended: runs[0].EndedAt != nil, tokens: runs[0].Usage.InputTokens}, err
	}
}

func refusedWith(code int, err error) (outcome, error) {
	if status(err) == code {
		return outcome{refused: true}, nil
	}
	return outcome{}, err
}

func TestConcurrentReportsAndStopsAreLinearizable(t *testing.T) {
	storage := &unreliable{seed: 1}
	c := newCluster(t, storage.install(t), 0, 0, 0)
	storage.table.Set(tabletest.Faults{Conflict: 0.2})
	for seed := range 8 {
		agent := c.next().Register("agent-" + word(seed))
		var history []porcupine.Operation
		var mu sync.Mutex
		var ticks atomic.Int64
		record := func(caller int, a action) {
			began := ticks.Add(1)
			got, err := act(t, adminOf(c.next()), agent, a)
			ended := ticks.Add(1)
			if err != nil {
				t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			history = append(history, porcupine.Operation{ClientId: caller, Input: a, Output: got, Call: began, Return: ended})
		}

		record(0, reportRunning)
		var callers sync.WaitGroup
		for caller := range 5 {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(caller)))
			callers.Go(func() {
				for range 20 {
					record(caller, action(random.IntN(int(actions))))
				}
			})
		}
		callers.Wait()
		record(0, readRun)
		if !porcupine.CheckOperations(oneAtATime, history) {
			t.Fatalf("seed %d: no order of these calls explains their answers: %+v", seed, history)
		}
		withoutFirstReport := slices.Clone(history[1:])
		if porcupine.CheckOperations(oneAtATime, withoutFirstReport) {
			t.Fatal("the model does not notice a missing report")
		}
	}
}
