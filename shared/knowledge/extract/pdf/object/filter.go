package object

import (
	"bytes"
	"compress/lzw"
	"compress/zlib"
	"encoding/ascii85"
	"errors"
	"io"

	tifflzw "golang.org/x/image/tiff/lzw"

	"perch/shared/knowledge/extract"
)

// MaxStreamBytes bounds the content of one page, or one font, when it is unpacked.
const MaxStreamBytes = 64 << 20

// Data returns a stream's data, and whether that is all of it. Only the filters of pictures are not read.
func (f *File) Data(s *Stream) (data []byte, whole bool) {
	if s == nil {
		return nil, false
	}
	data, whole = s.raw, true
	if f.crypt != nil {
		data = f.crypt.decrypt(f.crypt.streams, s.id, data)
	}
	parameters := f.List(s.Dict["DecodeParms"])
	for i, filter := range f.List(s.Dict["Filter"]) {
		if !f.Spend(len(data)) {
			return nil, false
		}
		var options Dict
		if i < len(parameters) {
			options = f.Dict(parameters[i])
		}
		var err error
		data, err = f.decode(f.Name(filter), options, data)
		whole = whole && err == nil
		if len(data) > MaxStreamBytes {
			f.Fail(StreamTooLarge())
		}
	}
	if !f.Spend(len(data)) {
		return nil, false
	}
	return data, whole
}

// StreamTooLarge is the refusal of a page or a font that is past MaxStreamBytes.
func StreamTooLarge() error {
	return extract.Refuse(extract.TooLarge, "a page or font of the PDF expands to more than %d MiB, which is the limit", MaxStreamBytes>>20)
}

func (f *File) decode(filter Name, options Dict, data []byte) ([]byte, error) {
	var unpacked io.Reader
	switch {
	case filter == "Crypt" || len(data) == 0:
		return data, nil
	case filter == "ASCIIHexDecode" || filter == "AHx":
		digits, _, _ := bytes.Cut(data, []byte(">"))
		return fromHex(digits), nil
	case filter == "RunLengthDecode" || filter == "RL":
		return expandRuns(data), nil
	case filter == "ASCII85Decode" || filter == "A85":
		digits, _, _ := bytes.Cut(bytes.TrimPrefix(data, []byte("<~")), []byte("~"))
		unpacked = ascii85.NewDecoder(bytes.NewReader(digits))
	case filter == "LZWDecode" || filter == "LZW":
		unpacked = tifflzw.NewReader(bytes.NewReader(data), tifflzw.MSB, 8)
		if options["EarlyChange"] != nil && f.Int(options["EarlyChange"]) == 0 {
			unpacked = lzw.NewReader(bytes.NewReader(data), lzw.MSB, 8)
		}
	case filter == "FlateDecode" || filter == "Fl":
		var err error
		unpacked, err = zlib.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
	default:
		return nil, errors.ErrUnsupported
	}
	data, err := io.ReadAll(io.LimitReader(unpacked, MaxStreamBytes+1))
	if errors.Is(err, io.ErrUnexpectedEOF) && len(data) > 0 {
		err = nil // some programs leave out the checksum
	}
	const firstPNGPredictor = 10
	if f.Int(options["Predictor"]) >= firstPNGPredictor && len(data) <= MaxStreamBytes {
		data = unpredict(data, max(f.Int(options["Columns"]), 1))
	}
	return data, err
}

func expandRuns(data []byte) (expanded []byte) {
	const endMark = 128
	for len(data) > 1 && data[0] != endMark && len(expanded) <= MaxStreamBytes {
		if count := int(data[0]); count < endMark {
			end := min(count+2, len(data))
			expanded, data = append(expanded, data[1:end]...), data[end:]
		} else {
			expanded, data = append(expanded, bytes.Repeat(data[1:2], 257-count)...), data[2:]
		}
	}
	return expanded
}

// unpredict undoes PNG's filters on rows of single bytes, as cross-references have.
func unpredict(data []byte, columns int) (rows []byte) {
	above := make([]byte, min(columns, len(data)))
	for ; len(data) > columns; data = data[columns+1:] {
		row := data[1 : columns+1]
		var left, aboveLeft byte
		for i := range row {
			switch data[0] {
			case 1:
				row[i] += left
			case 2:
				row[i] += above[i]
			case 3:
				row[i] += byte((int(left) + int(above[i])) / 2)
			case 4:
				row[i] += paeth(left, above[i], aboveLeft)
			}
			left, aboveLeft = row[i], above[i]
		}
		rows, above = append(rows, row...), row
	}
	return rows
}

// paeth returns the neighbour that is nearest to left + above - aboveLeft.
func paeth(left, above, aboveLeft byte) byte {
	distance := func(b byte) int {
		d := int(left) + int(above) - int(aboveLeft) - int(b)
		return max(d, -d)
	}
	nearest := left
	for _, b := range []byte{above, aboveLeft} {
		if distance(b) < distance(nearest) {
			nearest = b
		}
	}
	return nearest
}
