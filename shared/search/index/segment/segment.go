// Package segment writes and reads one immutable file of a snapshot: a SQLite
// database of documents, their chunks, an inverted index and vectors. Which
// files make up a snapshot, and how hits rank, belongs to index.
package segment

import (
	"errors"
	"hash/crc32"
	"time"
)

// The tables are filled in this order, so that what every search needs lies
// together at the end of the file, where a few large reads fetch it.
const schema = `
CREATE TABLE chunks (n INTEGER PRIMARY KEY, title TEXT, text TEXT, keywords TEXT, data BLOB);
CREATE TABLE words (lines TEXT);                 -- one row: every word, before stemming
CREATE TABLE terms (term TEXT, postings BLOB);   -- varint pairs: step in chunks.n, count
CREATE TABLE vectors (n INTEGER PRIMARY KEY, code BLOB);
CREATE TABLE lengths (counts BLOB);              -- one row: a varint of terms for each chunk
CREATE TABLE docs (id TEXT, kind TEXT, version INTEGER, deleted INTEGER, chunks INTEGER, embedded INTEGER);
`

// Info is what a manifest keeps about a file.
type Info struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
	// Sums holds the CRC-32C of each block.
	Sums []uint32 `json:"sums"`
	// Model made all the vectors in the file.
	Model string `json:"model"`
	// SearchAt is where the part that every search needs starts, and DocsAt
	// the part of that which a write needs too.
	SearchAt int64 `json:"search_at"`
	DocsAt   int64 `json:"docs_at"`
}

const blockSize = 1 << 20

func sum(block []byte) uint32 { return crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)) }

// Chunk is the unit that a search finds.
type Chunk struct {
	// Title and Text are searched by keyword and by meaning. Words of the
	// title count for more.
	Title, Text string
	// Keywords are searched by keyword alone.
	Keywords string
	// Data is the owner's, and is not searched.
	Data []byte
}

// Head is what a file says of a document without reading its chunks.
type Head struct {
	ID, Kind string
	Version  int64
	// Deleted, unless zero, is when this tombstone was written, in Unix seconds.
	Deleted int64
	// The document has the Count chunks from First on. Embedded of them have vectors.
	First, Count, Embedded int
}

// Record is a whole document, or a tombstone.
type Record struct {
	ID, Kind string
	Version  int64
	Deleted  time.Time
	Chunks   []Chunk
	// Vectors lines up with Chunks, and has nil for a chunk without one.
	Vectors []Vector
}

// ErrClosed means that a newer snapshot has replaced the file.
var ErrClosed = errors.New("snapshot file closed")

// LostError means that a file is missing, or is not what was written.
type LostError struct {
	Key   string
	Cause error
}

func (e *LostError) Error() string { return "snapshot file " + e.Key + " is lost: " + e.Cause.Error() }
