package policy

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"perch/shared/base/text"

	"perch/shared/base/fault"
	"perch/shared/fleet/vocab"
	"perch/shared/mcp"
	"perch/shared/search/index/terms"
)

// Vocabulary is the names that one filter's patterns can match today. It tells a
// mistake from a pattern for a tool that Perch has not seen, as on a stdio server.
// The zero value knows no names.
type Vocabulary struct {
	targets []namedTarget
	// allow and deny hold all the names of targets.
	allow, deny map[string]bool
	// forCaller is set for the filter of a key or a person.
	forCaller bool
}

type namedTarget struct {
	Target
	names names
}

// CallerVocabulary is for the filter of a key or a person. known has each tool
// that Perch knows of, and each server as a whole.
func CallerVocabulary(known []Target) Vocabulary {
	v := Vocabulary{allow: map[string]bool{}, deny: map[string]bool{}, forCaller: true}
	for _, t := range known {
		v.add(t, t.namesForCaller())
	}
	return v
}

// ServerVocabulary is for the filter of a server.
func ServerVocabulary(server string, known []Target) Vocabulary {
	v := Vocabulary{allow: map[string]bool{}, deny: map[string]bool{}}
	for _, t := range known {
		if t.Tool != "" && t.IsServer(server) {
			v.add(t, t.namesForServer())
		}
	}
	return v
}

func (v *Vocabulary) add(t Target, n names) {
	v.targets = append(v.targets, namedTarget{Target: t, names: n})
	for _, name := range n.allow {
		v.allow[name] = true
	}
	for _, name := range n.deny {
		v.deny[name] = true
	}
}

func matchesAny(pattern string, spellings map[string]bool) bool {
	pattern = strings.ToLower(pattern)
	if !strings.Contains(pattern, "*") {
		return spellings[pattern]
	}
	for name := range spellings {
		if match(pattern, name) {
			return true
		}
	}
	return pattern == wholeCatalog || matchesAll(pattern)
}

// Unmatched returns the filter's patterns that match no known name.
func (v Vocabulary) Unmatched(f Filter) (unmatched []string) {
	for _, pattern := range f.Allow {
		if !matchesAny(pattern, v.allow) {
			unmatched = append(unmatched, pattern)
		}
	}
	for _, pattern := range f.restrictions() {
		unmatched = append(unmatched, v.unmatchedInDeny(pattern)...)
	}
	return unmatched
}

// unmatchedInDeny returns those of the names in a deny pattern that match nothing known.
func (v Vocabulary) unmatchedInDeny(pattern string) []string {
	if matchesAny(pattern, v.deny) {
		return nil
	}
	return slices.DeleteFunc(splitNames(pattern), func(part string) bool { return matchesAny(part, v.deny) })
}

// Check refuses a pattern that would not do what its author meant. The patterns
// of before, the filter that f replaces, pass: a server may have changed since.
func (v Vocabulary) Check(f, before Filter) error {
	var notAllowed []candidate // which costs a pass over the known names, and so is made on first need
	for _, pattern := range f.Allow {
		if slices.Contains(before.Allow, pattern) || matchesAny(pattern, v.allow) {
			continue
		}
		if hasSeveralNames(pattern) {
			return fault.Invalid("allow", "allow has %q, which reads as several names; give each its own entry, or write * for a space within one name", pattern)
		}
		if notAllowed == nil {
			notAllowed = v.candidates(func(n names) (string, bool) { return n.firstAllow(f.Allow) })
		}
		if err := v.checkUnmatched("allow", pattern, notAllowed); err != nil {
			return err
		}
	}
	if err := v.checkRestrictions("deny", f.Deny, before.Deny); err != nil {
		return err
	}
	return v.checkRestrictions("ask", f.Ask, before.Ask)
}

// checkRestrictions is Check for the list of a deny or an ask.
func (v Vocabulary) checkRestrictions(field string, patterns, before []string) error {
	var uncovered []candidate
	for _, pattern := range patterns {
		if slices.Contains(before, pattern) || matchesAny(pattern, v.deny) {
			continue
		}
		if slices.ContainsFunc(splitNames(pattern), matchesAll) {
			return fault.Invalid(field, "%s has %q, in which * stands alone; remove the space, or give * its own entry to cover everything", field, pattern)
		}
		if uncovered == nil {
			uncovered = v.candidates(func(n names) (string, bool) { return n.firstDeny(patterns) })
		}
		for _, part := range v.unmatchedInDeny(pattern) {
			if err := v.checkUnmatched(field, part, uncovered); err != nil {
				return err
			}
		}
	}
	return nil
}

