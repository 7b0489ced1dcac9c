//go:build integration

package prooftest

import (
	"testing"

	"perch/shared/store/table/tabletest"
)

func TestIntegrationNothingIsLostToAnyKindOfStorageFault(t *testing.T) {
	for name, u := range map[string]*unreliable{
		"throttling":   {seed: 2, faults: tabletest.Faults{Throttle: 0.1}},
		"timeouts":     {seed: 3, faults: tabletest.Faults{Timeout: 0.1}},
		"lost replies": {seed: 4, faults: tabletest.Faults{LostReply: 0.3}},
		"conflicts":    {seed: 5, faults: tabletest.Faults{Conflict: 0.4}},
		"blobs":        {seed: 6, blobFaults: 0.25},
		"all":          {seed: 7, faults: everyFault, blobFaults: 0.1},
	} {
		t.Run(name, func(t *testing.T) { workOnUnreliableStorage(t, u, 16) })
	}
}
