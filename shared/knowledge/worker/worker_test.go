package worker_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"perch/shared/base/fault"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/worker"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, worker.Arg) {
		worker.Serve(os.Stdin, os.Stdout, extract.Extractor{PDF: misbehave})
		return
	}
	os.Exit(m.Run())
}

// misbehave does what a file's last word says, as a reader with a bug might.
func misbehave(_ context.Context, file []byte) (extract.Text, error) {
	switch strings.TrimPrefix(string(file), "%PDF-1.7\n") {
	case "panic":
		panic("a bug")
	case "die":
		go panic("a bug that nothing recovers from")
		time.Sleep(time.Hour)
	case "hang":
		time.Sleep(time.Hour)
	case "grow":
		hoard := make([]byte, worker.MaxMemoryBytes+1) // untouched, so the test takes no real memory
		time.Sleep(time.Hour)
		runtime.KeepAlive(hoard)
	case "encrypted":
		return extract.Text{}, extract.Refuse(extract.Encrypted, "the file is 100%% encrypted")
	}
	return extract.Text{Content: strconv.Itoa(os.Getpid()), Metadata: strings.Join(os.Environ(), " ")}, nil
}

func pdfThatWill(do string) worker.Input {
	return worker.Input{Name: "a.pdf", Data: []byte("%PDF-1.7\n" + do)}
}

func TestAFileThatBreaksTheReaderIsRefusedWithItsCauseAndTheNextIsRead(t *testing.T) {
	pool := worker.NewPool()
	defer pool.Close()
	for _, c := range []struct {
		do    string
		limit time.Duration
		cause extract.Cause
		says  string
	}{
		{do: "panic", limit: time.Minute, cause: extract.Damaged, says: "crash"},
		{do: "die", limit: time.Minute, cause: extract.Damaged, says: "crash"},
		{do: "hang", limit: 100 * time.Millisecond, cause: extract.TooLarge, says: "more than 0.1 seconds"},
		{do: "grow", limit: time.Minute, cause: extract.TooLarge, says: "768 MiB of memory"},
		{do: "encrypted", limit: time.Minute, cause: extract.Encrypted, says: "the file is 100% encrypted"},
	} {
		_, err := pool.Extract(t.Context(), pdfThatWill(c.do), c.limit)
		if refusal, ok := fault.As(err); !ok || extract.CauseOf(err) != c.cause || !strings.Contains(refusal.Message, c.says) {
			t.Errorf("%s: got %v", c.do, err)
		}
		text, err := pool.Extract(t.Context(), worker.Input{Name: "a.html", Data: []byte("<p>caf&eacute;</p>")}, time.Minute)
		if err != nil || strings.TrimSpace(text.Content) != "café" {
			t.Errorf("after %s: %+v, %v", c.do, text, err)
		}
	}
}

func TestOneWorkerReadsFileAfterFileAndHasNoEnvironment(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	pool := worker.NewPool()
	defer pool.Close()
	first, firstErr := pool.Extract(t.Context(), pdfThatWill("work"), time.Minute)
	second, secondErr := pool.Extract(t.Context(), pdfThatWill("work"), time.Minute)
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	if first.Content != second.Content || first.Content == strconv.Itoa(os.Getpid()) || strings.Contains(first.Metadata, "secret") {
		t.Errorf("the files were read by %+v and %+v", first, second)
	}
}

func TestACallerThatGivesUpDoesNotBlameTheFile(t *testing.T) {
	pool := worker.NewPool()
	defer pool.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := pool.Extract(ctx, pdfThatWill("hang"), time.Minute); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
