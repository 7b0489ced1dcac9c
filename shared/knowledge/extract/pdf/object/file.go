package object

import (
	"bytes"
	"context"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
)

// File is an open PDF. Once it is past a limit, Err says so and everything in it reads as missing.
type File struct {
	// Trailer leads to the rest.
	Trailer Dict

	ctx     context.Context
	data    []byte
	index   map[int]location
	loaded  map[int]Object
	packs   map[int]pack
	crypt   *crypt
	rebuilt bool
	// depth counts the objects being loaded, each of which needs the next.
	depth int
	// spent and elements count towards the limits.
	spent, elements int
	err             error
}

// location is an offset in the file, or the number of the object stream that holds an object. Both are 0 for a deleted one.
type location struct{ offset, pack int }

// pack is an object stream: its data, and the offset there of each object.
type pack struct {
	data    []byte
	offsets map[int]int
}

// These bound the memory that objects take.
const maxObjects, maxLoadedElements = 2_000_000, 4_000_000

var objectStart = text.LazyRegexp(`\d+\s+\d+\s+obj\b`)

// Open reads the index of a file's objects. The error is a refusal, or that of ctx.
func Open(ctx context.Context, data []byte) (*File, error) {
	// Offsets count from the header, which mail gateways put text before.
	data = data[max(bytes.Index(data[:min(len(data), 1024)], []byte("%PDF-")), 0):]
	if eof := bytes.LastIndex(data, []byte("%%EOF")); eof < 0 || objectStart().Match(data[eof:]) {
		return nil, extract.Refuse(extract.Damaged, "the PDF is cut short: its end is missing")
	}
	f := &File{ctx: ctx, data: data, index: map[int]location{}, loaded: map[int]Object{}, packs: map[int]pack{}}
	if !f.readIndex() || !f.indexIsRight() {
		f.rebuildIndex()
	}
	if err := f.unlock(); err != nil {
		return nil, err
	}
	if f.rebuilt {
		f.indexPacks()
	}
	return f, f.Err()
}

// Err returns the refusal of a file that is past a limit, or the error of the context.
func (f *File) Err() error {
	if f.err == nil {
		f.err = f.ctx.Err()
	}
	return f.err
}

// Fail makes err the file's error, unless it has one.
func (f *File) Fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// Spend counts bytes that are unpacked or read again, and reports whether to go on.
func (f *File) Spend(n int) bool {
	f.spent += n
	if f.spent > extract.MaxExpandedBytes {
		f.Fail(extract.Refuse(extract.TooLarge, "the file expands to more than %d MiB, which is the limit: split it", extract.MaxExpandedBytes>>20))
	}
	return f.Err() == nil
}

// Resolve returns the object that o refers to, or else o.
func (f *File) Resolve(o Object) Object {
	ref, isRef := o.(Ref)
	if !isRef {
		return o
	}
	if value, loaded := f.loaded[ref.Number]; loaded || f.err != nil || f.depth > maxDepth {
		return value
	}
	f.loaded[ref.Number] = nil // an object that needs itself is missing
	f.depth++
	value := f.Resolve(f.load(ref.Number))
	f.depth--
	f.loaded[ref.Number] = value
	return value
}

func (f *File) load(number int) Object {
	switch at := f.index[number]; {
	case at.offset > 0:
		_, value := f.objectAt(at.offset)
		return value
	case at.pack > 0:
		p := f.pack(at.pack)
		if offset, found := p.offsets[number]; found {
			return f.next(&Scanner{data: p.data, at: offset, refs: true})
		}
	}
	return nil
}

// next reads an object that will be kept.
func (f *File) next(s *Scanner) Object {
	start := s.at
	value, _ := s.Next()
	f.Spend(4 * (s.at - start)) // it takes more room in memory
	f.elements += s.elements
	if s.elements >= maxElements || f.elements > maxLoadedElements {
		f.Fail(tooManyObjects())
	}
	return value
}

func tooManyObjects() error {
	return extract.Refuse(extract.TooLarge, "the PDF has more than %d objects or %d values, which is the limit: split it", maxObjects, maxLoadedElements)
}

// header reads "12 0 obj", and returns a scanner of what follows it, or nil.
func (f *File) header(offset int) (id, *Scanner) {
	const longestHeader = 64
	if offset < 0 || offset >= len(f.data) {
		return id{}, nil
	}
	s := &Scanner{data: f.data[:min(offset+longestHeader, len(f.data))], at: offset}
	number, isNumber := s.object(maxDepth).(float64)
	generation, _ := s.object(maxDepth).(float64)
	s.skipSpace()
	if !isNumber || !s.skip("obj") {
		return id{}, nil
	}
	return id{number: int(number), generation: int(generation)}, &Scanner{data: f.data, at: s.at, refs: true}
}

func (f *File) objectAt(offset int) (id, Object) {
	id, s := f.header(offset)
	if s == nil {
		return id, nil
	}
	if c := f.crypt; c != nil {
		s.decrypt = func(stored []byte) []byte { return c.decrypt(c.strings, id, stored) }
	}
	value := f.next(s)
	s.skipSpace()
	dict, isDict := value.(Dict)
	if !isDict || !s.skip("stream") {
		return id, value
	}
	s.take(func(c byte) bool { return c == ' ' })
	s.skip("\r")
	s.skip("\n")
	return id, &Stream{Dict: dict, raw: f.streamData(s.at, f.Int(dict["Length"])), id: id}
}

// streamData goes by the keyword after the data where the length is wrong.
func (f *File) streamData(start, length int) []byte {
	rest := f.data[start:]
	if length > 0 && length <= len(rest) {
		after := Scanner{data: rest[:min(length+32, len(rest))], at: length}
		after.take(isSpace)
		if after.skip("endstream") {
			return rest[:length]
		}
	}
	data, _, _ := bytes.Cut(rest, []byte("endstream"))
	f.Spend(len(data) / 8) // searching is quick, but not free
	return bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r"))
}

func (f *File) pack(number int) pack {
	p, read := f.packs[number]
	if read {
		return p
	}
	f.packs[number] = p
	stream := f.Stream(Ref{Number: number})
	if stream == nil {
		return p
	}
	p.data, _ = f.Data(stream) // the objects past any damage are missing
	p.offsets = map[int]int{}
	s, first := NewScanner(p.data), f.Int(stream.Dict["First"])
	for range min(f.Int(stream.Dict["N"]), len(p.data)/len("1 0 "), maxObjects) {
		member, offset := f.Int(s.object(maxDepth)), first+f.Int(s.object(maxDepth))
		if offset >= 0 && offset < len(p.data) {
			p.offsets[member] = offset
		}
	}
	f.Spend(16 * len(p.offsets))
	f.packs[number] = p
	return p
}
