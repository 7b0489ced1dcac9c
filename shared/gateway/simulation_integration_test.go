//go:build integration

package gateway_test

import "testing"

func TestIntegrationOnlyApprovedCallsRunUnderManySeeds(t *testing.T) {
	all := map[string]int{}
	for seed := range uint64(8) {
		for event, count := range simulateHolds(t, 100+seed, 12) {
			all[event] += count
		}
	}
	expectSeen(t, all, "ran", "ran by an approval for its run", "denied", "second answer", "stop", "approved too late to run",
		"lost the approval to its twin", "died before a write", "died after a write", "died before the call", "died after the call")
}
