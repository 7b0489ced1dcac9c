// Package origin finds where a run executes: its host, and the git repository
// and branch of its folder. It reads git's files itself, since a hook has no
// time to start git, and a client's machine may have none. Choosing the
// repository's agent is left to Perch.
package origin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	v1 "perch/shared/api/v1"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// The parts of a checkout are cut, by characters, so that it fits in an agent's name.
const (
	maxRepository = 160
	maxFolder     = 60
)

// reserved replaces the marks that a checkout's name is built with.
var reserved = strings.NewReplacer("#", "-", ":", "-")

// Place is a folder, as runs know it.
type Place struct {
	// Root is the top of the working copy, or the folder itself outside a repository.
	Root string
	// Agent is the name by which sessions here address their agent: a
	// vocab.Checkout, else the folder's name. It is "" if the folder has none.
	Agent string
	// Origin lacks only the client.
	Origin v1.Origin
}

// Of describes a folder. A repository at home, as for dotfiles, does not take in the folders below it.
func Of(dir, home string) Place {
	host, _ := os.Hostname() // a run can do without
	place := Place{Root: dir, Agent: folderName(dir, vocab.MaxName), Origin: v1.Origin{Host: Name(host)}}
	found, ok := findWorkingCopy(dir, home)
	if !ok {
		return place
	}
	repository, remote := found.repository()
	place.Root = found.root
	place.Agent = vocab.Checkout{Repository: repository, Clone: localID(found.common)}.AgentName()
	place.Origin.Branch = Name(found.branch())
	place.Origin.Repository = repository
	if !remote {
		place.Origin.Repository = path.Base(repository)
	}
	return place
}

// Project names a folder alike in every clone of its repository, and unlike any
// other folder: github.com/acme/shop/docs. Its last part is a name for people.
func Project(dir, home string) string {
	dir = resolved(dir)
	found, ok := findWorkingCopy(dir, home)
	below, err := filepath.Rel(found.root, dir)
	if !ok || err != nil {
		return shortened(dir, dir)
	}
	repository, _ := found.repository()
	project := path.Join(repository, filepath.ToSlash(below))
	if len(project) > maxRepository || project != Name(project) {
		return shortened(project, project)
	}
	return project
}

// CommonDir returns where git keeps the settings of a working copy, if a folder is the top of one.
func CommonDir(dir string) (gitDir string, isTop bool) {
	found, isTop := workingCopyAt(dir)
	return found.common, isTop
}

// Name makes of any text a name that a header can carry and Perch takes, or "".
func Name(name string) string { return cleanName(name, vocab.MaxName) }

func cleanName(name string, limit int) string {
	name = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(name, "?"), unicode.IsControl), " ")
	return strings.TrimSpace(text.FirstChars(strings.TrimSpace(name), limit))
}

// folderName is the last part of a path from any system, or "" if it has none.
func folderName(dir string, limit int) string {
	name := path.Base(strings.ReplaceAll(dir, `\`, "/"))
	if name == "." || name == "/" {
		return ""
	}
	return cleanName(name, limit)
}

// localID tells apart repositories that have no address, by where their files are.
func localID(gitDir string) string {
	folder := strings.TrimSuffix(strings.TrimRight(strings.TrimSuffix(gitDir, ".bare"), `/\`), ".git")
	return shortened(gitDir, folder)
}

// shortened is a digest of a whole path or address, and the last part of name.
func shortened(whole, name string) string {
	last := folderName(reserved.Replace(name), maxFolder)
	if last == "" {
		last = "repository"
	}
	digest := sha256.Sum256([]byte(whole))
	return fmt.Sprintf("%x/%s", digest[:4], last)
}

// address gives every spelling of a remote's URL the same form, such as
// github.com/acme/shop, with no user, credential or port. It is "" for a path on this machine.
func address(remote string) string {
	scheme, rest, isURL := strings.Cut(remote, "://")
	if !isURL {
		rest = remote
		host, _, hasColon := strings.Cut(remote, ":")
		if !hasColon || len(host) < 2 || strings.ContainsAny(host, `/\`) { // one letter is a drive
			return ""
		}
	}
	if scheme == "file" {
		return ""
	}
	rest = redact.HostAndPath(rest)
	separator := ":"
	if isURL {
		separator = "/"
	}
	host, location, _ := strings.Cut(rest, separator)
	if port := strings.LastIndex(host, ":"); port > strings.LastIndex(host, "]") {
		host = host[:port]
	}

	var parts []string
	for part := range strings.SplitSeq(strings.ToLower(host)+"/"+strings.TrimSuffix(strings.TrimRight(location, "/"), ".git"), "/") {
		part = Name(reserved.Replace(redact.Text(part)))
		if part != "" {
			parts = append(parts, part)
		}
	}
	whole := strings.Join(parts, "/")
	if len(whole) > maxRepository {
		return shortened(whole, whole)
	}
	return whole
}
