// Fetchmodel puts the built-in embedding model in a folder: for PERCH_MODEL_DIR,
// a Lambda layer or the bucket. It does nothing if a good copy is there.
//
//	go run ./shared/search/embed/fetchmodel DIR
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"perch/shared/search/embed/minilm"
	"perch/shared/search/embed/modelfile"
)

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "usage: fetchmodel DIR")
		os.Exit(2)
	}
	if err := fetch(os.Args[1]); err != nil {
		fmt.Fprintf(os.Stderr, "fetch %s: %v\n", minilm.File.Repo, err)
		os.Exit(1)
	}
}

func fetch(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	bar := progressbar.NewOptions64(minilm.File.Size, progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowBytes(true), progressbar.OptionThrottle(time.Second), progressbar.OptionClearOnFinish())
	hub := modelfile.Hub(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	return modelfile.Ensure(ctx, minilm.File, dir, hub, func(bytes int64) { _ = bar.Set64(bytes) })
}
