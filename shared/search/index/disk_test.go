package index_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob"
)

func TestSmallWritesLeaveLittleOnDisk(t *testing.T) {
	w, text := newWorld(t), 0
	in := w.start(&embedtest.Fake{})
	for i := range 70 {
		d := doc(fmt.Sprint(i), 1, strings.Repeat(fmt.Sprintf("Note %d has a few words. ", i), 16))
		text += len(d.Chunks[0].Text)
		in.put(d)
	}
	var size int64
	for _, file := range w.files() {
		size += file.Size
	}
	if size > 10*int64(text) {
		t.Errorf("%d bytes of text take %d in %d files", text, size, len(w.files()))
	}
}

// interrupted runs something before the first read of a file.
type interrupted struct {
	blob.Store
	before func()
}

func (s interrupted) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	s.before()
	return s.Store.ReadAt(ctx, key, p, offset)
}

func TestAReaderOutlivesTheFilesOfItsManifest(t *testing.T) {
	w := newWorld(t)
	writer := w.start(embed.None{})
	writer.markWhole()
	for i := range 14 {
		writer.put(doc(fmt.Sprint(i), 1, "word"))
	}
	reader := w.startOn(interrupted{w.blobs, sync.OnceFunc(writer.tend)}, embed.None{})
	result := reader.search(index.Query{Text: "word", Limit: 99})
	if len(result.Hits) != 14 || result.Partial || len(w.files()) != 1 {
		t.Errorf("%d hits from %d files; partial: %v", len(result.Hits), len(w.files()), result.Partial)
	}
}
