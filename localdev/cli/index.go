package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	"perch/localdev/client/retry"
	"perch/localdev/config"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/base/urlpath"
	"perch/shared/knowledge"
)

// documentTypes are the endings of the files that are taken from a folder.
var documentTypes = []string{".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc"}

type indexCommand struct {
	Paths []string `arg:"" name:"path" help:"Text files, or folders of .md, .markdown, .mdx, .txt, .rst and .adoc files."`
	Type  string   `default:"doc" help:"The documents' source type."`
	Prune bool     `help:"Delete the documents of these folders whose files are gone."`
}

func (indexCommand) Help() string {
	return `A document is named by its path from the current folder.

Examples:

  perch index docs README.md
  perch index --type prd --prune specs`
}

// files is what a command's arguments come to.
type files struct {
	// paths holds files by document name, and folders by what the names in them start with.
	paths, folders map[string]string
	// links are left out, as they may repeat a document or lead out of the folder.
	links []string
}

func isDocument(name string) bool {
	return slices.Contains(documentTypes, strings.ToLower(path.Ext(name)))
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
	f.folders[strings.TrimPrefix(base+"/", "./")] = root
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", argument, err)
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.Name()[0] == '.' || !isDocument(name):
		case entry.Type().IsRegular():
			return f.name(path.Join(base, name), filepath.Join(root, name))
		case entry.Type() == fs.ModeSymlink:
			f.links = append(f.links, path.Join(base, name))
		}
		return nil
	})
}

func (f *files) name(name, file string) error {
	name = strings.TrimSpace(name) // as Perch will
	if other, taken := f.paths[name]; taken && other != file {
		return fmt.Errorf("%s and %s would both be named %s: run perch index from a folder that holds both", other, file, name)
	}
	f.paths[name] = file
	return nil
}

// gone reports whether a document would be a file in one of the folders, and
// that file is no more. One that the walk only passed over is not gone.
func (f *files) gone(name string) (gone bool) {
	if _, found := f.paths[name]; found || !isDocument(name) {
		return false
	}
	for prefix, root := range f.folders {
		if rest, inside := strings.CutPrefix(name, prefix); inside && filepath.IsLocal(rest) {
			if _, err := os.Stat(filepath.Join(root, rest)); !errors.Is(err, fs.ErrNotExist) {
				return false
			}
			gone = true
		}
	}
	return gone
}

func (c indexCommand) Run(ctx context.Context, env *Env) error {
	c.Type = strings.TrimSpace(c.Type)
	if c.Type == "" {
		return errors.New("--type must not be blank")
	}
	found := files{paths: map[string]string{}, folders: map[string]string{}}
	for _, argument := range c.Paths {
		if err := found.add(argument); err != nil {
			return err
		}
	}
	for _, link := range found.links {
		if _, named := found.paths[link]; !named {
			fmt.Fprintf(env.Stderr, "Skipped %s, which is a link. Give it as an argument to index it.\n", oneLine(link))
		}
	}
	if len(found.paths) == 0 && !c.Prune {
		return fmt.Errorf("no file there ends in %s: give other text files by name", strings.Join(documentTypes, ", "))
	}
	perch, err := env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	sources, err := client.List[v1.Source](ctx, perch, "/embeddings/sources?source_type="+url.QueryEscape(c.Type))
	if err != nil {
		return err
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	run := indexRun{perch: perch, sourceType: c.Type, origin: filepath.Base(here), had: map[string]v1.Source{}}
	for _, source := range sources {
		run.had[source.Name] = source
	}
	if err := run.upload(ctx, env, found.paths); err != nil {
		return err
	}
	for _, source := range sources {
		switch {
		case !c.Prune || !found.gone(source.Name):
		case source.Origin != run.origin:
			fmt.Fprintf(env.Stdout, "Kept %s, which was not indexed from this project\n", oneLine(source.Name))
		default:
			target := "/embeddings/sources/" + urlpath.Segment(source.Name) + "?source_type=" + url.QueryEscape(c.Type)
			if _, _, err := perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: target}); err != nil {
				return err
			}
			run.deleted = append(run.deleted, source.Name)
		}
	}
	run.report(env.Stdout)
	return errors.Join(run.failures...)
}

// indexRun is one run of perch index.
type indexRun struct {
	perch      *client.Client
	sourceType string
	// origin is the project's name, which is that of the current folder.
	origin string
	// had is the documents that Perch had, by name.
	had map[string]v1.Source

	indexed, unchanged, pending int
	deleted                     []string
	failures                    []error
}

// upload goes on after a file that is refused, and stops where the next would fail too.
func (r *indexRun) upload(ctx context.Context, env *Env, paths map[string]string) error {
	bar := env.progress("Indexing", int64(max(1, len(paths))))
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		text, err := readDocument(paths[name])
		if err == nil {
			err = r.put(ctx, name, text)
			if said, ok := errors.AsType[*v1.Error](err); ctx.Err() != nil || retry.Passing(err) || ok && (said.Status == http.StatusUnauthorized || said.Status == http.StatusForbidden) {
				return cmp.Or(err, ctx.Err())
			}
		}
		if err != nil {
			r.failures = append(r.failures, fmt.Errorf("%s: %w", oneLine(name), err))
		}
		_ = bar.Add(1)
	}
	_ = bar.Finish()
	return nil
}

func (r *indexRun) put(ctx context.Context, name, content string) error {
	was, existed := r.had[name]
	if was.SHA256 == text.SHA256(content) && was.Origin == r.origin {
		r.unchanged++
		return nil
	}
	done, err := client.Repeat[knowledge.Indexed](ctx, r.perch, "/embeddings/index", rest.Document{Origin: r.origin, Ref: knowledge.Ref{Type: r.sourceType, Name: name}, Content: &content})
	switch {
	case err != nil:
	case done.Chunks > 0:
		r.indexed, r.pending = r.indexed+1, r.pending+done.Pending
	case existed: // a blank file deletes its document
		r.deleted = append(r.deleted, name)
	default:
		r.unchanged++
	}
	return err
}

func (r *indexRun) report(w io.Writer) {
	for _, name := range r.deleted {
		fmt.Fprintln(w, "Deleted", oneLine(name))
	}
	fmt.Fprintf(w, "%d indexed, %d unchanged, %d deleted, %d failed\n", r.indexed, r.unchanged, len(r.deleted), len(r.failures))
	if r.pending > 0 {
		fmt.Fprintln(w, "All is found by keyword now. Some is found by meaning only once the model has read it, in the background.")
	}
}

func readDocument(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	const limit = 2*knowledge.MaxDocumentBytes + 2 // UTF-16 takes up to twice the bytes of the text that it holds
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", err
	}
	if len(data) > limit {
		return "", fmt.Errorf("it is over the limit of %d MiB", knowledge.MaxDocumentBytes>>20)
	}
	return knowledge.Decode(data)
}
