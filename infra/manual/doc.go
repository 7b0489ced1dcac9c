// Package manual holds the tests that keep the README and docs/ true: links lead
// somewhere, the reference matches the code, and the quick start runs.
package manual
