// Package memory bounds the memory of a worker process, which runs work that
// cannot be trusted to bound itself.
package memory

import (
	"os"
	"runtime/metrics"
	"time"
)

// ExitCode is the status of a process that ExitAbove has ended.
const ExitCode = 3

// InUse is the size of the heap's objects, those not yet collected included.
func InUse() uint64 {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	return heap[0].Value.Uint64()
}

// ExitAbove ends the process if InUse passes a limit before stop is called.
func ExitAbove(limit uint64) (stop func()) {
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(2 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				if InUse() > limit {
					os.Exit(ExitCode)
				}
			}
		}
	}()
	return func() { close(done) }
}
