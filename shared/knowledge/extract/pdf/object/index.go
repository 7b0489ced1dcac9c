package object

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

// readIndex reads the cross-references, from the newest revision to the oldest, and reports whether it could.
func (f *File) readIndex() bool {
	last := bytes.LastIndex(f.data, []byte("startxref"))
	if last < 0 {
		return false
	}
	s := Scanner{data: f.data, at: last + len("startxref")}
	seen := map[int]bool{}
	for offset := f.Int(s.object(maxDepth)); offset != 0 && !seen[offset] && f.Err() == nil; {
		seen[offset] = true
		trailer := f.readSection(offset)
		if trailer == nil {
			return false
		}
		if f.Trailer == nil {
			f.Trailer = trailer
		}
		offset = f.Int(trailer["Prev"])
	}
	clear(f.loaded) // lengths were looked up in an index that was not whole
	return f.Trailer["Root"] != nil
}

// add notes where an object is, unless a newer revision has.
func (f *File) add(number int, at location) {
	if _, known := f.index[number]; !known {
		f.index[number] = at
	}
	if len(f.index) > maxObjects {
		f.Fail(tooManyObjects())
	}
}

// readSection reads the cross-references of one revision, and returns its trailer.
func (f *File) readSection(offset int) Dict {
	if offset < 0 || offset >= len(f.data) {
		return nil
	}
	s := &Scanner{data: f.data, at: offset}
	s.skipSpace()
	if !s.skip("xref") {
		return f.readIndexStream(offset)
	}
	var deleted []int
	for {
		first, isNumber := s.object(maxDepth).(float64)
		if !isNumber {
			break
		}
		for i := range f.Int(s.object(maxDepth)) {
			at := f.Int(s.object(maxDepth))
			s.object(maxDepth) // the generation
			switch use, _ := s.object(maxDepth).(Keyword); {
			case use == "n" && f.err == nil:
				f.add(int(first)+i, location{offset: at})
			case use == "f":
				deleted = append(deleted, int(first)+i)
			default:
				return nil
			}
		}
	}
	f.Spend(s.at - offset)
	s.refs = true
	trailer, _ := f.next(s).(Dict)
	// Word lists packed objects as deleted, and again in a stream that old readers pass over.
	if hidden := f.Int(trailer["XRefStm"]); hidden > 0 {
		f.readIndexStream(hidden)
	}
	for _, number := range deleted {
		f.add(number, location{})
	}
	return trailer
}

func (f *File) readIndexStream(offset int) Dict {
	_, value := f.objectAt(offset)
	stream, _ := value.(*Stream)
	if stream == nil {
		return nil
	}
	data, whole := f.Data(stream)
	widths := f.Numbers(stream.Dict["W"], 3)
	if !whole || widths == nil || slices.Min(widths) < 0 || slices.Max(widths) > 8 || widths[1] < 1 {
		return nil
	}
	field := func(i int) (value int) {
		width := min(int(widths[i]), len(data))
		for _, b := range data[:width] {
			value = value<<8 | int(b)
		}
		data = data[width:]
		return value
	}
	ranges := f.Array(stream.Dict["Index"])
	if ranges == nil {
		ranges = Array{0.0, stream.Dict["Size"]}
	}
	const inFile, inPack = 1, 2
	for ; len(ranges) >= 2; ranges = ranges[2:] {
		first, count := f.Int(ranges[0]), f.Int(ranges[1])
		for i := 0; i < count && len(data) > 0 && f.err == nil; i++ {
			kind, where, _ := field(0), field(1), field(2)
			switch {
			case kind == inFile || widths[0] == 0:
				f.add(first+i, location{offset: where})
			case kind == inPack:
				f.add(first+i, location{pack: where})
			default:
				f.add(first+i, location{})
			}
		}
	}
	return stream.Dict
}

// indexIsRight reports whether each object is where the index says.
func (f *File) indexIsRight() bool {
	for number, at := range f.index {
		if id, _ := f.header(at.offset); at.offset != 0 && id.number != number {
			return false
		}
	}
	return true
}

// rebuildIndex finds the objects by their headers, as viewers do when a program has miscounted offsets.
func (f *File) rebuildIndex() {
	f.rebuilt, f.Trailer = true, Dict{}
	clear(f.index)
	clear(f.loaded)
	clear(f.packs)
	for at := 0; f.Err() == nil; {
		found := bytes.Index(f.data[at:], []byte("obj"))
		if found < 0 {
			break
		}
		before := f.data[max(at+found-32, at) : at+found]
		start := at + found - len(before)
		at += found + len("obj")
		for _, part := range []string{" \t\r\n", "0123456789", " \t\r\n", "0123456789"} {
			before = bytes.TrimRight(before, part)
		}
		if id, s := f.header(start + len(before)); s != nil {
			delete(f.index, id.number) // the last revision counts
			f.add(id.number, location{offset: start + len(before)})
		}
	}
	for at := 0; f.Err() == nil; {
		found := bytes.Index(f.data[at:], []byte("trailer"))
		if found < 0 {
			break
		}
		s := &Scanner{data: f.data, at: at + found + len("trailer"), refs: true}
		trailer, _ := f.next(s).(Dict)
		maps.Copy(f.Trailer, trailer)
		at = s.at
	}
	for _, number := range f.inFileOrder() {
		if dict := f.Dict(Ref{Number: number}); f.Name(dict["Type"]) == "XRef" {
			maps.Copy(f.Trailer, dict)
		} else if f.Name(dict["Type"]) == "Catalog" && f.Trailer["Root"] == nil {
			f.Trailer["Root"] = Ref{Number: number}
		}
	}
}

func (f *File) inFileOrder() []int {
	return slices.SortedFunc(maps.Keys(f.index), func(a, b int) int { return cmp.Compare(f.index[a].offset, f.index[b].offset) })
}

// indexPacks adds the members of object streams to a rebuilt index.
func (f *File) indexPacks() {
	for _, number := range f.inFileOrder() {
		if f.Name(f.Dict(Ref{Number: number})["Type"]) != "ObjStm" {
			continue
		}
		for member := range f.pack(number).offsets {
			if f.index[member].offset < f.index[number].offset {
				delete(f.index, member)
				delete(f.loaded, member)
				f.add(member, location{pack: number})
			}
		}
	}
}
