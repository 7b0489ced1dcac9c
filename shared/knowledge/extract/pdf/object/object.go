// Package object reads the objects of a PDF file: its syntax, cross-references,
// compression and encryption. It knows nothing of pages or text. What is missing
// or has another type reads as a zero value, as the format asks.
package object

import (
	"strings"
	"unicode/utf16"
)

// Object is nil, a bool, a float64 or one of the types below.
type Object any

// The types of object. A Keyword is an operator, or a word of the file's structure.
type (
	Name    string
	String  string
	Keyword string
	Array   []Object
	Dict    map[Name]Object
)

// Ref refers to an object of the file.
type Ref struct{ Number int }

// Stream is data with a dictionary that says how it is encoded.
type Stream struct {
	Dict Dict
	raw  []byte
	id   id
}

// id is what encrypts each object under a key of its own.
type id struct{ number, generation int }

func as[T any](f *File, o Object) T {
	value, _ := f.Resolve(o).(T)
	return value
}

// Dict returns a dictionary, or that of a stream. Like the methods below, it follows references.
func (f *File) Dict(o Object) Dict {
	if stream := f.Stream(o); stream != nil {
		return stream.Dict
	}
	return as[Dict](f, o)
}

// Stream returns a stream, which is the same pointer each time.
func (f *File) Stream(o Object) *Stream { return as[*Stream](f, o) }

// Array returns an array.
func (f *File) Array(o Object) Array { return as[Array](f, o) }

// List returns an array, or one object as an array of it.
func (f *File) List(o Object) Array {
	switch value := f.Resolve(o).(type) {
	case nil:
		return nil
	case Array:
		return value
	default:
		return Array{value}
	}
}

// Name returns a name.
func (f *File) Name(o Object) Name { return as[Name](f, o) }

// Bytes returns a string as it is stored.
func (f *File) Bytes(o Object) string { return string(as[String](f, o)) }

// Number returns a number.
func (f *File) Number(o Object) float64 { return as[float64](f, o) }

// Int returns a number without its fraction.
func (f *File) Int(o Object) int { return int(f.Number(o)) }

// Numbers returns an array of n numbers, or nil.
func (f *File) Numbers(o Object, n int) (numbers []float64) {
	if array := f.Array(o); len(array) == n {
		for _, element := range array {
			numbers = append(numbers, f.Number(element))
		}
	}
	return numbers
}

// Text returns a string that is meant for people, such as a title.
func (f *File) Text(o Object) string {
	stored := f.Bytes(o)
	if rest, marked := strings.CutPrefix(stored, "\xfe\xff"); marked {
		return UTF16(rest)
	}
	if rest, marked := strings.CutPrefix(stored, "\xef\xbb\xbf"); marked {
		return rest
	}
	// PDFDocEncoding is Latin-1, but for these from 0x80 on.
	own := []rune("•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž €")
	var text strings.Builder
	for _, b := range []byte(stored) {
		if b >= 0x80 && int(b-0x80) < len(own) {
			text.WriteRune(own[b-0x80])
		} else {
			text.WriteRune(rune(b))
		}
	}
	return text.String()
}

// UTF16 decodes big-endian UTF-16.
func UTF16(stored string) string {
	units := make([]uint16, len(stored)/2)
	for i := range units {
		units[i] = uint16(stored[2*i])<<8 | uint16(stored[2*i+1])
	}
	return string(utf16.Decode(units))
}
