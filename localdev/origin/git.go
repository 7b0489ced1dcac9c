package origin

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	// maxFile is far above the largest config file of a repository.
	maxFile = 4 << 20
	// maxHops bounds a chain of clones of folders, which could be a circle.
	maxHops = 8
)

// workingCopy is a checked-out tree.
type workingCopy struct {
	root string
	// gitDir has its HEAD. common has the config, and is shared by all of a repository's worktrees.
	gitDir, common string
}

// findWorkingCopy looks in a folder and above it. A submodule is part of the repository around it.
func findWorkingCopy(dir, home string) (found workingCopy, ok bool) {
	if !filepath.IsAbs(dir) {
		return found, false
	}
	dir, home = resolved(dir), resolved(home)
	for at := dir; at == dir || at != home; at = filepath.Dir(at) {
		here, isCopy := workingCopyAt(at)
		if isCopy {
			found, ok = here, true
		}
		if isCopy && !here.isSubmodule() || at == filepath.Dir(at) {
			break
		}
	}
	return found, ok
}

func workingCopyAt(root string) (workingCopy, bool) {
	gitDir := filepath.Join(root, ".git")
	if link, isLink := strings.CutPrefix(readFile(gitDir), "gitdir:"); isLink {
		gitDir = under(root, link)
	}
	if readFile(filepath.Join(gitDir, "HEAD")) == "" {
		return workingCopy{}, false
	}
	return workingCopy{root: root, gitDir: gitDir, common: under(gitDir, readFile(filepath.Join(gitDir, "commondir")))}, true
}

// isSubmodule goes by where git keeps a submodule's files: in "modules", below those of the repository around it.
func (w workingCopy) isSubmodule() bool {
	for at := w.gitDir; w.gitDir == w.common && at != filepath.Dir(at); at = filepath.Dir(at) {
		if at == w.root {
			return false
		}
		if filepath.Base(at) == "modules" && readFile(filepath.Join(filepath.Dir(at), "HEAD")) != "" {
			return true
		}
	}
	return false
}

// branch is "" for a detached HEAD, and where git keeps its references in a table.
func (w workingCopy) branch() string {
	branch, attached := strings.CutPrefix(readFile(filepath.Join(w.gitDir, "HEAD")), "ref: refs/heads/")
	if !attached || branch == ".invalid" {
		return ""
	}
	return branch
}

// repository is the address of the remote, through any clones of folders. Without one it is the local id of the first repository.
func (w workingCopy) repository() (id string, remote bool) {
	for range maxHops {
		url := remoteURL(readFile(filepath.Join(w.common, "config")))
		if url == "" {
			break
		}
		id = address(url)
		if id != "" {
			return id, true
		}
		source := under(w.root, strings.TrimPrefix(url, "file://"))
		next, isCopy := workingCopyAt(strings.TrimSuffix(source, string(filepath.Separator)+".git"))
		if !isCopy {
			next = workingCopy{root: source, common: source} // bare, or out of reach
		}
		w = next
	}
	return localID(w.common), false
}

// remoteURL is the URL of origin in a config file, else that of its first remote.
func remoteURL(config string) string {
	var section, first string
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		if header, isHeader := strings.CutPrefix(line, "["); isHeader {
			section, line, _ = strings.Cut(header, "]")
		}
		kind, name, _ := strings.Cut(section, " ")
		key, value, _ := strings.Cut(line, "=")
		if !strings.EqualFold(kind, "remote") || !strings.EqualFold(strings.TrimSpace(key), "url") {
			continue
		}
		if strings.TrimSpace(name) == `"origin"` {
			return configValue(value)
		}
		first = cmp.Or(first, configValue(value))
	}
	return first
}

// configValue drops a value's quotes, escapes and comment.
func configValue(raw string) string {
	var value strings.Builder
	quoted, escaped := false, false
	for _, r := range raw {
		switch {
		case escaped:
			value.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped = true
		case r == '"':
			quoted = !quoted
		case !quoted && (r == '#' || r == ';'):
			return strings.TrimSpace(value.String())
		default:
			value.WriteRune(r)
		}
	}
	return strings.TrimSpace(value.String())
}

// readFile is "" for what is missing, or is no plain file.
func readFile(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxFile))
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
}

// under resolves a path that one of git's files gives, from the folder that it is relative to.
func under(base, path string) string {
	path = strings.TrimSpace(path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return resolved(path)
}

func resolved(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return target
}
