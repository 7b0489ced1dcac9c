package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// ignoreRule is one line of a .gitignore file.
type ignoreRule struct {
	// dir is the file's folder inside the root: "" or ending in a slash.
	dir  string
	glob string
	// anchored rules match a path below dir; others match a name at any depth.
	anchored, onlyDirs, negated bool
}

// maxIgnoreRules bounds the rules that apply in one folder, each of which is tried on every entry.
const maxIgnoreRules = 50_000

// Braces are plain characters to git.
var escapeBraces = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseIgnore(text, dir string) (rules []ignoreRule) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if len(rules) > maxIgnoreRules {
			break // the walk refuses them
		}
		line = strings.TrimRight(line, " \r\n")
		if line == "" || line[0] == '#' {
			continue
		}
		if strings.HasSuffix(line, `\`) { // the space after it was escaped
			line += " "
		}
		rule := ignoreRule{dir: dir}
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

// ignored applies the last rule that matches a path inside the root.
func ignored(rules []ignoreRule, rel string, isDir bool) bool {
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
