// Package cost holds the tests that write docs/cost.md. They count the calls of
// the real handlers and jobs, and work out what those come to at AWS's prices,
// which memory each function needs, and which quota a growing fleet meets first.
package cost
