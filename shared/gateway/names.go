package gateway

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"

	"perch/shared/base/fault"
)

const (
	// maxNameBytes leaves room for the prefix that a client adds in its turn.
	maxNameBytes       = 48
	maxServerNameBytes = 32
	separator          = "__"
	// digestChars gives 30 bits to tell apart names that were altered alike.
	digestChars = 6
)

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	// A server's name holds no separator and cannot extend one, so the first
	// separator in a prefixed name always ends it.
	validServerName = regexp.MustCompile(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+|-+[A-Za-z0-9]+)*$`)
	notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// Prefixed is the name under which clients see a server's tool or prompt:
// server__name where every client accepts that, and otherwise as much of it as
// fits, with a digest of the original. It depends on nothing else, so it is the
// same on every instance and whatever else the server lists.
func Prefixed(server, name string) string {
	whole := server + separator + name
	if len(whole) <= maxNameBytes && !unsafeInName.MatchString(name) {
		return whole
	}
	sum := sha256.Sum256([]byte(name))
	digest := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:digestChars])
	safe := server + separator + unsafeInName.ReplaceAllString(name, "_")
	return safe[:min(len(safe), maxNameBytes-1-digestChars)] + "_" + digest
}

// ServerOf returns the server that a prefixed name belongs to. It is false for
// the names of Perch's own tools.
func ServerOf(prefixed string) (string, bool) {
	server, _, found := strings.Cut(prefixed, separator)
	return server, found
}

// CheckServerName refuses a name that cannot serve as a prefix.
func CheckServerName(name string) error {
	switch {
	case name == "":
		return fault.Invalid("name", "name is required")
	case !validServerName.MatchString(name):
		return fault.Invalid("name", "name must be letters and digits, joined by - or by a single _, because it becomes the prefix of tool names; try %q", ServerName(name))
	}
	return fault.MaxChars("name", name, maxServerNameBytes)
}

// ServerName turns a name from a client's settings or a registry into one that
// CheckServerName accepts. A name that it accepts already is unchanged.
func ServerName(text string) string {
	if len(text) <= maxServerNameBytes && validServerName.MatchString(text) {
		return text
	}
	name := strings.Trim(notAlphanumeric.ReplaceAllString(text, "-"), "-")
	// In io.github.acme/weather, the end is what tells servers apart.
	name = strings.Trim(name[max(0, len(name)-maxServerNameBytes):], "-")
	if name == "" {
		return "server"
	}
	return name
}
