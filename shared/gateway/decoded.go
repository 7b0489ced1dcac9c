package gateway

import (
	"bytes"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/store/table"
)

// decoded spares a call from decoding what the one before it did. The item is still
// read each time, and a record is reused only for the very same bytes, so none is stale.
type decoded[T any] struct {
	last *lru.Cache[table.Key, decoding[T]]
}

type decoding[T any] struct {
	data   []byte
	record T
}

func newDecoded[T any](size int) decoded[T] {
	last, _ := lru.New[table.Key, decoding[T]](size) // which fails only for a size below 1
	return decoded[T]{last: last}
}

// of is table.Decode. Requests share the record, so its maps and slices must not be changed.
func (d decoded[T]) of(it table.Item) (T, error) {
	if last, found := d.last.Get(it.Key); found && bytes.Equal(last.data, it.Data) {
		return last.record, nil
	}
	record, err := table.Decode[T](it)
	if err == nil && it.Exists() {
		d.last.Add(it.Key, decoding[T]{data: it.Data, record: record})
	}
	return record, err
}
