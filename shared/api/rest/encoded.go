package rest

import (
	"bytes"
	"io"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
)

// encodedList is a list whose rows are JSON already, so that concurrent requests can share it.
type encodedList[T any] struct {
	Link string         `header:"Link" doc:"The next page, if there is one: <address>; rel=\"next\""`
	Body encodedRows[T] `nullable:"false"`
}

func encodeList[T any](l *list[T]) (*encodedList[T], error) {
	var rows bytes.Buffer
	err := huma.DefaultJSONFormat.Marshal(&rows, l.Body)
	return &encodedList[T]{Link: l.Link, Body: encodedRows[T]{json: rows.Bytes()}}, err
}

type encodedRows[T any] struct{ json []byte }

// Schema implements huma.SchemaProvider.
func (encodedRows[T]) Schema(r huma.Registry) *huma.Schema {
	return huma.SchemaFromType(r, reflect.TypeFor[[]T]())
}

func (e encodedRows[T]) encoded() []byte { return e.json }

// jsonFormat is huma's, but writes encoded rows as they are. encoding/json would parse them again.
var jsonFormat = huma.Format{
	Marshal: func(w io.Writer, body any) error {
		rows, ok := body.(interface{ encoded() []byte })
		if !ok {
			return huma.DefaultJSONFormat.Marshal(w, body)
		}
		_, err := w.Write(rows.encoded())
		return err
	},
	Unmarshal: huma.DefaultJSONFormat.Unmarshal,
}
