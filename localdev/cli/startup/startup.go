// Package startup holds off the garbage collector while the program's packages
// initialise. They allocate just enough to set it off, which would cost a hook
// a quarter of its short life. The package imports only the standard library,
// so that it is initialised ahead of the costly ones.
package startup

import "runtime/debug"

// At 1000 percent, the first collection waits for a heap of 40 MB.
var usualPercent = debug.SetGCPercent(1000)

// Done gives the collector its usual pace. All but a hook must call it.
func Done() { debug.SetGCPercent(usualPercent) }
