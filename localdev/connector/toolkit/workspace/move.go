package workspace

import (
	"io/fs"
	"os"
	"path/filepath"

	"perch/shared/base/fault"
)

// Move renames a file, link or folder within one root. It replaces nothing.
func (w *Workspace) Move(from, to string) (newPath string, err error) {
	lock, err := w.lockEdits()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	source, err := w.locate(from, unlinking)
	if err != nil {
		return "", err
	}
	defer source.root.Close()
	target, err := w.locate(to, unlinking)
	if err != nil {
		return "", err
	}
	defer target.root.Close()
	info, err := source.root.Lstat(source.rel)
	if err != nil {
		return "", describe(source.name, err)
	}
	// Where case does not count, a change of case alone finds the file itself there.
	if there, err := target.root.Lstat(target.rel); err == nil && (!os.SameFile(info, there) || canonical(source.rel) != canonical(target.rel)) {
		return "", fault.Conflict("%s already exists; delete it first, or choose another name", target.name)
	}
	if source.root.Name() != target.root.Name() {
		return "", fault.Invalid("to", "%s and %s are in different roots; write the file there and delete it here", source.name, target.name)
	}
	if _, inside := within(source.abs, target.abs); inside && source.rel != "." && len(target.abs) > len(source.abs) {
		return "", fault.Invalid("to", "%s cannot move into itself", source.name)
	}
	if info.Mode()&fs.ModeSymlink != 0 && canonical(filepath.Base(target.abs)) == ".perch" {
		return "", w.perchOwn(target.abs)
	}
	if err := w.permitTree(source, info, source.abs, target.abs); err != nil {
		return "", err
	}
	if err := target.root.MkdirAll(filepath.Dir(target.rel), 0o777); err != nil {
		return "", describe(target.name, err)
	}
	return target.name, describe(source.name, source.root.Rename(source.rel, target.rel))
}

// Delete removes a file, a link or an empty folder, or with recursive, a folder and all in it.
func (w *Workspace) Delete(path string, recursive bool) (deleted string, err error) {
	lock, err := w.lockEdits()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	p, err := w.locate(path, unlinking)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	info, err := p.root.Lstat(p.rel)
	if err != nil {
		return "", describe(p.name, err)
	}
	if err := w.permitTree(p, info, p.abs); err != nil {
		return "", err
	}
	if recursive {
		return p.name, describe(p.name, p.root.RemoveAll(p.rel))
	}
	if err = p.root.Remove(p.rel); os.IsExist(err) {
		return "", fault.Conflict("%s is not empty; set recursive to delete all that it holds", p.name)
	}
	return p.name, describe(p.name, err)
}

// permitTree checks everything in a folder as if it lay at each of these
// paths, since moving or deleting the folder does the same to all of it.
func (w *Workspace) permitTree(p place, info fs.FileInfo, paths ...string) error {
	for _, root := range w.roots {
		if _, holds := within(p.abs, root.Path); holds {
			return fault.Forbidden("%s is a root of the workspace, or holds one", p.name)
		}
	}
	if !info.IsDir() {
		return nil
	}
	tree, err := p.root.OpenRoot(p.rel)
	if err != nil {
		return describe(p.name, err)
	}
	defer tree.Close()
	return describe(p.name, fs.WalkDir(tree.FS(), ".", func(rel string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if abs := filepath.Join(p.abs, rel); entry.IsDir() && isDataDir(abs) {
			return w.perchOwn(abs)
		}
		for _, path := range paths {
			if err := w.permit(filepath.Join(path, rel), writing); err != nil {
				return err
			}
		}
		return nil
	}))
}
