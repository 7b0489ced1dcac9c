// Package docfiles is the user's side of the team's knowledge: which files of a
// folder are to be shared, what they are named, and sending them to Perch. It
// serves `perch index` and the connector's index_file.
package docfiles

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"perch/localdev/gitignore"
	"perch/localdev/origin"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
)

// File is a file to share.
type File struct {
	Path string
	// Name is its path from the folder that Project stands for.
	Name, Project string
	// Named is set if it was an argument, and EvenPrivate if it is to be shared whatever it holds.
	Named, EvenPrivate bool
}

// Skip is a file or folder that is left out. A folder's name ends in a slash.
type Skip struct {
	Name, Project string
	Reason
}

// Folder is a folder that was an argument.
type Folder struct {
	Path, Project string
	// Prefix starts the names of its files.
	Prefix string
}

// Selection is what some arguments come to.
type Selection struct {
	Files   []File
	Skipped []Skip
	Folders []Folder
	// Unreadable has an error for each folder that could not be listed, each link
	// that leads nowhere, and each name that is not UTF-8.
	Unreadable []error
}

// Selector chooses files for one user.
type Selector struct {
	// Dir is the current folder, from which files are named.
	Dir, Home string
	Environ   []string
	// EvenPrivate takes an argument that is private. What is private inside a folder still stays.
	EvenPrivate bool
}

// Select finds the files of some arguments, in order of name. That something
// is an argument does not make it public: a shell pattern may have given it, even as the only one.
func (s Selector) Select(ctx context.Context, arguments []string) (Selection, error) {
	var found Selection
	for _, argument := range arguments {
		if err := s.add(ctx, &found, argument); err != nil {
			return Selection{}, err
		}
	}
	// Of a file that is there twice, the one that was named comes first, and stays.
	slices.SortStableFunc(found.Files, func(a, b File) int { return strings.Compare(a.sortKey(), b.sortKey()) })
	found.Files = slices.CompactFunc(found.Files, func(a, b File) bool { return a.Path == b.Path && a.Name == b.Name })
	named := map[string]bool{}
	for _, file := range found.Files {
		named[file.Name] = file.Named
	}
	found.Skipped = slices.DeleteFunc(found.Skipped, func(skip Skip) bool { return named[skip.Name] })
	return found, nil
}

func (f File) sortKey() string { return fmt.Sprint(f.Name, "\x00", f.Path, "\x00", !f.Named) }

func (s Selector) add(ctx context.Context, found *Selection, argument string) error {
	if _, err := os.Lstat(argument); err != nil {
		return err
	}
	info, err := os.Stat(argument)
	if err != nil { // a link to nothing, which a shell pattern may have given
		found.Unreadable = append(found.Unreadable, err)
		return nil
	}
	given := filepath.Clean(argument)
	if !filepath.IsAbs(given) {
		given = filepath.Join(s.Dir, argument)
	}
	name, project := s.Name(given)
	// Git's rules go by where a folder really is, and by a file's own name, be it a link's.
	parent, err := filepath.EvalSymlinks(filepath.Dir(given))
	if err != nil {
		return err
	}
	real := filepath.Join(parent, filepath.Base(given))
	target, err := filepath.EvalSymlinks(given)
	switch {
	case info.IsDir() && err != nil:
		return err
	case info.IsDir():
		real = target
	}
	w := walk{Selection: found, project: project}
	scope, isIgnored := s.scopeOf(ctx, real, info.IsDir())
	reason := privateReason(real, info.IsDir(), isIgnored)
	if reason == nil && target != "" && target != real { // a pipe has no target
		reason = s.private(ctx, target)
	}
	if reason != nil && !s.EvenPrivate {
		w.skip(name, info.IsDir(), *reason)
		return nil
	}
	if !utf8.ValidString(name) {
		w.refuseName(name)
		return nil
	}
	if !info.IsDir() {
		found.Files = append(found.Files, File{Path: given, Name: name, Project: project, Named: true, EvenPrivate: s.EvenPrivate})
		return nil
	}
	if isIgnored {
		scope = scope.Alone(ctx)
	}
	found.Folders = append(found.Folders, Folder{Path: real, Project: project, Prefix: strings.TrimPrefix(name+"/", "./")})
	w.folder(ctx, real, name, scope)
	return nil
}

