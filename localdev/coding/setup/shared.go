package setup

import (
	"slices"

	"perch/localdev/coding"
)

// otherUsers maps the files that several clients read to another of them that is
// set up. A client is set up if Perch is in a file that it alone reads.
func otherUsers(o coding.Options) map[string]string {
	files, readers := map[string][]coding.File{}, map[string]int{}
	for _, name := range coding.Names() {
		each := o
		each.Client = name
		files[name], _ = each.Files(func(string) {}) // a client with no settings for a project has no files there
		for _, f := range files[name] {
			readers[f.Path]++
		}
	}
	shared := func(f coding.File) bool { return readers[f.Path] > 1 }
	setUp := func(f coding.File) bool { return !shared(f) && holdsPerch(f) }

	users := map[string]string{}
	for _, name := range coding.Names() {
		if name == o.Client || !slices.ContainsFunc(files[name], shared) || !slices.ContainsFunc(files[name], setUp) {
			continue
		}
		for _, f := range files[name] {
			users[f.Path] = name
		}
	}
	return users
}

func holdsPerch(f coding.File) bool {
	now, err := read(f.Path)
	if err != nil || !now.Exists {
		return false
	}
	without, err := f.Remove(now.Text)
	return err == nil && without != now.Text
}
