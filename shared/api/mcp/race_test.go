package mcp_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// operation is something done to a run, from the tick before it was sent to the tick after its answer.
type operation struct {
	began, ended int
	// typed is the tick of a prompt, which may be long before it is sent.
	typed       int
	budget, ran bool
}

// race is one run, two instances of Perch, and all that has been done to the run.
type race struct {
	instances []*apptest.Perch
	key       string
	run       v1.Registered
	// headers go with the run's own requests, and arguments with its calls.
	headers   []string
	arguments string

	mu                             sync.Mutex
	ticks                          int
	stops, cancels, prompts, calls []operation
}

// tick moves the clock that all share.
func (r *race) tick() (int, time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticks++
	r.instances[0].Clock.Add(time.Millisecond)
	return r.ticks, r.instances[0].Now()
}

// log adds an operation to a list, if do says that it took effect.
func (r *race) log(list *[]operation, do func(*operation) bool) {
	var op operation
	op.began, _ = r.tick()
	if !do(&op) {
		return
	}
	op.ended, _ = r.tick()
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, op)
}

func (r *race) callTool(p *apptest.Perch, name, arguments string) (succeeded bool) {
	request := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, arguments)
	return !bytes.Contains(p.Do(r.key, "POST //mcp", request, r.headers...).Body, []byte(`"isError":true`))
}

func (r *race) report(p *apptest.Perch, key string, report v1.Report) {
	report.Kind, report.State, report.AgentID, report.RunID = fleet.KindStatus, fleet.Running, r.run.ID, r.run.RunID
	report.Interactive = new(true)
	p.Do(key, "POST /reports", v1.Reports{Reports: []v1.Report{report}})
}

// play does random things, of which only a cancellation and the run's own prompt may lift a stop.
func (r *race) play(random *rand.Rand, steps int) {
	admin := r.instances[0].Admin
	typed, typedAt := r.tick()
	for range steps {
		p := r.instances[random.IntN(len(r.instances))]
		switch roll := random.IntN(20); {
		case roll < 3:
			r.log(&r.stops, func(op *operation) bool {
				op.budget = roll == 0
				stop := fleet.Stop{AgentID: r.run.ID, RunID: r.run.RunID, Budget: op.budget}
				_, err := p.Fleet.RequestStop(p.T.Context(), access.System(access.DefaultWorkspace, "test"), stop)
				return err == nil
			})
		case roll < 4:
			r.log(&r.cancels, func(*operation) bool {
				return p.Do(admin, "DELETE /agents/"+r.run.ID+"/stop?run_id="+r.run.RunID, nil).Status == http.StatusOK
			})
		case roll < 7:
			if roll == 4 { // the others send an earlier prompt again
				typed, typedAt = r.tick()
			}
			r.log(&r.prompts, func(op *operation) bool {
				op.typed = typed
				r.report(p, r.key, v1.Report{At: typedAt, Control: v1.Control{Resume: true}})
				return true
			})
		case roll < 8:
			r.report(p, r.instances[0].Agent, v1.Report{Control: v1.Control{Resume: true}})
		case roll < 9:
			r.report(p, r.key, v1.Report{})
		default:
			r.log(&r.calls, func(op *operation) bool {
				op.ran = r.callTool(p, "call_mcp_tool", r.arguments)
				return true
			})
		}
	}
}

// mustRefuse reports whether a stop had returned before the call began, and nothing can have lifted it in time.
func (r *race) mustRefuse(call operation) bool {
	return slices.ContainsFunc(r.stops, func(stop operation) bool {
		cancelled := slices.ContainsFunc(r.cancels, func(c operation) bool { return c.ended > stop.began && c.began < call.ended })
		prompted := slices.ContainsFunc(r.prompts, func(p operation) bool { return p.typed > stop.began && p.began < call.ended })
		return stop.ended < call.began && !cancelled && (stop.budget || !prompted)
	})
}

func TestNoCallThatBeginsAfterAStopHasReturnedRuns(t *testing.T) {
	const players, steps, unnamed = 4, 20, `{"server":"db","tool":"drop"}`
	first, db := startWithDatabase(t)
	instances := []*apptest.Perch{first, apptest.Start(t, first.Beside)}
	paths := []func(*race){
		func(r *race) { r.arguments = dropAs(r.run) },
		func(r *race) { r.arguments = unnamed },
		func(r *race) {
			r.headers, r.arguments = []string{"X-Perch-Agent", r.run.Name, "X-Perch-Run", r.run.RunID}, dropAs(v1.Registered{RunID: "another"})
		},
		func(r *race) {
			r.headers, r.arguments = []string{"Mcp-Session-Id", "session"}, unnamed
			apptest.Must(first.Fleet.Bind(t.Context(), access.System(access.DefaultWorkspace, "test"), "session", r.run.ID, r.run.RunID))
		},
	}
	ran, forbidden := 0, 0
	for seed, path := range paths {
		name := fmt.Sprint("racer-", seed)
		r := &race{instances: instances, key: first.Key(access.DefaultWorkspace, access.Agent), run: v1.Registered{ID: first.Register(name), Name: name, RunID: "r"}}
		path(r)
		r.report(first, r.key, v1.Report{})
		var playing sync.WaitGroup
		for player := range players {
			playing.Go(func() { r.play(rand.New(rand.NewPCG(uint64(seed), uint64(player))), steps) })
		}
		playing.Wait()
		r.play(rand.New(rand.NewPCG(uint64(seed), players)), steps) // alone, so that some cases are certain

		for _, call := range r.calls {
			if call.ran {
				ran++
			}
			if r.mustRefuse(call) {
				forbidden++
			}
			if call.ran && r.mustRefuse(call) {
				t.Errorf("seed %d: the call %+v ran\nstops %+v\ncancellations %+v\nprompts %+v", seed, call, r.stops, r.cancels, r.prompts)
			}
		}
	}
	t.Logf("%d calls ran, and %d had to be refused", ran, forbidden)
	if reached := db.Counts().Calls; reached != ran || ran == 0 || forbidden == 0 {
		t.Errorf("%d calls reached the server, %d ran and %d had to be refused", reached, ran, forbidden)
	}
}
