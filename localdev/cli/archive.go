package cli

import (
	"context"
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
)

type backupCommand struct {
	File string `arg:"" type:"path" help:"The archive to write. One that is there is replaced once the new one is whole."`
}

func (backupCommand) Help() string { return "Example:\n\n  perch backup perch-2027-01-01.jsonl.gz" }

func (c backupCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one for the backup", c.File)
	}
	file, err := os.CreateTemp(filepath.Dir(c.File), ".perch-backup-") // which only its owner can read
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(c.File), errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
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
	_, totals, err := verify(file)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), c.File); err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "Wrote %d records and %d documents of %s to %s.\nIt holds secrets (webhook URLs, server tokens), so only you can read it. Keep it safe.\n", totals.Items, totals.Files, perch.URL, c.File)
	return nil
}

// verify checks a whole archive, and leaves the file at its start.
func verify(file *os.File) (archive.Header, archive.Totals, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return archive.Header{}, archive.Totals{}, err
	}
	header, totals, err := archive.Verify(file, app.RecordKinds)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return header, totals, err
}

type restoreCommand struct {
	File      string `arg:"" type:"existingfile" help:"An archive from perch backup."`
	Overwrite bool   `help:"Delete what this Perch holds, if it holds anything."`
}

func (restoreCommand) Help() string {
	return `Examples:

  perch restore perch-2027-01-01.jsonl.gz
  PERCH_URL=https://perch.example.com PERCH_API_KEY=… perch restore --overwrite laptop.jsonl.gz`
}

func (c restoreCommand) Run(ctx context.Context, env *Env) error {
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	header, totals, err := verify(file)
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
	perch := client.New(endpoint.URL, endpoint.Key)
	restore, err := client.Post[rest.Restore](ctx, perch, "/restores", rest.RestoreOrder{Header: header, Overwrite: c.Overwrite})
	if err != nil {
		return err
	}
	if err := load(ctx, env, perch, "/restores/"+restore.ID, file); err != nil {
		return fmt.Errorf("the restore is not finished, so run it again with --overwrite: %w", err)
	}
	fmt.Fprintf(env.Stdout, "Restored %d records and %d documents to %s.\nThe backup's keys work again, and so does the one that you used.\n", totals.Items, totals.Files, perch.URL)
	return nil
}

func load(ctx context.Context, env *Env, perch *client.Client, path string, file *os.File) error {
	for state := (rest.Restore{}); !state.Cleared; {
		var err error
		if state, err = client.Repeat[rest.Restore](ctx, perch, path+"/clear", nil); err != nil {
			return err
		}
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	bar := env.progress("Restoring", info.Size(), progressbar.OptionShowBytes(true))
	binary := http.Header{"Content-Type": {"application/octet-stream"}}
	for part, err := range archive.Parts(io.TeeReader(file, bar)) {
		if err == nil {
			_, _, err = perch.Send(ctx, client.Request{Method: http.MethodPost, Path: path + "/parts", Body: part, Header: binary, Repeatable: true})
		}
		if err != nil {
			return err
		}
	}
	_, _, err = perch.Send(ctx, client.Request{Method: http.MethodPost, Path: path + "/finish", Repeatable: true})
	return err
}
