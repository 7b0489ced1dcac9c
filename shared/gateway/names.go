package gateway

import (
	"net"
	"net/url"
	"strings"

	"perch/shared/base/text"

	"perch/shared/base/fault"
)

const maxServerNameBytes = 32

var (
	// A server's name holds no separator and cannot extend one, so the first
	// separator in a prefixed name always ends it.
	validServerName = text.LazyRegexp(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+|-+[A-Za-z0-9]+)*$`)
	notAlphanumeric = text.LazyRegexp(`[^A-Za-z0-9]+`)
)

// CheckServerName refuses a name that cannot serve as a prefix.
func CheckServerName(name string) error {
	switch {
	case name == "":
		return fault.Invalid("name", "name is required")
	case !validServerName().MatchString(name):
		return fault.Invalid("name", "name must be letters and digits, joined by - or by a single _, because it becomes the prefix of tool names; try %q", ServerName(name))
	}
	return fault.MaxChars("name", name, maxServerNameBytes)
}

// ServerName turns a name from a client's settings or a registry into one that
// CheckServerName accepts. A name that it accepts already is unchanged.
func ServerName(text string) string {
	if len(text) <= maxServerNameBytes && validServerName().MatchString(text) {
		return text
	}
	name := strings.Trim(notAlphanumeric().ReplaceAllString(text, "-"), "-")
	// In io.github.acme/weather, the end is what tells servers apart.
	name = strings.Trim(name[max(0, len(name)-maxServerNameBytes):], "-")
	if name == "" {
		return "server"
	}
	return name
}

// nameFromURL names a server by the first part of its host that says something, as in mcp.linear.app.
func nameFromURL(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || net.ParseIP(parsed.Hostname()) != nil {
		return ServerName("")
	}
	for label := range strings.SplitSeq(strings.ToLower(parsed.Hostname()), ".") {
		if label != "mcp" && label != "api" && label != "www" {
			return ServerName(label)
		}
	}
	return ServerName("")
}
