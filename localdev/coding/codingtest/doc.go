// Package codingtest runs real coding clients for integration tests: fresh
// copies, with a throwaway home and a scripted model, in a network namespace
// that has only loopback. It needs Linux, and .ci/parts/coding.sh.
package codingtest
