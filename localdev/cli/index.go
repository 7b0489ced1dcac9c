package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/knowledge"
	"perch/shared/restapi"
	"perch/shared/wire"
)

// documentTypes are the endings of the files that are taken from a folder.
var documentTypes = []string{".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc"}

type indexCommand struct {
	Paths []string `arg:"" name:"path" predictor:"file" help:"Text files, or folders of .md, .markdown, .mdx, .txt, .rst and .adoc files."`
	Type  string   `default:"doc" help:"The documents' source type."`
	Prune bool     `help:"Delete the documents of these folders whose files are gone."`
}

func (indexCommand) Help() string {
	return `A document is named by its path from the current folder.

Examples:

  perch index docs README.md
  perch index --type prd --prune specs`
}

// files holds paths by document name, and what the names in each folder start with.
type files struct {
	paths   map[string]string
	folders []string
}

func (f *files) add(argument string) error {
	root, err := filepath.Abs(argument)
	if err != nil {
		return err
	}
	base := filepath.Base(root)
	if here, err := os.Getwd(); err == nil {
		if inside, err := filepath.Rel(here, root); err == nil && filepath.IsLocal(inside) {
			base = filepath.ToSlash(inside)
		}
	}
	info, err := os.Stat(argument)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return f.name(base, root)
	}
	f.folders = append(f.folders, strings.TrimPrefix(base+"/", "./"))
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", argument, err)
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.Type().IsRegular() && entry.Name()[0] != '.' && slices.Contains(documentTypes, strings.ToLower(path.Ext(name))):
			return f.name(path.Join(base, name), filepath.Join(root, name))
		}
		return nil
	})
}

func (f *files) name(name, file string) error {
	if other, taken := f.paths[name]; taken && other != file {
		return fmt.Errorf("%s and %s would both be named %s: run perch index from a folder that holds both", other, file, name)
	}
	f.paths[name] = file
	return nil
}

func (f *files) cover(name string) bool {
	return slices.Contains(documentTypes, strings.ToLower(path.Ext(name))) &&
		slices.ContainsFunc(f.folders, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (c indexCommand) Run(ctx context.Context, env *Env) error {
	found := files{paths: map[string]string{}}
	for _, argument := range c.Paths {
		if err := found.add(argument); err != nil {
			return err
		}
	}
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	sources, err := client.List[wire.Source](ctx, perch, "/embeddings/sources?source_type="+url.QueryEscape(c.Type))
	if err != nil {
		return err
	}
	sums := map[string]string{}
	for _, source := range sources {
		sums[source.Name] = source.SHA256
	}

	var indexed, unchanged, pruned int
	var failures []error
	bar := env.progress("Indexing", int64(max(1, len(found.paths))))
	for _, name := range slices.Sorted(maps.Keys(found.paths)) {
		text, err := readDocument(found.paths[name])
		if err == nil && (knowledge.Sum(text) == sums[name] || strings.TrimSpace(text)+sums[name] == "") {
			unchanged++
		} else if err == nil {
			_, err = client.Repeat[knowledge.Indexed](ctx, perch, "/embeddings/index", restapi.Document{Ref: knowledge.Ref{Type: c.Type, Name: name}, Content: &text})
			if said, ok := errors.AsType[*client.Error](err); client.Passing(err) || (ok && said.Status == http.StatusForbidden) {
				return err
			}
			if err == nil {
				indexed++
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", oneLine(name), err))
		}
		_ = bar.Add(1)
	}
	_ = bar.Finish()
	for name := range sums {
		if _, kept := found.paths[name]; c.Prune && !kept && found.cover(name) {
			target := "/embeddings/sources/" + url.PathEscape(name) + "?source_type=" + url.QueryEscape(c.Type)
			if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: target}); err != nil {
				return err
			}
			pruned++
			fmt.Fprintln(env.Stdout, "Deleted", oneLine(name))
		}
	}
	fmt.Fprintf(env.Stdout, "%d indexed, %d unchanged, %d pruned, %d failed\n", indexed, unchanged, pruned, len(failures))
	return errors.Join(failures...)
}

func readDocument(file string) (string, error) {
	// UTF-16 takes up to twice the bytes of the text that it holds.
	if info, err := os.Stat(file); err == nil && info.Size() > 2*knowledge.MaxDocumentBytes+2 {
		return "", fmt.Errorf("it is over the limit of %d MiB", knowledge.MaxDocumentBytes>>20)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return knowledge.Decode(data)
}
