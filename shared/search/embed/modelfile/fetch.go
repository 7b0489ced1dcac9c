package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"perch/shared/base/egress"
	"perch/shared/base/tempfile"
)

// A Source opens a copy of a pinned file. Its errors are shown to users.
type Source func(ctx context.Context, pin Pin) (io.ReadCloser, error)

// Hub is the Source at the base URL of the Hugging Face hub, or of a mirror.
func Hub(endpoint string) Source {
	return func(ctx context.Context, pin Pin) (io.ReadCloser, error) {
		address := strings.TrimRight(endpoint, "/") + "/" + pin.Repo + "/resolve/main/" + pin.Name
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, errors.New("HF_ENDPOINT is not a URL")
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, egress.Scrub(err) // a mirror's URL may hold a token
		}
		if response.StatusCode != http.StatusOK {
			response.Body.Close()
			return nil, fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
		}
		return response.Body, nil
	}
}

// stallTimeout ends a download that has stopped moving. A slow one may take as long as it needs.
const stallTimeout = 5 * time.Minute

var errStalled = fmt.Errorf("nothing arrived for %v", stallTimeout)

// Ensure makes sure that dir holds the pinned file, and reads it from source
// if not. It reports the bytes read so far to progress. The file appears whole
// and checked, or not at all.
func Ensure(ctx context.Context, pin Pin, dir string, source Source, progress func(bytes int64)) error {
	target := filepath.Join(dir, pin.Name)
	if _, err := pin.open(target); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	part, err := tempfile.Create(dir, pin.Name+".*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	err = download(ctx, pin, source, part, progress)
	// Others may read it: a Lambda layer is not run by the user who built it.
	if err := errors.Join(err, part.Chmod(0o644), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), target)
}

func download(ctx context.Context, pin Pin, source Source, to io.Writer, progress func(int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	body, err := source(ctx, pin)
	if err != nil {
		return err
	}
	defer body.Close()
	count := &counter{report: func(total int64) {
		stall.Reset(stallTimeout)
		progress(total)
	}}
	return pin.check(io.TeeReader(body, io.MultiWriter(to, count)))
}

type counter struct {
	total  int64
	report func(total int64)
}

func (c *counter) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	c.report(c.total)
	return len(p), nil
}
