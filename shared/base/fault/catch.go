package fault

import (
	"fmt"
	"runtime/debug"
)

// Catch runs work, and returns a panic as an error with its stack. Jobs call it
// for each item, so that one bad record stops neither the rest nor the process.
func Catch(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
