package connector_test

import (
	"fmt"
	"testing"

	"perch/shared/fleet"
)

func TestARegisteredRunEndsWithItsCodingClientOnly(t *testing.T) {
	for client, want := range map[string]fleet.Health{"opencode": fleet.Done, "nightly-job": fleet.Working} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			s := r.connect(clientOptions{name: client})
			s.ok("register_agent", `{"name":"busy"}`)
			s.ok("post_status", fmt.Sprintf(`{"agent_id":%q,"state":"running"}`, r.agentID("busy")))
			s.ok("register_agent", `{"name":"broken"}`)
			s.ok("post_error", fmt.Sprintf(`{"agent_id":%q,"message":"No disk"}`, r.agentID("broken")))
			must(0, s.Close())
			equal(t, "the run under way", r.runs("busy")[0].Health, want)
			equal(t, "the failed run", r.runs("broken")[0].Health, fleet.Failed)
		})
	}
}
