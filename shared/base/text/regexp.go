package text

import (
	"regexp"
	"sync"
)

// LazyRegexp is regexp.MustCompile for a package's variable. It compiles on
// first use, since every hook and cold start would otherwise pay for it.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
