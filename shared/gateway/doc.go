// Package gateway puts a workspace's MCP servers behind one address. It owns
// the servers and the stored copy of what they list, the review of changes to
// that, naming, policy and routing, and it has fleet admit and record each
// call. Talking to a server is left to package upstream, and the framing of
// Perch's own endpoint to the faces.
package gateway
