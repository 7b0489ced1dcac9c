// Package gitignore decides which files git would ignore. It reads the rules
// itself, so they also apply in a folder that is no repository.
package gitignore

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"perch/localdev/origin"
)

// Scope is the rules that apply in one folder.
type Scope struct {
	// dir is the folder, and rel its path from where the rules begin: "" or ending in a slash.
	dir, rel string
	rules    []Rule
	// excluded is set if the folder, or one above it, is ignored.
	excluded bool
	user     user
}

// user is whose settings apply.
type user struct {
	environ []string
	home    string
}

// In returns the rules in a folder: those of its repository from the top down, and
// the user's own. Outside a repository they begin at project, if that holds the
// folder. Both paths must be absolute and have no links. environ is for git.
func In(ctx context.Context, dir, project, home string, environ []string) Scope {
	top := project
	if place := origin.Of(dir, home); place.Origin.Repository != "" {
		top = place.Root
	}
	below, err := filepath.Rel(top, dir)
	if err != nil || !filepath.IsLocal(below) {
		top, below = dir, "."
	}
	scope := user{environ: environ, home: home}.scopeAt(ctx, top)
	for name := range strings.SplitSeq(filepath.ToSlash(below), "/") {
		if name != "." {
			scope = scope.Enter(ctx, name)
		}
	}
	return scope
}

// scopeAt is the scope at the top of a repository, or in a folder that is in none.
func (u user) scopeAt(ctx context.Context, dir string) Scope {
	scope := Scope{dir: dir, user: u}
	if gitDir, isTop := origin.CommonDir(dir); isTop {
		scope.add(u.excludesFile(ctx, dir))
		scope.add(filepath.Join(gitDir, "info", "exclude"))
	}
	scope.add(filepath.Join(dir, ".gitignore"))
	return scope
}

// excludesFile is the user's own list. Git is asked for it, as the setting may be in any of several files.
func (u user) excludesFile(ctx context.Context, dir string) string {
	git := exec.CommandContext(ctx, "git", "config", "--path", "--get", "core.excludesFile")
	git.Dir, git.Env = dir, u.environ
	if set, err := git.Output(); err == nil { // it fails if there is no such setting
		return strings.TrimSpace(string(set))
	}
	var configHome string
	for _, variable := range u.environ {
		if value, found := strings.CutPrefix(variable, "XDG_CONFIG_HOME="); found {
			configHome = value
		}
	}
	return filepath.Join(cmp.Or(configHome, filepath.Join(u.home, ".config")), "git", "ignore")
}

// add reads a file of rules. Git too passes over one that it cannot read.
func (s *Scope) add(file string) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return
	}
	data, _ := os.ReadFile(file)
	s.rules = append(s.rules[:len(s.rules):len(s.rules)], Parse(string(data), s.rel)...)
}

// Enter returns the scope of a folder in this one. A repository there has rules of its own.
func (s Scope) Enter(ctx context.Context, name string) Scope {
	inner := Scope{dir: filepath.Join(s.dir, name), rel: s.rel + name + "/", rules: s.rules, user: s.user}
	if _, isTop := origin.CommonDir(inner.dir); isTop {
		inner = s.user.scopeAt(ctx, inner.dir)
	} else {
		inner.add(filepath.Join(inner.dir, ".gitignore"))
	}
	inner.excluded = s.Ignores(name, true)
	return inner
}

// Ignores reports whether git would ignore an entry of the folder.
func (s Scope) Ignores(name string, isDir bool) bool {
	return s.excluded || Ignored(s.rules, s.rel+name, isDir)
}

// Excluded reports whether git would ignore the folder itself.
func (s Scope) Excluded() bool { return s.excluded }

// Alone returns the scope that the folder would have with nothing above it.
func (s Scope) Alone(ctx context.Context) Scope { return s.user.scopeAt(ctx, s.dir) }
