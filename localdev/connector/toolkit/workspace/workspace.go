// Package workspace is the toolkit's only way to the user's files. It decides
// which paths may be read or written, opens them through os.Root, and changes
// text without disturbing its encoding, line ends or mode.
package workspace

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"perch/localdev/config"
	"perch/shared/base/fault"
)

const maxPathBytes = 4096

// ErrNone refuses what needs a project folder when there is none.
var ErrNone = fault.Conflict("There is no workspace: the client gave no folder that exists, or the connector started in the home folder or in /. Open a project in the client, or start `perch connect --root DIR`")

// Root is a folder that tools may use.
type Root struct {
	Path     string `json:"path"`
	Writable bool   `json:"writable"`
}

// Workspace is a set of roots, and what is off limits inside them.
type Workspace struct {
	// roots are free of links. Relative paths start at the first.
	roots []Root
	// projects counts the roots that are the workspace's own, not access roots.
	projects int
	dirs     config.Dirs
	private  []string
	allowed  []string
}

// New returns the workspace of these folders, widened by the user's settings.
// Roots that do not exist are left out.
func New(folders []string, dirs config.Dirs, settings config.Settings) *Workspace {
	w := &Workspace{dirs: dirs, allowed: settings.AllowFiles}
	for _, folder := range folders {
		w.add(Root{Path: folder, Writable: true})
	}
	w.projects = len(w.roots)
	for _, extra := range settings.AccessRoots {
		w.add(Root{Path: dirs.Expand(extra.Path), Writable: extra.Writable})
	}
	for _, path := range []string{dirs.Config, dirs.SettingsFile(), dirs.Data, dirs.State} {
		if real, err := realPath(path); err == nil {
			path = real
		}
		w.private = append(w.private, path)
	}
	return w
}

func (w *Workspace) add(root Root) {
	if real, err := filepath.EvalSymlinks(root.Path); err == nil && filepath.IsAbs(real) {
		w.roots = append(w.roots, Root{real, root.Writable})
	}
}

// Roots lists the folders in use, the workspace's own first.
func (w *Workspace) Roots() []Root { return w.roots }

