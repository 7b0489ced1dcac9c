package archive

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"perch/shared/base/fault"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// maxLineBytes has room for a document of 4 MiB in base64.
const maxLineBytes = 6 << 20

// line is one line of an archive. Exactly one field is set.
type line struct {
	Header *Header `json:"perch_backup,omitempty"`
	Item   *item   `json:"item,omitempty"`
	File   *file   `json:"file,omitempty"`
	End    *Totals `json:"end,omitempty"`
}

// Header is an archive's first line.
type Header struct {
	Format    int       `json:"format"`
	Version   string    `json:"perch_version"`
	CreatedAt time.Time `json:"created_at"`
}

// Totals is an archive's last line, without which it has been cut.
type Totals struct {
	Items int `json:"items"`
	Files int `json:"files"`
}

type file struct {
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

// item is a table.Item. Its data is in Record if that keeps every byte, else in Data.
type item struct {
	Key     [2]string       `json:"key"`
	Version string          `json:"version"`
	Record  json.RawMessage `json:"record,omitempty"`
	Data    []byte          `json:"data,omitempty"`
	A       [2]string       `json:"a,omitzero"`
	B       [2]string       `json:"b,omitzero"`
	C       [2]string       `json:"c,omitzero"`
	Queue   string          `json:"queue,omitempty"`
	Due     time.Time       `json:"due,omitzero"`
	Expires time.Time       `json:"expires,omitzero"`
	// Lacks names the record's secrets whose key was lost. They are still sealed.
	Lacks []string `json:"lacks,omitempty"`
}

func pack(it table.Item) *item {
	pair := func(key table.Key) [2]string { return [2]string{key.PK, key.SK} }
	packed := &item{
		Key: pair(it.Key), Version: it.Version, A: pair(it.A), B: pair(it.B), C: pair(it.C),
		Queue: it.Due.Queue, Due: it.Due.At, Expires: it.Expires,
	}
	var compact bytes.Buffer
	if json.Compact(&compact, it.Data) == nil && compact.Len() == len(it.Data) && utf8.Valid(it.Data) {
		packed.Record = it.Data
	} else {
		packed.Data = it.Data
	}
	return packed
}

// put returns the write that restores the item, with the version that it had.
func (it *item) put() table.Op {
	key := func(pair [2]string) table.Key { return table.Key{PK: pair[0], SK: pair[1]} }
	restored := table.Item{
		Key: key(it.Key), Version: it.Version, Data: it.Data, A: key(it.A), B: key(it.B), C: key(it.C),
		Due: table.Due{Queue: it.Queue, At: it.Due}, Expires: it.Expires,
	}
	if it.Record != nil {
		restored.Data = it.Record
	}
	return table.Op{Action: table.ActionPut, Item: restored}
}

// lacking is Lacks, each with its workspace.
func (it *item) lacking() (names []string) {
	workspace, _, _ := strings.Cut(it.Key[0], "#")
	for _, name := range it.Lacks {
		names = append(names, name+", in workspace "+workspace)
	}
	return names
}

// check refuses a line that could not be restored.
func (l line) check() error {
	switch {
	case l.Item != nil && l.Item.Version != "":
		return table.CheckWrite([]table.Op{l.Item.put()})
	case l.File != nil:
		return blob.CheckKey(l.File.Key)
	case l.Item == nil && l.File == nil && (l.Header != nil || l.End != nil):
		return nil
	default:
		return errors.New("it is neither a record nor a document")
	}
}

// check refuses a file that no backup holds, which could replace the model or an index.
func (f *file) check(kinds kind.List) error {
	if k := kinds.OfBlob(f.Key); !k.Known() || k.Backup != kind.Included {
		return invalid("the backup holds the file %q, which is of no kind that this Perch restores", f.Key)
	}
	return nil
}

// Sum counts the records and the documents together.
func (t Totals) Sum() int { return t.Items + t.Files }

func (t *Totals) add(l line) {
	if l.Item != nil {
		t.Items++
	} else if l.File != nil {
		t.Files++
	}
}

// part gathers lines, to travel as one gzip member. Members that follow each
// other make one gzip file.
type part struct {
	text bytes.Buffer
}

func (p *part) add(l line) error {
	enc := json.NewEncoder(&p.text)
	enc.SetEscapeHTML(false)
	return enc.Encode(l)
}

// compressed empties the part.
func (p *part) compressed() []byte { return table.Gzip(p.text.Next(p.text.Len())) }

func invalid(format string, args ...any) error { return fault.Invalid("archive", format, args...) }

// lines yields each line of gzipped JSON Lines, with its text, which is valid
// until the next. An error is the last thing that it yields.
func lines(r io.Reader) iter.Seq2[textLine, error] {
	return func(yield func(textLine, error) bool) {
		text, err := gzip.NewReader(r)
		if err != nil {
			yield(textLine{}, invalid("this is not a Perch backup, which is a gzip file; if it has been unpacked, gzip it again (%v)", err))
			return
		}
		scanner := bufio.NewScanner(text)
		scanner.Buffer(nil, maxLineBytes)
		for n := 1; scanner.Scan() && scanner.Err() == nil; n++ {
			l := textLine{text: bytes.TrimSpace(scanner.Bytes())}
			if len(l.text) == 0 {
				continue
			}
			if err = json.Unmarshal(l.text, &l.line); err == nil {
				err = l.check()
			}
			if err != nil {
				yield(l, invalid("this is not a Perch backup, or it is damaged: line %d: %v", n, err))
				return
			}
			if !yield(l, nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(textLine{}, invalid("the backup is cut short or damaged: %v", err))
		}
	}
}

type textLine struct {
	line
	text []byte
}

// Contents is what an archive says of itself.
type Contents struct {
	Header
	Totals
	// Lacks names the secrets that could not be read when it was made.
	Lacks []string
}

// Verify reads an archive to its end. It refuses one that is foreign, cut,
// damaged or of a newer format.
func Verify(r io.Reader, kinds kind.List) (Contents, error) {
	var header *Header
	var end *Totals
	var found Totals
	var lacks []string
	for l, err := range lines(r) {
		switch {
		case err != nil:
		case header == nil && l.Header == nil:
			err = invalid("this is not a Perch backup, or its start is missing")
		case header == nil:
			header, err = l.Header, table.CheckFormat(l.Header.Format)
		case end != nil || l.Header != nil:
			err = invalid("the file holds more than one backup")
		case l.File != nil:
			err = l.File.check(kinds)
			found.Files++
		default:
			end = l.End
			found.add(l.line)
			if l.Item != nil {
				lacks = append(lacks, l.Item.lacking()...)
			}
		}
		if err != nil {
			return Contents{}, err
		}
	}
	if end == nil || *end != found {
		return Contents{}, invalid("the backup is cut short: it has %d records and %d documents, and no closing line that counts those", found.Items, found.Files)
	}
	return Contents{Header: *header, Totals: found, Lacks: lacks}, nil
}

// Part is some of an archive's records and documents, as Service.Restore takes them.
type Part struct {
	// Offset counts the records and documents that come before these.
	Offset int
	Data   []byte
}

// Parts yields the records and documents of a verified archive from an offset
// on. An error is the last thing that it yields.
func Parts(r io.Reader, offset int) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		var p part
		var held Totals
		skip := offset
		for l, err := range lines(r) {
			if err != nil {
				yield(Part{}, err)
				return
			}
			full := held.Items == partItems || held.Files == partFiles || p.text.Len()+len(l.text) > partBytes
			if p.text.Len() > 0 && (full || l.End != nil) {
				if !yield(Part{Offset: offset, Data: p.compressed()}, nil) {
					return
				}
				offset += held.Sum()
				held = Totals{}
			}
			switch {
			case l.Header != nil || l.End != nil:
			case skip > 0:
				skip--
			default:
				held.add(l.line)
				p.text.Write(l.text)
				p.text.WriteByte('\n')
			}
		}
	}
}
