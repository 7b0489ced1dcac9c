package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// IfExists says what becomes of a file whose name another document has.
type IfExists string

// The values of IfExists.
const (
	Replace IfExists = "replace"
	// KeepBoth numbers the new one: "README (2).md".
	KeepBoth IfExists = "keep_both"
	// Ask holds the upload, until it is finished again with one of the others.
	Ask IfExists = "ask"
)

// maxNumbered bounds the documents that KeepBoth makes of one name.
const maxNumbered = 50

// File says what document a file is to be.
type File struct {
	Ref
	FileName string   `json:"file_name,omitempty" doc:"Its extension gives the format. The default is source_name"`
	Origin   string   `json:"origin,omitempty" doc:"The name of the folder that it was indexed from, for perch index --prune"`
	Project  string   `json:"project,omitempty" doc:"Where its name is a path, such as github.com/acme/shop. It replaces only that project's document: if another has the name, the name gains the project"`
	IfExists IfExists `json:"if_exists,omitempty" enum:"replace,keep_both,ask" doc:"For a file with no project. The default is replace"`
}

// checked returns the file with its defaults filled in.
func (f File) checked() (File, error) {
	f.Ref = f.trimmed()
	f.FileName = path.Base(strings.ReplaceAll(cmp.Or(strings.TrimSpace(f.FileName), f.Name), `\`, "/"))
	f.IfExists = cmp.Or(f.IfExists, Replace)
	return f, fault.First(
		f.check(), checkName("file_name", f.FileName, 255),
		checkName("origin", f.Origin, 2*MaxNameChars), checkName("project", f.Project, 2*MaxNameChars),
		fault.OneOf("if_exists", f.IfExists, []IfExists{Replace, KeepBoth, Ask}))
}

// names lists those that the file's document may have, the best first.
func (f File) names() []string {
	names := []string{f.Name}
	switch {
	case f.Project != "":
		names = append(names, path.Base(f.Project)+"/"+f.Name, f.Project+"/"+f.Name)
	case f.IfExists == KeepBoth:
		extension := path.Ext(f.Name)
		for n := 2; n <= maxNumbered; n++ {
			names = append(names, fmt.Sprintf("%s (%d)%s", strings.TrimSuffix(f.Name, extension), n, extension))
		}
	}
	return slices.Compact(names)
}

// Holds reports whether a document is a project's file of this name. One from
// before projects were recorded is known by its origin.
func (p Provenance) Holds(document Ref, f File) bool {
	if cmp.Or(p.Path, document.Name) != f.Name {
		return false
	}
	if p.Project == "" {
		return p.Origin != "" && p.Origin == f.Origin
	}
	return p.Project == f.Project
}

// adoptable reports whether a project's file may take over a document with the
// same bytes: one that no project has, or that of a project whose folder has moved.
func (r record) adoptable(f File) bool {
	return cmp.Or(r.Path, r.Name) == f.Name && (r.Project == "" || path.Base(r.Project) == path.Base(f.Project))
}

// errExists means that the sender wants to be asked before a document is replaced.
var errExists = errors.New("another document has this name")

// slot is a document's item, and the record in it. The record has its Ref even if the item does not exist.
type slot struct {
	record
	item table.Item
}

// locate finds the document that a file with this SHA-256 is to replace, or else a free name for it.
func (s *Service) locate(ctx context.Context, workspace string, f File, sha256 string) (slot, error) {
	slots, err := s.slots(ctx, workspace, f.Type, f.names())
	if err != nil {
		return slot{}, err
	}
	isFree := func(at slot) bool { return !at.live() }
	hasSameBytes := func(at slot) bool { return at.live() && at.SHA256 == sha256 }
	var preferences []func(slot) bool
	switch {
	case f.Project != "":
		isOwn := func(at slot) bool { return at.live() && at.Holds(at.Ref, f) }
		isAdoptable := func(at slot) bool { return hasSameBytes(at) && at.adoptable(f) }
		preferences = []func(slot) bool{isOwn, isAdoptable, isFree}
	case f.IfExists == Replace:
		return slots[0], nil
	default:
		preferences = []func(slot) bool{hasSameBytes, isFree}
	}
	for _, preferred := range preferences {
		if i := slices.IndexFunc(slots, preferred); i >= 0 {
			return slots[i], slots[i].check()
		}
	}
	if f.IfExists == Ask {
		return slot{}, errExists
	}
	return slot{}, fault.Conflict("Other documents have the name %q and all that Perch would make of it: rename the file, or delete one of them", f.Name)
}

func (s *Service) slots(ctx context.Context, workspace, sourceType string, names []string) ([]slot, error) {
	keys := make([]table.Key, len(names))
	for i, name := range names {
		keys[i] = Ref{Type: sourceType, Name: name}.key(workspace)
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	slots := make([]slot, len(items))
	for i, item := range items {
		r, err := table.Decode[record](item)
		if err != nil {
			return nil, err
		}
		r.Ref = Ref{Type: sourceType, Name: names[i]}
		slots[i] = slot{record: r, item: item}
	}
	return slots, nil
}

// provenanceAt is what a document says of the file that replaces it. A file with
// no project leaves the name with the project that had it.
func (f File) provenanceAt(at slot) Provenance {
	if f.Project == "" {
		return Provenance{Origin: f.Origin, Project: at.Project, Path: at.Path}
	}
	p := Provenance{Origin: f.Origin, Project: f.Project}
	if at.Name != f.Name {
		p.Path = f.Name
	}
	return p
}