// Dir is the project's folder, where relative paths start, or "" if there is none.
func (w *Workspace) Dir() string {
	if w.projects == 0 {
		return ""
	}
	if first := w.roots[0].Path; !isFile(first) {
		return first
	}
	return filepath.Dir(w.roots[0].Path)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// use is what a caller means to do with a path.
type use int

const (
	reading use = iota
	writing
	// unlinking acts on the last name itself, not on what it links to.
	unlinking
)

// place is a path that passed the checks, and the open root that confines it.
type place struct {
	root *os.Root
	// rel is inside root and had no links when it was checked.
	rel string
	abs string
	// name is how results spell the path.
	name string
}

// locate checks a caller's path. The caller closes place.root.
func (w *Workspace) locate(path string, u use) (place, error) {
	given, err := w.absolute(path)
	if err != nil {
		return place{}, err
	}
	real, err := realPath(given)
	if u == unlinking {
		real, err = realPath(filepath.Dir(given))
		real = filepath.Join(real, filepath.Base(given))
	}
	root, inside := w.rootOf(real)
	if err != nil || !inside {
		// One answer for both, so that an error tells nothing of what lies outside.
		return place{}, fault.Forbidden("%s is outside the workspace, or passes through a link that leads outside or nowhere. Roots: %s", path, w.rootList())
	}
	if err := fault.First(w.permit(given, u), w.permit(real, u), w.permitFolders(root.Path, real)); err != nil {
		return place{}, err
	}
	if u != reading && !root.Writable {
		return place{}, fault.Forbidden("%s is in %s, which access_roots makes read-only", path, root.Path)
	}
	base := root.Path
	if isFile(base) { // a client may give a single file as a root
		base = filepath.Dir(base)
	}
	p := place{abs: real, name: w.display(real)}
	p.rel, _ = within(base, real)
	if p.root, err = os.OpenRoot(base); err != nil {
		return place{}, describe(p.name, err)
	}
	return p, nil
}

func (w *Workspace) absolute(path string) (string, error) {
	switch {
	case len(path) > maxPathBytes:
		return "", fault.Invalid("path", "path has %d bytes; the limit is %d", len(path), maxPathBytes)
	case strings.ContainsRune(path, 0):
		return "", fault.Invalid("path", "path holds a NUL character")
	case strings.HasPrefix(path, "file:/"):
		var err error
		if path, err = PathOfURI(path); err != nil {
			return "", err
		}
	}
	path = w.dirs.Expand(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	dir := w.Dir()
	if dir == "" {
		return "", ErrNone
	}
	return filepath.Join(dir, path), nil
}

// realPath resolves the links in a path whose last parts need not exist.
func realPath(path string) (string, error) {
	if _, err := os.Lstat(path); err == nil || filepath.Dir(path) == path {
		return filepath.EvalSymlinks(path)
	}
	parent, err := realPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// rootOf returns the innermost root that holds a path.
func (w *Workspace) rootOf(path string) (found Root, ok bool) {
	for _, root := range w.roots {
		if _, inside := within(root.Path, path); inside && len(root.Path) > len(found.Path) {
			found, ok = root, true
		}
	}
	return found, ok
}

// within returns path relative to dir, if it is dir or lies below it. Both are clean.
func within(dir, path string) (string, bool) {
	if len(path) < len(dir) {
		return "", false
	}
	head, rest := path[:len(dir)], path[len(dir):]
	foldsCase := runtime.GOOS == "windows" || runtime.GOOS == "darwin"
	switch {
	case head != dir && (!foldsCase || !strings.EqualFold(head, dir)):
		return "", false
	case rest == "":
		return ".", true
	case os.IsPathSeparator(dir[len(dir)-1]):
		return rest, true
	}
	return rest[1:], os.IsPathSeparator(rest[0])
}

func (w *Workspace) display(abs string) string {
	if dir := w.Dir(); dir != "" {
		if rel, ok := within(dir, abs); ok {
			abs = rel
		}
	}
	if strings.HasPrefix(abs, "~") { // or it would read back as the home folder
		abs = "./" + abs
	}
	return filepath.ToSlash(abs)
}

func (w *Workspace) rootList() string {
	if len(w.roots) == 0 {
		return "none"
	}
	paths := make([]string, len(w.roots))
	for i, root := range w.roots {
		paths[i] = root.Path
	}
	return strings.Join(paths, ", ")
}

// PathOfURI returns the folder that a client means by a root. Clients send
// file URIs with and without escapes, a host or a drive, and bare paths too.
func PathOfURI(uri string) (string, error) {
	path := uri
	if len(uri) > 5 && strings.EqualFold(uri[:5], "file:") {
		path = localPath(uri[5:], runtime.GOOS == "windows")
		// A client that does not escape may mean a folder with a % in its name.
		if unescaped, err := url.PathUnescape(path); err == nil && (exists(unescaped) || !exists(path)) {
			path = unescaped
		}
	}
	path = filepath.FromSlash(path)
	if !filepath.IsAbs(path) {
		return "", fault.Invalid("path", "%s is not a file on this machine", uri)
	}
	return filepath.Clean(path), nil
}

// localPath drops the authority from what follows "file:". It returns "" for another machine's file.
func localPath(rest string, windows bool) string {
	if after, ok := strings.CutPrefix(rest, "//"); ok {
		host, path, _ := strings.Cut(after, "/")
		switch {
		case host == "" || strings.EqualFold(host, "localhost"):
			rest = "/" + path
		case !windows:
			return ""
		case hasDrive(after):
			return after
		}
	}
	if windows && strings.HasPrefix(rest, "/") && hasDrive(rest[1:]) {
		return rest[1:]
	}
	return rest
}

func hasDrive(path string) bool {
	return len(path) > 1 && (path[1] == ':' || strings.HasPrefix(strings.ToLower(path[1:]), "%3a"))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// describe words a system error for the caller, without the root's own path.
func describe(name string, err error) error {
	if _, ok := fault.As(err); ok || err == nil {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound("%s does not exist", name)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fault.Invalid("path", "%s: %v", name, err)
}
