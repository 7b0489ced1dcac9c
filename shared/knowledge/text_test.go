package knowledge_test

import (
	"testing"
	"unicode/utf8"

	"perch/shared/base/fault"
	"perch/shared/knowledge"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"\ufeff# A\r\n", "\xff\xfea\x00b", "\xfe\xff\xd8\x00", "caf\xe9", "\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		text, err := knowledge.Decode(file)
		if _, explained := fault.As(err); err != nil && !explained {
			t.Fatal(err)
		}
		if err == nil && (!utf8.ValidString(text) || utf8.Valid(file) && text != string(file)) {
			t.Errorf("read as %q", text)
		}
	})
}
