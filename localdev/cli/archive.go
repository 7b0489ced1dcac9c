package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/archive"
	"perch/shared/base/tempfile"
)

type backupCommand struct {
	File string `arg:"" type:"path" help:"The archive to write. One that is there is replaced once the new one is whole."`
}

func (backupCommand) Help() string { return "Example:\n\n  perch backup perch-2027-01-01.jsonl.gz" }

func (c backupCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one for the backup", c.File)
	}
	// The archive gathers in a file with no name, so that a killed backup leaves nothing.
	file, err := tempfile.Unnamed(filepath.Dir(c.File), backupPattern)
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(c.File), errors.Unwrap(err))
	}
	defer tempfile.Discard(file)
	bar := env.progress("Backing up", -1, progressbar.OptionShowBytes(true))
	for cursor, more := "", true; more; more = cursor != "" {
		part, header, err := perch.Send(ctx, client.Request{Method: http.MethodGet, Path: "/backup?cursor=" + url.QueryEscape(cursor)})
		if err == nil {
			_, err = io.MultiWriter(file, bar).Write(part)
		}
		if err != nil {
			return err
		}
		cursor = header.Get(rest.NextPartHeader)
	}
	_ = bar.Finish()
	contents, err := placeBackup(file, c.File)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "Wrote %d records and %d files of %s to %s.\nIt holds secrets (webhook URLs, server tokens), so only you can read it. Keep it safe.\n", contents.Items, contents.Files, perch.URL, c.File)
	printLacks(env, contents, "Put the sealing key back, or enter them again, and take another backup.")
	return nil
}

func printLacks(env *Env, contents archive.Contents, advice string) {
	if len(contents.Lacks) == 0 {
		return
	}
	fmt.Fprintln(env.Stderr, "Warning: the backup lacks these secrets, which Perch could not read without the key that sealed them:")
	for _, name := range contents.Lacks {
		fmt.Fprintln(env.Stderr, "  "+oneLine(name))
	}
	fmt.Fprintln(env.Stderr, advice)
}

const backupPattern = ".perch-backup-*"

// placeBackup copies an archive to path, which it replaces only with a copy that is whole.
func placeBackup(from *os.File, path string) (archive.Contents, error) {
	_, contents, err := verify(from)
	if err != nil {
		return archive.Contents{}, err
	}
	file, err := tempfile.Create(filepath.Dir(path), backupPattern)
	if err != nil {
		return archive.Contents{}, err
	}
	defer tempfile.Discard(file)
	_, err = io.Copy(file, from)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return archive.Contents{}, err
	}
	return contents, os.Rename(file.Name(), path)
}

// verify checks a whole archive, and leaves the file at its start. It returns
// the order that restores it.
func verify(file *os.File) (archive.Order, archive.Contents, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return archive.Order{}, archive.Contents{}, err
	}
	sum := sha256.New()
	contents, err := archive.Verify(io.TeeReader(file, sum), app.RecordKinds)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return archive.Order{Header: contents.Header, Checksum: hex.EncodeToString(sum.Sum(nil)), Total: contents.Sum()}, contents, err
}

type restoreCommand struct {
	File      string `arg:"" type:"existingfile" help:"An archive from perch backup."`
	Overwrite bool   `help:"Delete what this Perch holds, if it holds anything."`
}

func (restoreCommand) Help() string {
	return `If a restore is interrupted, run it again with the same file: it resumes.

Examples:

  perch restore perch-2027-01-01.jsonl.gz
  PERCH_URL=https://perch.example.com PERCH_API_KEY=… perch restore --overwrite laptop.jsonl.gz`
}

func (c restoreCommand) Run(ctx context.Context, env *Env) error {
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	order, contents, err := verify(file)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	endpoint, err := env.endpoint(config.AsAdmin)
	if err != nil {
		return err
	}
	if c.Overwrite && endpoint.Source == config.FromSettings {
		return fmt.Errorf("--overwrite would delete all that %s holds, which is the Perch in your settings: name the one that you mean in PERCH_URL", endpoint.URL)
	}
	perch := client.For(endpoint)
	order.Overwrite = c.Overwrite
	restore, err := client.Post[archive.Progress](ctx, perch, "/restores", order)
	if err != nil {
		return err
	}
	if restore.Stored > 0 {
		fmt.Fprintf(env.Stdout, "Resuming after %d of %d records and documents.\n", restore.Stored, order.Total)
	}
	if err := load(ctx, env, perch, restore, file); err != nil {
		return fmt.Errorf("the restore is not finished, and Perch serves nothing until it is; run the same command again to resume it: %w", err)
	}
	fmt.Fprintf(env.Stdout, "Restored %d records and %d files to %s.\nThe backup's keys work again, and so does the one that you used.\n", contents.Items, contents.Files, perch.URL)
	printLacks(env, contents, "Enter again those that perch status names.")
	return nil
}

func load(ctx context.Context, env *Env, perch *client.Client, restore archive.Progress, file *os.File) error {
	path := "/restores/" + restore.ID
	for !restore.Cleared {
		var err error
		if restore, err = client.Repeat[archive.Progress](ctx, perch, path+"/clear", nil); err != nil {
			return err
		}
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	bar := env.progress("Restoring", info.Size(), progressbar.OptionShowBytes(true))
	binary := http.Header{"Content-Type": {"application/octet-stream"}}
	for part, err := range archive.Parts(io.TeeReader(file, bar), restore.Stored) {
		if err == nil {
			target := fmt.Sprintf("%s/parts?offset=%d", path, part.Offset)
			_, _, err = perch.Send(ctx, client.Request{Method: http.MethodPost, Path: target, Body: part.Data, Header: binary, Repeatable: true})
		}
		if err != nil {
			return err
		}
	}
	_, _, err = perch.Send(ctx, client.Request{Method: http.MethodPost, Path: path + "/finish", Repeatable: true})
	return err
}
