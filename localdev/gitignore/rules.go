package gitignore

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rule is one line of a .gitignore file.
type Rule struct {
	// dir is the file's folder inside the root: "" or ending in a slash.
	dir  string
	glob string
	// anchored rules match a path below dir; others match a name at any depth.
	anchored, onlyDirs, negated bool
}

// MaxRules bounds the rules that apply in one folder, each of which is tried on every entry.
const MaxRules = 50_000

// Braces are plain characters to git.
var escapeBraces = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// Parse reads the rules of a file in a folder. It stops at one more than MaxRules.
func Parse(text, dir string) (rules []Rule) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if len(rules) > MaxRules {
			break
		}
		line = strings.TrimRight(line, " \r\n")
		if line == "" || line[0] == '#' {
			continue
		}
		if strings.HasSuffix(line, `\`) { // the space after it was escaped
			line += " "
		}
		rule := Rule{dir: dir}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.onlyDirs = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		rule.glob = escapeBraces.Replace(strings.TrimPrefix(line, "/"))
		if strings.HasSuffix(rule.glob, "/**") { // what is inside, not the folder itself
			rule.glob += "/*"
		}
		if doublestar.ValidatePattern(rule.glob) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Ignored applies the last rule that matches a path inside the root.
func Ignored(rules []Rule, rel string, isDir bool) bool {
	name := path.Base(rel)
	for _, rule := range slices.Backward(rules) {
		subject := name
		if rule.anchored {
			subject = rel[len(rule.dir):]
		}
		if (isDir || !rule.onlyDirs) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}
