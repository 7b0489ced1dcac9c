package index

import (
	"bytes"
	"reflect"
	"testing"

	"perch/shared/search/index/segment"
)

// A manifest with any bytes overwritten is refused, or still says the same.
func FuzzDamagedManifest(f *testing.F) {
	want := manifest{Format: format, Epoch: "epoch", Whole: true, Files: []segment.Info{{Key: "docs/one"}}}
	f.Add(uint(0), []byte{})
	f.Add(uint(10), []byte("0"))
	f.Add(uint(50), []byte(`"}}`))
	f.Fuzz(func(t *testing.T, at uint, damage []byte) {
		data := want.encode()
		copy(data[at%uint(len(data)):], damage)
		got, intact := decodeManifest(data)
		if intact && !reflect.DeepEqual(got, want) || !intact && bytes.Equal(data, want.encode()) {
			t.Errorf("%s read as %+v, intact %v", data, got, intact)
		}
	})
}
