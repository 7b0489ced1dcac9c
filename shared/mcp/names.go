package mcp

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

const (
	// Separator comes between a server's name and its tool's or prompt's.
	Separator = "__"
	// maxNameBytes leaves room for the prefix that a client adds.
	maxNameBytes = 48
	// digestChars gives 30 bits to tell apart names that were shortened alike.
	digestChars = 6
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Prefixed is the name under which clients see a server's tool or prompt:
// server__name where every client accepts that, and otherwise as much of it as
// fits, with a digest of the original. It depends on nothing else, so it is the
// same on every instance and whatever else the server lists.
func Prefixed(server, name string) string {
	whole := server + Separator + name
	if len(whole) <= maxNameBytes && !unsafeInName.MatchString(name) {
		return whole
	}
	sum := sha256.Sum256([]byte(name))
	digest := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:digestChars])
	safe := server + Separator + unsafeInName.ReplaceAllString(name, "_")
	return safe[:min(len(safe), maxNameBytes-1-digestChars)] + "_" + digest
}

// ServerOf returns the server that a prefixed name belongs to. It is false for
// the names of Perch's own tools.
func ServerOf(prefixed string) (string, bool) {
	server, _, found := strings.Cut(prefixed, Separator)
	return server, found
}
