package wordpiece

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
)

// hard.json holds what Hugging Face's tokenizers gives. minilm's integration
// test checks it against that library.
func TestHardStringsGetTheReferenceIDs(t *testing.T) {
	data, err := os.ReadFile("testdata/hard.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Text string
		IDs  []int32
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if got := Encode(c.Text); !slices.Equal(got, c.IDs) {
			t.Errorf("%+q: got %v, want %v", c.Text, got, c.IDs)
		}
	}
}

// Chunking adds up the counts of parts, and the model indexes its table by id.
func FuzzPartsAddUp(f *testing.F) {
	f.Add("unaffable", "\u0301café")
	f.Add("\xe4\xb8", "\xad[SEP")
	f.Add("[MASK]北", "")
	f.Add("\xf4Ή", "0")
	f.Fuzz(func(t *testing.T, a, b string) {
		whole := Encode(a + "\n" + b)
		if parts := slices.Concat(Encode(a), Encode(b)); !slices.Equal(whole, parts) {
			t.Errorf("joined: %v; apart: %v", whole, parts)
		}
		if slices.ContainsFunc(whole, func(id int32) bool { return id < 0 || id >= Size }) {
			t.Errorf("an id is outside the vocabulary: %v", whole)
		}
	})
}
