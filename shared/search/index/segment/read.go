package segment

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs/readervfs"

	"perch/shared/store/blob"
)

// A search fetches the whole of a file up to this size, and ranges of a larger one.
const fetchWholeBelow = 32 << 20

// File reads a stored file, and only the parts that it is asked for. It is
// safe for concurrent use, and callers must not change what it returns.
type File struct {
	Info
	store blob.Store

	mu     sync.Mutex
	closed bool
	blocks *blocks
	db     *sqlite3.Conn
	stmts  map[string]*sqlite3.Stmt

	contents *Contents
	vectors  []Vector
	words    []string
}

// Contents lists what a file holds.
type Contents struct {
	// Heads is sorted by ID.
	Heads []Head
	// Lengths is the number of terms in each chunk.
	Lengths []uint32
}

// Find returns the head of a document, or nil.
func (c *Contents) Find(id string) *Head {
	if i, ok := slices.BinarySearchFunc(c.Heads, id, func(h Head, id string) int { return strings.Compare(h.ID, id) }); ok {
		return &c.Heads[i]
	}
	return nil
}

// Open returns a reader, which has fetched nothing yet.
func Open(store blob.Store, info Info) *File { return &File{Info: info, store: store} }

// Close frees the file's cache. Reads that need it then return ErrClosed.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db != nil {
		_ = closeDB(f.db) // a reader has nothing to lose
	}
	if f.blocks != nil {
		f.blocks.close()
	}
	f.closed, f.db, f.blocks = true, nil, nil
}

// fetch has the file, from an offset on, copied in parallel.
func (f *File) fetch(ctx context.Context, from int64) (err error) {
	if f.closed {
		return ErrClosed
	}
	if f.blocks == nil {
		if f.blocks, err = newBlocks(f.store, f.Info); err != nil {
			return err
		}
	}
	return f.blocks.fetch(ctx, from, f.Size)
}

// query runs a statement. The caller holds mu.
func (f *File) query(ctx context.Context, sql string, each func(row *sqlite3.Stmt), args ...any) error {
	if err := f.fetch(ctx, f.Size-1); err != nil {
		return err
	}
	f.blocks.ctx, f.blocks.failed = ctx, nil
	stmt, err := f.prepare(sql)
	if err == nil {
		err = run(stmt, each, args...)
	}
	if f.blocks.failed != nil {
		err = f.blocks.failed
	}
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	return nil
}

func (f *File) prepare(sql string) (stmt *sqlite3.Stmt, err error) {
	if f.db == nil {
		name := rand.Text()
		readervfs.Create(name, f.blocks)
		defer readervfs.Delete(name)
		if f.db, err = sqlite3.OpenFlags("file:"+name+"?vfs=reader", sqlite3.OPEN_READONLY|sqlite3.OPEN_URI); err != nil {
			return nil, err
		}
		f.stmts = map[string]*sqlite3.Stmt{}
	}
	if f.stmts[sql] == nil {
		f.stmts[sql], _, err = f.db.Prepare(sql)
	}
	return f.stmts[sql], err
}

// Contents reads the list of documents, once.
func (f *File) Contents(ctx context.Context) (*Contents, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.contents != nil {
		return f.contents, nil
	}
	if err := f.fetch(ctx, f.DocsAt); err != nil {
		return nil, err
	}
	c, chunks := &Contents{}, 0
	err := f.query(ctx, `SELECT * FROM docs ORDER BY rowid`, func(row *sqlite3.Stmt) {
		c.Heads = append(c.Heads, Head{
			ID: row.ColumnText(0), Kind: row.ColumnText(1), Version: row.ColumnInt64(2), Deleted: row.ColumnInt64(3),
			First: chunks, Count: row.ColumnInt(4), Embedded: row.ColumnInt(5),
		})
		chunks += row.ColumnInt(4)
	})
	if err != nil {
		return nil, err
	}
	c.Lengths = make([]uint32, 0, chunks)
	err = f.query(ctx, `SELECT counts FROM lengths`, func(row *sqlite3.Stmt) {
		for data := row.ColumnRawBlob(0); len(data) > 0; {
			length, size := binary.Uvarint(data)
			c.Lengths, data = append(c.Lengths, uint32(length)), data[size:]
		}
	})
	if err != nil {
		return nil, err
	}
	f.contents = c
	return c, nil
}

