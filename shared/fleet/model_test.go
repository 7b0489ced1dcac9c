package fleet_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

const modelInterval = 2 * time.Minute

// modelRun is what docs/concepts.md says of a run, with none of the storage.
type modelRun struct {
	agent, id string
	// skew is how far its sender's clock is off.
	skew              time.Duration
	started, lastSeen time.Time
	// failedAt is zero unless a failure stands, and outlived says that the run spoke after it.
	failedAt time.Time
	outlived bool
	waiting  bool
	// outcome is set once it has ended by its own word.
	outcome fleet.Outcome
	// trouble is when it failed or fell silent, and the three flags are about that.
	trouble                 time.Time
	inPool, madeUp, givenUp bool
	dismissed               fleet.Health
	hangs, failures         int
}

func (r *modelRun) health(now time.Time) fleet.Health {
	switch {
	case !r.failedAt.IsZero():
		return fleet.Failed
	case r.outcome != "":
		return fleet.Done
	case r.waiting:
		return fleet.Waiting
	case !now.Before(r.lastSeen.Add(modelInterval)):
		return fleet.Silent
	}
	return fleet.Working
}

func (r *modelRun) needsAttention(now time.Time) bool {
	health := r.health(now)
	return health != fleet.Working && health != fleet.Done && health != r.dismissed && !r.givenUp
}

type model struct {
	*apptest.Perch
	random *rand.Rand
	runs   []*modelRun
	agents map[string]string
	// wellAt has the seconds at which each run worked again or succeeded.
	wellAt map[string]bool
}

// passTime applies the rules that time alone triggers.
func (m *model) passTime() {
	now := m.Now()
	for _, r := range m.runs {
		var trouble time.Time
		switch r.health(now) {
		case fleet.Failed:
			trouble = r.failedAt
		case fleet.Silent:
			trouble = r.lastSeen.Add(modelInterval)
		}
		if !trouble.Equal(r.trouble) {
			r.trouble, r.madeUp = trouble, false
			r.inPool = slices.ContainsFunc(m.runs, func(other *modelRun) bool {
				return other != r && other.agent == r.agent && other.started.Before(trouble) && other.lastSeen.After(r.started)
			})
			if r.health(now) == fleet.Silent {
				r.hangs++
			}
		}
		quiet := r.outcome != "" || (!r.failedAt.IsZero() && !r.outlived) || !now.Before(r.lastSeen.Add(modelInterval))
		r.givenUp = r.givenUp || (r.madeUp && quiet)
	}
}

// report sends one report of a run, through a sender whose clock is off or with no time at all.
func (m *model) report(r *modelRun, fields string) {
	now := m.Now()
	var headers []string
	if m.random.IntN(3) > 0 {
		theirs := now.Add(r.skew).Format(time.RFC3339Nano)
		fields, headers = fields+`,"at":"`+theirs+`"`, []string{v1.SentAtHeader, theirs}
	}
	report := fmt.Sprintf(`{"agent":%q,"run_id":%q,"expect_within_seconds":%v,%s}`, r.agent, r.id, modelInterval.Seconds(), fields)
	m.agents[r.agent] = sendBatch(m.Perch, m.Agent, []string{report}, headers...)[0].Receipt.AgentID
	if r.health(now) == fleet.Silent {
		m.markWell(r)
	}
	r.lastSeen, r.givenUp, r.outlived = now, false, true
}

func (m *model) markWell(r *modelRun) { m.wellAt[r.id+channel.Clock(m.Now())] = true }