// foreignSyntax is what regular expressions, shell globs and JSON have, and names do not.
const foreignSyntax = "?|^$!\\\"'`“”‘’()[]{}<>"

// checkUnmatched looks for signs of a mistake in a pattern that matches nothing known.
func (v Vocabulary) checkUnmatched(field, pattern string, candidates []candidate) error {
	if meant, found := nearest(pattern, candidates); found {
		return fault.Invalid(field, "%s has %q, which matches nothing; did you mean %q?", field, pattern, meant)
	}
	name, unprefixed := strings.ToLower(pattern), vocab.ToolName(pattern)
	invisible := func(r rune) bool { return !unicode.IsPrint(r) }
	switch {
	case strings.ContainsAny(pattern, foreignSyntax) || strings.ContainsFunc(pattern, invisible) || strings.Contains(pattern, "_.*"):
		return fault.Invalid(field, "%s has %q, which matches nothing; write names without quotes or regular expressions, as only * is special", field, pattern)
	case unprefixed != pattern || strings.HasPrefix(name, clientPrefix) && strings.Count(name, mcp.Separator) > 1:
		return fault.Invalid(field, "%s has %q, which is a coding client's name for a tool; write it as server__tool", field, pattern)
	case v.forCaller && (slices.Contains(vocab.OwnTools, name) || name == "call_mcp_tool"):
		return fault.Invalid(field, "%s has %q, one of Perch's own tools, which filters do not cover; for another server's tool of that name, write *__%s", field, pattern, name)
	}
	return nil
}

// clientPrefix is what Claude Code and Codex put before server__tool.
const clientPrefix = "mcp__"

// candidate is a known name that a mistaken pattern may have been meant for.
type candidate struct {
	// words is a spelling of it, as wordsOf gives.
	words string
	// meant is what to write for it.
	meant string
	// covered reports whether the list has it already, so that nothing is amiss.
	covered func() bool
}

// candidates returns the spellings of every target, and is never nil.
func (v Vocabulary) candidates(covers func(names) (string, bool)) []candidate {
	all := []candidate{}
	for _, t := range v.targets {
		covered := sync.OnceValue(func() bool {
			_, found := covers(t.names)
			return found
		})
		whole := t.Server + mcp.Separator + t.Tool
		meant := t.Tool
		switch {
		case t.Tool == "":
			all = append(all, candidate{words: wordsOf(t.Server), meant: t.Server, covered: covered})
			continue
		case v.forCaller:
			meant = whole
		}
		all = append(all, candidate{words: wordsOf(t.Tool), meant: meant, covered: covered}, candidate{words: wordsOf(whole), meant: meant, covered: covered})
	}
	return all
}

// minTypoBytes keeps short names, such as db1 and db2, from being taken for typos of each other.
const minTypoBytes = 6

// nearest finds a name that differs from the pattern in its punctuation, by a
// client's prefix, or by one typo.
func nearest(pattern string, candidates []candidate) (meant string, found bool) {
	words := wordsOf(strings.TrimPrefix(vocab.ToolName(pattern), clientPrefix))
	if strings.Trim(words, "*_") == "" {
		return "", false
	}
	at := slices.IndexFunc(candidates, func(c candidate) bool { return match(words, c.words) && !c.covered() })
	if at < 0 && len(words) >= minTypoBytes && !strings.Contains(words, "*") {
		at = slices.IndexFunc(candidates, func(c candidate) bool { return terms.Within(words, c.words, 1) && !c.covered() })
	}
	if at < 0 {
		return "", false
	}
	return candidates[at].meant, true
}

var (
	camelHump   = text.LazyRegexp(`(\p{Ll})(\p{Lu})`)
	punctuation = text.LazyRegexp(`[^\pL\pN*]+`)
)

// wordsOf spells deleteIssue, delete-issue and "Delete Issue" alike, as delete_issue.
func wordsOf(name string) string {
	name = camelHump().ReplaceAllString(name, "${1}_${2}")
	return strings.ToLower(strings.Trim(punctuation().ReplaceAllString(name, "_"), "_"))
}
