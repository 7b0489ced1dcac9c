package segment

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"perch/shared/base/tempfile"
	"perch/shared/search/index/terms"
	"perch/shared/store/blob"
)

// titleWeight is how many times a word of a title counts.
const titleWeight = 2

// Each table takes at least a page, so a file of few chunks has small ones.
const (
	fewChunks            = 64
	smallPage, largePage = 1 << 10, 8 << 10
)

// Records is the content of a file.
type Records struct {
	// All yields them sorted by ID.
	All iter.Seq2[Record, error]
	// Chunks is about how many they have.
	Chunks int
}

// Write stores records as the file at key. It keeps their vectors and postings
// in memory, and their text only on disk.
func Write(ctx context.Context, store blob.Store, key, model string, records Records) (Info, error) {
	draft, err := tempfile.Create(os.TempDir(), "perch-draft-*")
	if err != nil {
		return Info{}, fmt.Errorf("start snapshot file: %w", explainFull(err))
	}
	defer tempfile.Discard(draft)

	w := writer{info: Info{Key: key, Model: model}, words: map[string]*postings{}, terms: map[string]*postings{}}
	w.pageSize = largePage
	if records.Chunks <= fewChunks {
		w.pageSize = smallPage
	}
	if err := w.build(draft.Name(), records.All); err != nil {
		return Info{}, fmt.Errorf("build snapshot file: %w", explainFull(err))
	}
	if err := w.measure(draft); err != nil {
		return Info{}, fmt.Errorf("check snapshot file: %w", err)
	}
	if err := store.Put(ctx, key, draft); err != nil {
		return Info{}, fmt.Errorf("store snapshot file: %w", err)
	}
	return w.info, nil
}

// writer keeps its first error, and does nothing after it.
type writer struct {
	db       *sqlite3.Conn
	err      error
	info     Info
	pageSize int64

	heads   []Head
	vectors []Vector
	lengths []byte
	// words leads from each spelling to the postings of its stem in terms.
	words, terms map[string]*postings
}

type postings struct {
	data []byte
	// last is the last chunk in data, and count the uses in the one being read.
	last, count int
}

func (w *writer) build(path string, records iter.Seq2[Record, error]) (err error) {
	if w.db, err = sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE); err != nil {
		return err
	}
	w.exec(fmt.Sprintf(`PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; %s`, w.pageSize, schema))
	w.chunks(records)
	w.dictionary()
	w.info.SearchAt = w.size()
	w.exec(`CREATE UNIQUE INDEX by_term ON terms (term)`)
	insert := w.inserter(`vectors VALUES (?, ?)`)
	for n, v := range w.vectors {
		if v != nil {
			insert(n, []byte(v))
		}
	}
	w.info.DocsAt = w.size()
	w.inserter(`lengths VALUES (?)`)(w.lengths)
	insert = w.inserter(`docs VALUES (?, ?, ?, ?, ?, ?)`)
	for _, h := range w.heads {
		insert(h.ID, h.Kind, h.Version, h.Deleted, h.Count, h.Embedded)
	}
	w.exec(`COMMIT`)
	return errors.Join(w.err, closeDB(w.db))
}

func (w *writer) chunks(records iter.Seq2[Record, error]) {
	insert := w.inserter(`chunks VALUES (?, ?, ?, ?, ?)`)
	for record, err := range records {
		if w.err = errors.Join(w.err, err); w.err != nil {
			return
		}
		head := Head{ID: record.ID, Kind: record.Kind, Version: record.Version, Count: len(record.Chunks)}
		if !record.Deleted.IsZero() {
			head.Deleted = max(record.Deleted.Unix(), 1)
		}
		for i, c := range record.Chunks {
			insert(len(w.vectors), c.Title, c.Text, c.Keywords, c.Data)
			w.invert(len(w.vectors), c)
			w.vectors = append(w.vectors, record.Vectors[i])
			if record.Vectors[i] != nil {
				head.Embedded++
			}
		}
		w.heads = append(w.heads, head)
	}
}

// invert adds chunk n to the postings of its terms.
func (w *writer) invert(n int, c Chunk) {
	used, length := make([]*postings, 0, 256), 0
	count := func(text string, weight int) {
		for word := range terms.Words(text) {
			p := w.postings(word)
			if p.count == 0 {
				used = append(used, p)
			}
			p.count += weight
			length += weight
		}
	}
	count(c.Title, titleWeight)
	count(c.Text, 1)
	count(c.Keywords, 1)
	for _, p := range used {
		p.data = binary.AppendUvarint(binary.AppendUvarint(p.data, uint64(n-p.last)), uint64(p.count))
		p.last, p.count = n, 0
	}
	w.lengths = binary.AppendUvarint(w.lengths, uint64(length))
}

func (w *writer) postings(word string) *postings {
	p := w.words[word]
	if p == nil {
		word = strings.Clone(word) // or the map would hold on to the whole chunk
		stem := terms.Stem(word)
		p = w.terms[stem]
		if p == nil {
			p = &postings{}
			w.terms[stem] = p
		}
		w.words[word] = p
	}
	return p
}

func (w *writer) dictionary() {
	w.inserter(`words VALUES (?)`)(strings.Join(slices.Sorted(maps.Keys(w.words)), "\n"))
	insert := w.inserter(`terms VALUES (?, ?)`)
	for _, term := range slices.Sorted(maps.Keys(w.terms)) {
		insert(term, w.terms[term].data)
	}
	w.words, w.terms = nil, nil
}

func (w *writer) exec(sql string) {
	if w.err == nil {
		w.err = w.db.Exec(sql)
	}
}

func (w *writer) inserter(into string) func(values ...any) {
	var stmt *sqlite3.Stmt
	if w.err == nil {
		stmt, _, w.err = w.db.Prepare(`INSERT INTO ` + into)
	}
	return func(values ...any) {
		if w.err == nil {
			w.err = run(stmt, nil, values...)
		}
	}
}

// size is how long the file is so far.
func (w *writer) size() (size int64) {
	var stmt *sqlite3.Stmt
	if w.err == nil {
		stmt, _, w.err = w.db.Prepare(`PRAGMA page_count`)
	}
	if w.err == nil {
		w.err = run(stmt, func(row *sqlite3.Stmt) { size = row.ColumnInt64(0) * w.pageSize })
	}
	return size
}

// measure sums the file's blocks, and leaves it at its start.
func (w *writer) measure(f *os.File) error {
	stat, err := f.Stat()
	if err != nil {
		return err
	}
	w.info.Size = stat.Size()
	block := make([]byte, min(blockSize, w.info.Size))
	for at := int64(0); at < w.info.Size; at += blockSize {
		n, err := f.ReadAt(block, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		w.info.Sums = append(w.info.Sums, sum(block[:n]))
	}
	return nil
}
