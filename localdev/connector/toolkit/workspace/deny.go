package workspace

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"perch/localdev/config"
	"perch/shared/base/fault"
)

var (
	secretNames = []string{
		".env", ".envrc", ".ssh", ".gnupg", ".aws", ".kube", ".netrc", "_netrc", ".npmrc", ".pypirc",
		".pgpass", ".git-credentials",
	}
	secretExtensions = []string{".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx"}
	secretPrefixes   = []string{".env.", ".env-", ".env_", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	publicExtensions = []string{".example", ".sample", ".template", ".dist", ".pub"}
)

// canonical folds the spellings that some file system takes for one name:
// other letter case, trailing dots and spaces, and a Windows stream.
func canonical(name string) string {
	name, _, _ = strings.Cut(name, ":")
	return strings.ToLower(strings.ToUpper(strings.TrimRight(name, ". ")))
}

// IsSecret reports whether a name, in lower case, is one under which keys or secrets are kept.
func IsSecret(name string) bool {
	extension := filepath.Ext(name)
	if slices.Contains(publicExtensions, extension) {
		return false
	}
	return slices.Contains(secretNames, name) || slices.Contains(secretExtensions, extension) ||
		slices.ContainsFunc(secretPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// permit refuses what is off limits even inside a root, going by the path alone.
func (w *Workspace) permit(abs string, u use) error {
	for _, private := range w.private {
		if _, inside := within(private, abs); inside {
			return w.perchOwn(abs)
		}
	}
	// What lies above a root is not the caller's choice, but the root's own name is.
	rel := abs
	if root, ok := w.rootOf(abs); ok {
		rel, _ = within(filepath.Dir(root.Path), abs)
	}
	parent := ""
	for name := range strings.SplitSeq(rel, string(filepath.Separator)) {
		name = canonical(name)
		switch {
		case parent == ".perch" && config.IsProjectFile(name):
			return w.perchOwn(abs)
		case name == ".git" && u != reading:
			return fault.Forbidden("%s is part of .git, where tools do not write", w.display(abs))
		case IsSecret(name) && !w.isAllowed(abs):
			return fault.Forbidden("%s may hold keys or secrets, so tools leave it alone. The user can list it under allow_files in %s", w.display(abs), w.dirs.SettingsFile())
		}
		parent = name
	}
	return nil
}

func (w *Workspace) isAllowed(abs string) bool {
	return slices.ContainsFunc(w.allowed, func(pattern string) bool {
		pattern = filepath.ToSlash(w.dirs.Expand(pattern))
		if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		return doublestar.MatchUnvalidated(pattern, filepath.ToSlash(abs))
	})
}

// permitFolders refuses what is in a folder given to `perch serve --data`, which holds keys.
func (w *Workspace) permitFolders(root, abs string) error {
	for dir := abs; ; dir = filepath.Dir(dir) {
		if isDataDir(dir) {
			return w.perchOwn(abs)
		}
		if len(dir) <= len(root) {
			return nil
		}
	}
}

func isDataDir(dir string) bool {
	return config.IsDataDir(func(name string) bool { return exists(filepath.Join(dir, name)) })
}

func (w *Workspace) perchOwn(abs string) error {
	return fault.Forbidden("%s is part of Perch's own settings or data, which tools leave alone", w.display(abs))
}