// step has a new run begin, or one that may be executing do something.
func (m *model) step() {
	now := m.Now()
	executing := slices.DeleteFunc(slices.Clone(m.runs), func(r *modelRun) bool { return r.outcome != "" })
	if len(executing) == 0 || m.random.IntN(4) == 0 {
		skew := time.Duration(m.random.IntN(7200)-3600) * time.Second
		r := &modelRun{agent: []string{"etl", "etl", "etl", "web"}[m.random.IntN(4)], id: fmt.Sprint("run-", len(m.runs)), skew: skew, started: now, lastSeen: now}
		m.runs = append(m.runs, r)
		m.report(r, works)
		return
	}
	// Most reports come from the newest runs, which leaves the others to hang.
	r := executing[len(executing)-1-min(m.random.IntN(len(executing)), m.random.IntN(len(executing)))]
	switch m.random.IntN(12) {
	case 0, 1:
		m.report(r, []string{works, goodCall}[m.random.IntN(2)])
		r.failedAt, r.waiting = time.Time{}, false
		m.markWell(r)
	case 2:
		m.report(r, goodCall+`,"status":"error"`)
		r.waiting = false
	case 3:
		m.report(r, []string{heartbeat, `"kind":"error","severity":"warning","message":"slow"`}[m.random.IntN(2)])
	case 4:
		m.report(r, says+`"waiting"`)
		r.waiting = true
	case 5, 6:
		kind := []string{`"kind":"error"`, says + `"errored"`}[m.random.IntN(2)]
		m.report(r, fmt.Sprintf(`%s,"message":"the %s step broke"`, kind, m.word()))
		delete(m.wellAt, r.id+channel.Clock(now))
		r.failedAt, r.outlived, r.waiting, r.dismissed = now, false, false, ""
		r.failures++
	case 7:
		m.report(r, says+`"offline"`)
		delete(m.wellAt, r.id+channel.Clock(now))
		r.outcome = fleet.OutcomeStopped
		if !r.failedAt.IsZero() {
			r.outcome = fleet.OutcomeFailed
		}
	case 8:
		m.Do(m.Admin, "POST /agents/"+m.agents[r.agent]+"/dismiss", `{"run_id":"`+r.id+`"}`).Expect(http.StatusNoContent)
		if r.needsAttention(now) {
			r.dismissed = r.health(now)
		}
	default:
		m.report(r, completes)
		r.failedAt, r.outcome = time.Time{}, fleet.OutcomeSucceeded
		m.markWell(r)
		for _, other := range m.runs {
			waited := !other.inPool || now.Sub(other.trouble) >= time.Hour
			other.madeUp = other.madeUp || (other.agent == r.agent && !other.trouble.IsZero() && other.trouble.Before(r.started) && waited)
		}
	}
	if r.health(now) != r.dismissed {
		r.dismissed = ""
	}
}

// word makes an error unlike any other.
func (m *model) word() string {
	letters := make([]byte, 7)
	for i := range letters {
		letters[i] = []string{"klmnprstvz", "aiou"}[i%2][m.random.IntN(4)]
	}
	return string(letters) + "ing"
}

func (m *model) agentHealth(agent string) fleet.Health {
	now := m.Now()
	for _, h := range []fleet.Health{fleet.Failed, fleet.Silent, fleet.Waiting} {
		if slices.ContainsFunc(m.runs, func(r *modelRun) bool { return r.agent == agent && r.health(now) == h && r.needsAttention(now) }) {
			return h
		}
	}
	for _, h := range []fleet.Health{fleet.Working, fleet.Waiting} {
		if slices.ContainsFunc(m.runs, func(r *modelRun) bool { return r.agent == agent && r.health(now) == h }) {
			return h
		}
	}
	return fleet.Done
}

