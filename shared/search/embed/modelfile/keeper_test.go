package modelfile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/search/embed"
)

const content = "0123456789"

var pin = Pin{Repo: "acme/tiny", Name: "model.bin", Size: 10, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}

// hub serves body behind a redirect, as the real one does, and counts downloads.
func hub(t *testing.T, body string) (Source, *atomic.Int32) {
	var downloads atomic.Int32
	mux := http.NewServeMux()
	mux.Handle("/acme/tiny/resolve/main/model.bin", http.RedirectHandler("/cdn", http.StatusFound))
	mux.HandleFunc("/cdn", func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		fmt.Fprint(w, body)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return Hub(server.URL + "/"), &downloads
}

func folderWith(t *testing.T, body string) string {
	dir := t.TempDir()
	write(t, filepath.Join(dir, pin.Name), body)
	return dir
}

func write(t *testing.T, path, body string) {
	if err := os.WriteFile(path, []byte(body), 0o644); err != nil {
		t.Fatal(err)
	}
}

func wantReady(t *testing.T, k *Keeper) {
	t.Helper()
	if m, err := k.Open(t.Context()); err != nil || string(m.Bytes()) != content {
		t.Fatalf("got %v, %v", m, err)
	}
}

func wantNotReady(t *testing.T, k *Keeper, why string) {
	t.Helper()
	if _, err := k.Open(t.Context()); !errors.Is(err, embed.ErrNotReady) || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, want not ready: %s", err, why)
	}
}

func wantFiles(t *testing.T, dir string, n int) {
	t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != n {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestTheFileIsFetchedOnFirstUseAndOnlyOnce(t *testing.T) {
	source, downloads := hub(t, content)
	options := Options{Cache: filepath.Join(t.TempDir(), "new"), Source: source}
	first := Keep(pin, options)
	wantFiles(t, options.Cache, 0)
	wantReady(t, first)
	wantReady(t, first)
	wantReady(t, Keep(pin, options))
	if n := downloads.Load(); n != 1 {
		t.Errorf("%d downloads", n)
	}
}

func TestADamagedCopyIsReplaced(t *testing.T) {
	for _, damaged := range []string{"", "01234", "0123456780", content + "0"} {
		source, _ := hub(t, content)
		cache := folderWith(t, damaged)
		wantReady(t, Keep(pin, Options{Cache: cache, Source: source}))
		wantReady(t, Keep(pin, Options{Cache: cache}))
	}
}

func TestACopyDamagedWhileInUseIsReplaced(t *testing.T) {
	source, _ := hub(t, content)
	cache := folderWith(t, content)
	k := Keep(pin, Options{Cache: cache, Source: source})
	wantReady(t, k)
	write(t, filepath.Join(cache, pin.Name), "junk")
	wantReady(t, k)
}

func TestTheOperatorsFolderComesFirstAndIsNeverWrittenTo(t *testing.T) {
	source, downloads := hub(t, content)
	wantReady(t, Keep(pin, Options{Dir: folderWith(t, content), Cache: t.TempDir(), Source: source}))
	if downloads.Load() != 0 {
		t.Error("downloaded although the folder has the file")
	}
	dir := folderWith(t, "some other model")
	wantNotReady(t, Keep(pin, Options{Dir: dir}), "damaged: its SHA-256 is not that of acme/tiny")
	wantReady(t, Keep(pin, Options{Dir: dir, Cache: t.TempDir(), Source: source}))
	if kept, _ := os.ReadFile(filepath.Join(dir, pin.Name)); string(kept) != "some other model" {
		t.Errorf("the operator's file now holds %q", kept)
	}
}

func TestABadDownloadIsNotKept(t *testing.T) {
	for body, why := range map[string]string{"012": "it has 3 of 10 bytes", "<html>sign in</html>": "SHA-256"} {
		source, _ := hub(t, body)
		cache := t.TempDir()
		wantNotReady(t, Keep(pin, Options{Cache: cache, Source: source}), why)
		wantFiles(t, cache, 0)
	}
	source, _ := hub(t, content)
	wantNotReady(t, Keep(Pin{Repo: "acme/none", Name: "x"}, Options{Cache: t.TempDir(), Source: source}), "404 Not Found")
}

func TestWhatAKilledDownloadLeftIsCleared(t *testing.T) {
	source, _ := hub(t, content)
	cache := t.TempDir()
	old, live := filepath.Join(cache, "model.bin.1.part"), filepath.Join(cache, "model.bin.2.part")
	write(t, old, "01")
	write(t, live, "01")
	if err := os.Chtimes(old, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	wantReady(t, Keep(pin, Options{Cache: cache, Source: source}))
	wantFiles(t, cache, 2)
}

// slowKeeper downloads in the background, from whatever the test writes to the pipes it is sent.
func slowKeeper(cache string) (*Keeper, chan *io.PipeWriter) {
	pipes := make(chan *io.PipeWriter, 1)
	return Keep(pin, Options{Cache: cache, Background: true, Source: func(ctx context.Context, _ Pin) (io.ReadCloser, error) {
		r, w := io.Pipe()
		context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
		pipes <- w
		return r, nil
	}}), pipes
}

func TestABackgroundDownloadShowsProgressAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, pipes := slowKeeper(t.TempDir())
		wantNotReady(t, k, "downloading, 0%")
		fmt.Fprint(<-pipes, content[:4])
		synctest.Wait()
		wantNotReady(t, k, "downloading, 40%")

		time.Sleep(stallTimeout + time.Second) // on synctest's clock
		wantNotReady(t, k, "nothing arrived")
		time.Sleep(retryAfter)
		wantNotReady(t, k, "downloading, 0%")
		w := <-pipes
		fmt.Fprint(w, content)
		w.Close()
		synctest.Wait()
		wantReady(t, k)
	})
}

func TestCloseEndsADownloadAndLeavesNothing(t *testing.T) {
	cache := t.TempDir()
	k, pipes := slowKeeper(cache)
	wantNotReady(t, k, "downloading")
	fmt.Fprint(<-pipes, content[:4])
	k.Close()
	wantFiles(t, cache, 0)
}
