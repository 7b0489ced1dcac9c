package workspace

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"perch/localdev/config"
	"perch/localdev/gitignore"
	"perch/shared/base/fault"
)

// Walk says which entries to visit.
type Walk struct {
	// Path is a folder, or one file.
	Path      string
	Recursive bool
	// Glob keeps the entries whose name matches it or, if it has a slash, whose path does.
	Glob string
	// Ignored also visits what .gitignore files exclude.
	Ignored bool
	// From is the path, as an earlier walk gave it, of the first entry to visit.
	From string
}

// Folder is one folder of a walk, open until the visit returns.
type Folder struct {
	Root *os.Root
	// Entries are in order of name, without those that may not be read.
	Entries []fs.DirEntry
	// Path is how results spell the folder.
	Path string
	// Err says why the folder could not be read; Root is then nil.
	Err error
}

// PathOf returns how results spell an entry of the folder.
func (f Folder) PathOf(name string) string {
	if joined := path.Join(f.Path, name); !strings.HasPrefix(joined, "~") {
		return joined
	}
	return "./" + path.Join(f.Path, name)
}

// Open opens a file of the folder for reading.
func (f Folder) Open(name string) (*os.File, error) { return f.Root.OpenFile(name, readFlags, 0) }

type walker struct {
	Walk
	workspace *Workspace
	start     place
	visit     func(Folder) bool
	// only is the one name to visit, when the walk's path is a file.
	only string
}

// Walk visits each folder before those inside it, in order of name, until
// visit returns false. It follows no links, and stays out of .git.
func (w *Workspace) Walk(ctx context.Context, walk Walk, visit func(Folder) bool) error {
	walk.Glob = strings.TrimPrefix(walk.Glob, "./")
	if err := fault.First(checkGlob(walk.Glob), fault.MaxChars("cursor", walk.From, maxPathBytes)); err != nil {
		return err
	}
	p, err := w.locate(walk.Path, reading)
	if err != nil {
		return err
	}
	defer p.root.Close()
	info, err := p.root.Stat(p.rel)
	if err != nil {
		return describe(p.name, err)
	}
	k := walker{Walk: walk, workspace: w, visit: visit}
	if !info.IsDir() {
		k.only, k.Ignored = filepath.Base(p.rel), true
		p.rel, p.abs, p.name = filepath.Dir(p.rel), filepath.Dir(p.abs), path.Dir(p.name)
	}
	k.start = p
	var from []string
	if walk.From != "" {
		rel, err := filepath.Rel(p.name, walk.From)
		if err != nil || !filepath.IsLocal(rel) {
			return fault.Invalid("cursor", "The cursor belongs to another path")
		}
		from = strings.Split(rel, string(filepath.Separator))
	}
	k.folder(ctx, p.root, p.rel, "", k.rulesAbove(), from)
	return ctx.Err()
}

const (
	maxGlobChars = 2000
	// maxAlternatives bounds the globs that one with braces stands for, each of which may be tried on every entry.
	maxAlternatives = 1000
)

func checkGlob(glob string) error {
	if err := fault.MaxChars("glob", glob, maxGlobChars); err != nil {
		return err
	}
	if !doublestar.ValidatePattern(glob) {
		return fault.Invalid("glob", "%q is not a glob like **/*.go or *.{md,txt}", glob)
	}
	alternatives := 1 << min(max(strings.Count(glob, "**")-1, 0), 10)
	for _, group := range strings.Split(glob, "{")[1:] {
		alternatives = min(alternatives*(1+strings.Count(group, ",")), maxAlternatives+1)
	}
	if alternatives > maxAlternatives {
		return fault.Invalid("glob", "The glob's braces and ** give more than %d alternatives, which is the limit", maxAlternatives)
	}
	return nil
}

// rulesAbove reads the ignore files between the root and the walk's folder.
func (k *walker) rulesAbove() (rules []gitignore.Rule) {
	if k.Ignored {
		return nil
	}
	rules = gitignore.Parse(readSmall(k.start.root, ".git/info/exclude"), "")
	dir := ""
	for name := range strings.SplitSeq(filepath.ToSlash(k.start.rel), "/") {
		if name != "." {
			rules = append(rules, gitignore.Parse(readSmall(k.start.root, dir+".gitignore"), dir)...)
			dir += name + "/"
		}
	}
	return rules
}

// readSmall returns "" for a file that it cannot read, which git also passes over.
func readSmall(root *os.Root, name string) string {
	file, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(file, MaxFileBytes))
	return string(data)
}

// folder visits parent/name, which is rel ("" or ending in a slash) below the start.
func (k *walker) folder(ctx context.Context, parent *os.Root, name, rel string, rules []gitignore.Rule, from []string) bool {
	f := Folder{Path: path.Join(k.start.name, rel)}
	var entries []fs.DirEntry
	root, err := parent.OpenRoot(name)
	if err == nil {
		defer root.Close()
		entries, err = sortedEntries(root)
	}
	if err != nil {
		f.Err = describe(f.Path, err)
		return k.visit(f)
	}
	f.Root = root
	holds := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int { return cmp.Compare(e.Name(), name) })
		return found
	}
	if config.IsDataDir(holds) {
		return true
	}
	inRoot := strings.TrimPrefix(path.Join(filepath.ToSlash(k.start.rel), rel)+"/", "./")
	if !k.Ignored && holds(".gitignore") {
		rules = append(slices.Clip(rules), gitignore.Parse(readSmall(root, ".gitignore"), inRoot)...)
	}
	if len(rules) > gitignore.MaxRules {
		return k.visit(Folder{Path: f.Path, Err: fault.TooLarge("path", "%s has more than %d ignore rules, which is the limit; include_ignored reads none", f.Path, gitignore.MaxRules)})
	}
	var folders []string
	abs := strings.TrimSuffix(filepath.Join(k.start.abs, rel), string(filepath.Separator)) + string(filepath.Separator)
	for _, entry := range entries {
		name := entry.Name()
		if name == ".git" || k.only != "" && name != k.only || gitignore.Ignored(rules, inRoot+name, entry.IsDir()) || k.workspace.permit(abs+name, reading) != nil {
			continue
		}
		if entry.IsDir() && k.Recursive && (len(from) < 2 || name >= from[0]) {
			folders = append(folders, name)
		}
		if (len(from) == 0 || len(from) == 1 && name >= from[0]) && k.matches(f, rel, name) {
			f.Entries = append(f.Entries, entry)
		}
	}
	if ctx.Err() != nil || !k.visit(f) {
		return false
	}
	for _, name := range folders {
		var inner []string
		if len(from) > 1 && name == from[0] {
			inner = from[1:]
		}
		if !k.folder(ctx, root, name, rel+name+"/", rules, inner) {
			return false
		}
	}
	return true
}

func sortedEntries(root *os.Root) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(".", readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := readEntries(dir)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (k *walker) matches(f Folder, rel, name string) bool {
	if !strings.Contains(k.Glob, "/") {
		return k.Glob == "" || doublestar.MatchUnvalidated(k.Glob, name)
	}
	return doublestar.MatchUnvalidated(k.Glob, rel+name) || doublestar.MatchUnvalidated(k.Glob, f.PathOf(name))
}