// compare checks that every face says what the model does.
func (m *model) compare(session apptest.Session, browser *webtest.Person) {
	now, attention := m.Now(), 0
	want, got := map[string]string{}, map[string]string{}
	for _, r := range m.runs {
		outcome := r.outcome
		if r.givenUp {
			outcome = cmp.Or(outcome, map[fleet.Health]fleet.Outcome{fleet.Failed: fleet.OutcomeFailed, fleet.Silent: fleet.OutcomeLost}[r.health(now)])
		}
		want[r.id] = fmt.Sprint(r.health(now), " ", r.needsAttention(now), " ", outcome)
		if r.needsAttention(now) {
			attention++
		}
	}
	for _, r := range apptest.Get[[]v1.Run](m.Perch, "/runs?limit=100") {
		got[r.RunID] = fmt.Sprint(r.Health, " ", r.Attention != "", " ", r.Outcome)
	}
	for id := range want {
		if got[id] != want[id] {
			m.T.Fatalf("at %s %s is %q, and in the model %q", now, id, got[id], want[id])
		}
	}
	wantAgents, byMCP := map[fleet.Health]int{}, 0
	for _, agent := range apptest.Call[[]v1.Agent](session, "list_agents", `{}`) {
		if health := m.agentHealth(agent.Name); agent.Health != health {
			m.T.Fatalf("at %s %s is %s, and in the model %s", now, agent.Name, agent.Health, health)
		}
		wantAgents[agent.Health]++
		byMCP += agent.AttentionRuns
	}
	counts, listed := apptest.Get[v1.Counts](m.Perch, "/counts"), apptest.Get[[]v1.Run](m.Perch, "/runs?attention=true&limit=100")
	onPage := browser.Open("/?health=working").Says("#summary a:first-child strong")
	if !maps.Equal(counts.Agents, wantAgents) || counts.NeedAttention != attention || len(listed) != attention || byMCP != attention || onPage != fmt.Sprint(attention) {
		m.T.Fatalf("at %s %d runs need attention: the counts are %+v, REST lists %d, MCP says %d and the page %s", now, attention, counts, len(listed), byMCP, onPage)
	}
}

func (m *model) checkAlerts(receiver *channeltest.Receiver, condition string, want func(*modelRun) int) {
	fired := map[string]int{}
	for _, body := range channeltest.Bodies[channel.Webhook](m.T, receiver) {
		if body.Condition == condition {
			fired[body.RunID]++
		}
		if body.Resolution == channel.ResolutionRecovered && !m.wellAt[body.RunID+body.Timestamp] {
			m.T.Errorf("a false recovery: %+v", body)
		}
	}
	for _, r := range m.runs {
		if fired[r.id] != want(r) {
			m.T.Errorf("%s gave %d alerts of %s, and in the model %d", r.id, fired[r.id], condition, want(r))
		}
	}
}

func TestOverlappingRunsFollowTheRules(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			p := pool{Perch: apptest.Start(t)}
			m := &model{Perch: p.Perch, random: rand.New(rand.NewPCG(seed, 14)), agents: map[string]string{}, wellAt: map[string]bool{}}
			anySilent, webSilent := p.rule(`"condition":"agent_silent"`), p.rule(`"condition":"agent_silent","agent_pattern":"web"`)
			anyError := p.rule(`"condition":"agent_error"`)
			session, browser := p.Connect(p.Agent, apptest.Connection{}), webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Viewer)

			for step := range 160 {
				pause := time.Duration(1+m.random.IntN(30)) * time.Second
				if m.random.IntN(25) == 0 {
					pause += time.Duration(m.random.IntN(90)) * time.Minute
				}
				p.Advance(pause)
				m.passTime()
				m.step()
				p.RunJobs()
				m.passTime()
				if step%4 == 3 {
					m.compare(session, browser)
				}
			}
			m.checkAlerts(anySilent, "agent_silent", func(r *modelRun) int { return r.hangs })
			m.checkAlerts(webSilent, "agent_silent", func(r *modelRun) int { return map[string]int{"web": r.hangs}[r.agent] })
			m.checkAlerts(anyError, "agent_errored", func(r *modelRun) int { return r.failures })
			for _, r := range m.runs {
				if r.outcome == "" {
					p.Do(p.Admin, "POST /agents/"+m.agents[r.agent]+"/stop", `{"run_id":"`+r.id+`"}`).Expect(http.StatusOK)
					p.Do(p.Agent, "GET /stop-signal?agent="+r.agent+"&run_id="+r.id, nil).Expect(http.StatusOK, `"stop_requested":true`)
				}
			}
		})
	}
}
