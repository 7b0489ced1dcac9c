package vocab

import "strings"

const checkoutPrefix = "repository:"

// Checkout is a working copy of a repository. A coding session gives one in
// place of an agent's name, and Perch finds or makes the repository's agent.
type Checkout struct {
	// Repository is the same for every clone, such as github.com/acme/shop. Without a remote it equals Clone.
	Repository string
	// Clone is a digest of the working copy's path, a slash, and its folder's name.
	Clone string
}

// AgentName is the checkout as it is given wherever an agent's name goes.
func (c Checkout) AgentName() string { return checkoutPrefix + c.Repository + "#" + c.Clone }

// ParseCheckout is the inverse of AgentName. It reports false for an ordinary name.
func ParseCheckout(agentName string) (Checkout, bool) {
	rest, prefixed := strings.CutPrefix(agentName, checkoutPrefix)
	repository, clone, _ := strings.Cut(rest, "#")
	if !prefixed || !isPath(repository) || !isPath(clone) {
		return Checkout{}, false
	}
	return Checkout{Repository: repository, Clone: clone}, true
}

// isPath reports whether a text has parts between slashes, each of which could be a name.
func isPath(text string) bool {
	for part := range strings.SplitSeq(text, "/") {
		if part == "" || part != strings.TrimSpace(part) || strings.HasPrefix(part, checkoutPrefix) {
			return false
		}
	}
	return true
}
