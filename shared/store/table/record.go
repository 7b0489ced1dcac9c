package table

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"sync"

	json "github.com/go-json-experiment/json/v1" // encoding/json's next version, which reads twice as fast
	fastgzip "github.com/klauspost/compress/gzip"

	"perch/shared/base/text"
)

// Records past this size are compressed. It saves write units, and it keeps
// text that JSON must escape from outgrowing an item.
const compressAbove = 8 << 10

// Encode turns a record into an item's Data. Records are plain structs, so
// one that JSON cannot hold is a bug, and Encode panics.
func Encode(record any) []byte {
	data := text.MustJSON(record)
	if len(data) <= compressAbove {
		return data
	}
	return Gzip(data)
}

// packAbove is about what fits one write unit beside an item's keys.
const packAbove = 600

// Making a compressor costs more than using it on a small record.
var (
	packers = sync.Pool{New: func() any {
		w, _ := fastgzip.NewWriterLevel(nil, fastgzip.BestSpeed) // the level is valid
		return w
	}}
	unpackers = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// Pack is Encode for a record that is written in bulk and repeats itself. It
// compresses much smaller records, and does so quickly, but leaves text that
// repeats nothing at its full size.
func Pack(record any) []byte {
	data := text.MustJSON(record)
	if len(data) <= packAbove {
		return data
	}
	var packed bytes.Buffer
	w := packers.Get().(*fastgzip.Writer)
	defer packers.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(data) // a Buffer accepts every write
	_ = w.Close()
	return packed.Bytes()
}

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // a Buffer accepts every write
	_ = w.Close()
	return packed.Bytes()
}

// Decode reads the record in an item. A missing item gives the zero record.
func Decode[T any](it Item) (record T, err error) {
	data := it.Data
	if len(data) == 0 {
		return record, nil
	}
	if data[0] == 0x1f { // gzip's first byte, with which no JSON text starts
		if data, err = gunzip(data); err != nil {
			return record, fmt.Errorf("unpack item %v: %w", it.Key, err)
		}
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, fmt.Errorf("decode item %v: %w", it.Key, err)
	}
	return record, nil
}

// DecodeAll is Decode for each of items.
func DecodeAll[T any](items []Item) (records []T, err error) {
	records = make([]T, len(items))
	for i, it := range items {
		if records[i], err = Decode[T](it); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func gunzip(data []byte) ([]byte, error) {
	r := unpackers.Get().(*gzip.Reader)
	defer unpackers.Put(r)
	if err := r.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// With returns the item holding record, ready for Put.
func (it Item) With(record any) Item {
	it.Data = Encode(record)
	return it
}

// Load reads one record. The item says whether it exists, and is what to hand
// to Put or Delete.
func Load[T any](ctx context.Context, t Table, key Key) (T, Item, error) {
	items, err := t.Get(ctx, key)
	if err != nil {
		var none T
		return none, Item{}, err
	}
	record, err := Decode[T](items[0])
	return record, items[0], err
}

// Records reads every record that a query selects.
func Records[T any](ctx context.Context, t Table, q Query) ([]T, error) {
	items, err := Collect(All(ctx, t, q), 0)
	if err != nil {
		return nil, err
	}
	return DecodeAll[T](items)
}

// Hash stands for callers' text in a key, where it could otherwise be too
// long or hold a separator.
func Hash(parts ...string) string { return text.Hash(parts...) }
