//go:build integration

package cli_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
)

// Fifty agents wait at once in get_answer, four times each, and are answered at random moments.
func BenchmarkAnswerToAgent(b *testing.B) {
	const agents, rounds = 50, 4
	perch := perchtest.New(b).Build().Serve()
	key, err := client.Post[rest.CreatedKey](b.Context(), perch.Admin, "/keys", map[string]string{"role": "admin"})
	if err != nil {
		b.Fatal(err)
	}
	person := client.New(perch.URL, key.Secret)

	// once times one answer, from its sending until the agent has it.
	once := func(agent string, think time.Duration) (time.Duration, error) {
		q, err := perch.Agent.Ask(b.Context(), v1.NewQuestion{Agent: agent, Question: "Go on?"})
		if err != nil {
			return 0, err
		}
		sent := make(chan time.Time, 1)
		time.AfterFunc(think, func() {
			sent <- time.Now()
			if _, err := client.Post[v1.Question](b.Context(), person, "/questions/"+q.ID+"/answer", v1.Answer{Answer: "yes"}); err != nil && b.Context().Err() == nil {
				b.Error(err)
			}
		})
		_, err = gatewayPeer(perch, agent).ask("tools/call", fmt.Sprintf(`{"name":"get_answer","arguments":{"id":%q}}`, q.ID), `"answer":"yes"`, 1)
		return time.Since(<-sent), err
	}
	times := make([]time.Duration, agents*rounds)
	var all sync.WaitGroup
	for agent := range agents {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(agent)))
			for round := range rounds {
				took, err := once(fmt.Sprint("agent-", agent), time.Duration(500+random.IntN(2000))*time.Millisecond)
				if err != nil {
					b.Error(err)
				}
				times[agent*rounds+round] = took
			}
		})
	}
	all.Wait()
	b.ReportMetric(gatewayMillis(times, 50), "p50-ms")
	b.ReportMetric(gatewayMillis(times, 95), "p95-ms")
}