// scopeOf returns the rules inside a folder or around a file, and whether git ignores it.
func (s Selector) scopeOf(ctx context.Context, real string, isDir bool) (gitignore.Scope, bool) {
	project, _ := filepath.EvalSymlinks(s.Dir) // one that is gone holds nothing
	if isDir {
		scope := gitignore.In(ctx, real, project, s.Home, s.Environ)
		return scope, scope.Excluded()
	}
	scope := gitignore.In(ctx, filepath.Dir(real), project, s.Home, s.Environ)
	return scope, scope.Ignores(filepath.Base(real), false)
}

func (s Selector) private(ctx context.Context, file string) *Reason {
	_, isIgnored := s.scopeOf(ctx, file, false)
	return privateReason(file, false, isIgnored)
}

// Private returns why a file must stay on this machine, by its name or its data, or nil.
// Its path must be absolute and have no links.
func (s Selector) Private(ctx context.Context, file string, data []byte) *Reason {
	return cmp.Or(s.private(ctx, file), File{Name: filepath.Base(file), Named: true}.Withheld(data))
}

// Name returns the name of a file or folder, and the project in which it has that
// name. It is the path from the current folder or, outside that, its last part.
func (s Selector) Name(file string) (name, project string) {
	if inside, err := filepath.Rel(s.Dir, file); err == nil && filepath.IsLocal(inside) {
		return strings.TrimSpace(filepath.ToSlash(inside)), origin.Project(s.Dir, s.Home)
	}
	return strings.TrimSpace(filepath.Base(file)), origin.Project(filepath.Dir(file), s.Home)
}

// Origin is what documents say that they were indexed from.
func (s Selector) Origin() string { return origin.Name(filepath.Base(s.Dir)) }

// walk adds the files below one argument.
type walk struct {
	*Selection
	project string
}

func (w walk) skip(name string, isDir bool, reason Reason) {
	if isDir {
		name += "/"
	}
	w.Skipped = append(w.Skipped, Skip{Name: name, Project: w.project, Reason: reason})
}

// refuseName notes a file or folder whose name no document can have.
func (w walk) refuseName(name string) {
	w.Unreadable = append(w.Unreadable, fmt.Errorf("%q: its name is not UTF-8, so rename it", name))
}

func (w walk) folder(ctx context.Context, dir, dirName string, scope gitignore.Scope) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		w.Unreadable = append(w.Unreadable, err)
	}
	for _, entry := range entries {
		file, name := filepath.Join(dir, entry.Name()), strings.TrimSpace(path.Join(dirName, entry.Name()))
		if entry.Name() == ".git" || ctx.Err() != nil {
			continue
		}
		reason := privateReason(file, entry.IsDir(), scope.Ignores(entry.Name(), entry.IsDir()))
		if reason == nil {
			reason = otherReason(entry)
		}
		switch {
		case reason != nil:
			w.skip(name, entry.IsDir(), *reason)
		case !utf8.ValidString(name):
			w.refuseName(name)
		case entry.IsDir():
			w.folder(ctx, file, name, scope.Enter(ctx, entry.Name()))
		default:
			w.Files = append(w.Files, File{Path: file, Name: name, Project: w.project})
		}
	}
}

// Gone reports whether a name would be that of a file in the folder, and there is no such file.
func (f Folder) Gone(name string) bool {
	rest, inside := strings.CutPrefix(name, f.Prefix)
	if !inside || !filepath.IsLocal(rest) {
		return false
	}
	_, err := os.Stat(filepath.Join(f.Path, rest))
	return errors.Is(err, fs.ErrNotExist)
}

// Covers reports whether a name is that of the skipped file, or of one in the skipped folder.
func (s Skip) Covers(name string) bool {
	return name == s.Name || strings.HasSuffix(s.Name, "/") && strings.HasPrefix(name, s.Name)
}

// Read returns the bytes of an open file, unless it is past Perch's limit.
func Read(file fs.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := knowledge.CheckSize(info.Size()); err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, extract.MaxFileBytes+1)) // a pipe has no size
	if err != nil {
		return nil, err
	}
	return data.Bytes(), knowledge.CheckSize(size)
}
