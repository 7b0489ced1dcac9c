// Package knowledge keeps a workspace's documents and searches them. The table
// and the stored originals are the truth; the search index follows them, and is
// rebuilt from them when it loses something.
package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"perch/shared/base/fault"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// The limits on what callers send.
const (
	// MaxDocumentBytes bounds a text that is given as a string. A file has extract.MaxFileBytes.
	MaxDocumentBytes = PartBytes
	MaxNameChars     = 200
	MaxQueryChars    = 2000
	MaxHits          = 100
)

// The source types that Perch itself gives. Any other text is one too.
const (
	TypeDoc    = "doc"
	TypePRD    = "prd"
	TypeDesign = "design"
	// TypeFix is a known fix: see PutFix.
	TypeFix = "fix"
)

// The queues of the indexer job and of the extractor job.
const (
	Queue        = "doc"
	ExtractQueue = "extract"
)

// prefix starts the keys of the originals and their texts, and the names of the indexes.
const prefix = "docs/"

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("knowledge", kind.List{
	{Name: "document", PK: "{ws}#DOC", SK: "{name}#{type}", Queue: Queue},
	{Name: "document file", Blob: prefix},
	{Name: "upload", PK: "{ws}" + uploadSuffix, SK: "{sender}#{id}", Backup: kind.HostOnly, Retention: kind.Temporary, Queue: ExtractQueue},
	{Name: "readers' versions", PK: "{ws}" + readersSuffix, SK: readersSK},
	{Name: "file deletion task", PK: "{ws}" + deletionSuffix, SK: "{blob}", Retention: kind.Temporary, Queue: Queue},
	{Name: "indexer wake-up", PK: wakeKey.PK, SK: wakeKey.SK, Backup: kind.HostOnly, Retention: kind.Temporary, Queue: Queue},
})

// Service is the documents of all workspaces.
type Service struct {
	table   table.Table
	blobs   blob.Store
	indexes *index.Store
	extract ExtractFunc
	now     func() time.Time
	log     *slog.Logger

	repairs sync.Map // of workspace to the *semaphore.Weighted that a repair holds
}

// New returns the service.
func New(t table.Table, blobs blob.Store, indexes *index.Store, now func() time.Time, log *slog.Logger) *Service {
	return &Service{table: t, blobs: blobs, indexes: indexes, extract: extractHere, now: now, log: log}
}

func (s *Service) index(workspace string) *index.Index { return s.indexes.Index(prefix + workspace) }

// EraseFiles deletes the files and the index of a workspace that has been deleted.
func (s *Service) EraseFiles(ctx context.Context, workspace string) error {
	return fault.First(s.index(workspace).Erase(ctx), blob.Erase(ctx, s.blobs, prefix+workspace+"/"))
}

// Ref names a document. Where one is read or deleted, Type may be left empty
// if only one document has the name.
type Ref struct {
	Type string `json:"source_type"`
	Name string `json:"source_name"`
}

func (r Ref) trimmed() Ref { return Ref{strings.TrimSpace(r.Type), strings.TrimSpace(r.Name)} }

func (r Ref) check() error {
	const required = "source_type and source_name are required"
	if r.Name == "" {
		return fault.Invalid("source_name", required)
	}
	if r.Type == "" {
		return fault.Invalid("source_type", required)
	}
	if r.isKnownFix() {
		return r.errKnownFix()
	}
	return fault.First(checkName("source_type", r.Type, MaxNameChars), checkName("source_name", r.Name, MaxNameChars))
}

func checkName(field, name string, maxChars int) error {
	if strings.ContainsFunc(name, unicode.IsControl) || strings.ToValidUTF8(name, "") != name {
		return fault.Invalid(field, "%s must be one line of UTF-8 text", field)
	}
	return fault.MaxChars(field, name, maxChars)
}

// id is the document's ID in the index, where it sorts by type, then name.
func (r Ref) id() string { return r.Type + "\n" + r.Name }

func refOf(id string) Ref {
	sourceType, name, _ := strings.Cut(id, "\n")
	return Ref{Type: sourceType, Name: name}
}

func partition(workspace string) string { return workspace + "#DOC" }

func (r Ref) key(workspace string) table.Key {
	return table.Key{PK: partition(workspace), SK: table.Hash(r.Name) + "#" + table.Hash(r.Type)}
}

// record is the truth about a document. Its item is due, as a pending mark,
// from the write until the index has this version.
type record struct {
	Ref
	Version   int64     `json:"version"`
	UpdatedAt time.Time `json:"updated_at"`
	// By is the name of the principal who gave it this text. Older records have none.
	By string `json:"by,omitempty"`
	Provenance
	// FileName is empty if the original was given as a string.
	FileName string `json:"file_name,omitempty"`
	// stored is the original, and is zero once the document is deleted.
	stored
	reading
}

// Provenance says where a document comes from.
type Provenance struct {
	// Origin is the name of the folder that it was last indexed from, if it was.
	Origin string `json:"origin,omitempty"`
	// Project is the one whose file has this name. No other project replaces the document.
	Project string `json:"project,omitempty"`
	// Path is the file's name in the project, if the document had to take another.
	Path string `json:"path,omitempty"`
}

func (r record) live() bool { return r.SHA256 != "" }

// inBlobs lists what the record keeps outside itself.
func (r record) inBlobs() []stored {
	return slices.DeleteFunc([]stored{r.stored, r.Text}, func(f stored) bool { return f.Blob == "" })
}

func (r record) has(f stored) bool { return f.Blob == r.Blob || f.Blob == r.Text.Blob }

// named returns the records that a reference could mean, deleted ones included.
func (s *Service) named(ctx context.Context, workspace string, ref Ref) ([]record, error) {
	ref = ref.trimmed()
	records, err := table.Records[record](ctx, s.table, table.Query{PK: partition(workspace), Prefix: table.Hash(ref.Name) + "#"})
	if err != nil {
		return nil, fmt.Errorf("load document %q: %w", ref.Name, err)
	}
	return slices.DeleteFunc(records, func(r record) bool { return r.Type != cmp.Or(ref.Type, r.Type) }), nil
}

// errNoDocument has MCPolly's words.
var errNoDocument = fault.NotFound("No embeddings found for this source")

// only returns the one live record among those of a name.
func only(records []record) (found record, err error) {
	var types []string
	for _, r := range records {
		if r.live() {
			found, types = r, append(types, r.Type)
		}
	}
	slices.Sort(types)
	switch len(types) {
	case 0:
		return record{}, errNoDocument
	case 1:
		return found, nil
	default:
		return record{}, fault.Conflict("'%s' exists under the source types %s: give source_type to say which", found.Name, strings.Join(types, ", "))
	}
}

// find returns a document for reading. Its reader may have followed an old link.
func (s *Service) find(ctx context.Context, workspace string, ref Ref) (record, error) {
	records, err := s.named(ctx, workspace, ref)
	if err != nil {
		return record{}, err
	}
	r, err := only(records)
	if errors.Is(err, errNoDocument) {
		return record{}, fault.NotFound("%v: the document %q is gone, or never existed", err, ref.Name)
	}
	return r, err
}