// Vectors returns the vector of each chunk, or nil for one without. The first
// call reads them, and fetches the rest of what a search needs.
func (f *File) Vectors(ctx context.Context) ([]Vector, error) {
	c, err := f.Contents(ctx)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.vectors != nil {
		return f.vectors, nil
	}
	from := f.SearchAt
	if f.Size < fetchWholeBelow {
		from = 0
	}
	if err := f.fetch(ctx, from); err != nil {
		return nil, err
	}
	// One allocation keeps them in the order in which a search reads them.
	vectors, all := make([]Vector, len(c.Lengths)), make([]byte, 0, f.DocsAt-f.SearchAt)
	err = f.query(ctx, `SELECT n, code FROM vectors`, func(row *sqlite3.Stmt) {
		start := len(all)
		all = row.ColumnBlob(1, all)
		vectors[row.ColumnInt(0)] = all[start:]
	})
	if err != nil {
		return nil, err
	}
	f.vectors = vectors
	return vectors, nil
}

// Words returns every word in the file as it was before stemming.
func (f *File) Words(ctx context.Context) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.words != nil {
		return f.words, nil
	}
	err := f.query(ctx, `SELECT lines FROM words`, func(row *sqlite3.Stmt) { f.words = strings.Split(row.ColumnText(0), "\n") })
	return f.words, err
}

// Postings says which chunks use a term.
type Postings []byte

// All yields each chunk's number and how often it uses the term.
func (p Postings) All() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for n, data := 0, p; len(data) > 0; {
			step, a := binary.Uvarint(data)
			count, b := binary.Uvarint(data[a:])
			n, data = n+int(step), data[a+b:]
			if !yield(n, int(count)) {
				return
			}
		}
	}
}

// Postings looks up a stem.
func (f *File) Postings(ctx context.Context, term string) (p Postings, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err = f.query(ctx, `SELECT postings FROM terms WHERE term = ?`, func(row *sqlite3.Stmt) { p = row.ColumnBlob(0, nil) }, term)
	return p, err
}

// Chunks reads count chunks, from first on.
func (f *File) Chunks(ctx context.Context, first, count int) ([]Chunk, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	chunks := make([]Chunk, 0, count)
	err := f.query(ctx, `SELECT title, text, keywords, data FROM chunks WHERE n >= ? AND n < ?`, func(row *sqlite3.Stmt) {
		chunks = append(chunks, Chunk{Title: row.ColumnText(0), Text: row.ColumnText(1), Keywords: row.ColumnText(2), Data: row.ColumnBlob(3, nil)})
	}, first, first+count)
	return chunks, err
}

// Record reads a document. Its vectors come too if the given model made them.
func (f *File) Record(ctx context.Context, h *Head, model string) (r Record, err error) {
	r = Record{ID: h.ID, Kind: h.Kind, Version: h.Version, Vectors: make([]Vector, h.Count)}
	if h.Deleted != 0 {
		r.Deleted = time.Unix(h.Deleted, 0)
	}
	if r.Chunks, err = f.Chunks(ctx, h.First, h.Count); err != nil || h.Embedded == 0 || model != f.Model {
		return r, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return r, f.query(ctx, `SELECT n, code FROM vectors WHERE n >= ? AND n < ?`, func(row *sqlite3.Stmt) {
		r.Vectors[row.ColumnInt(0)-h.First] = row.ColumnBlob(1, nil)
	}, h.First, h.First+h.Count)
}
