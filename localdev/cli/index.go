package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/config"
	"perch/localdev/docfiles"
	v1 "perch/shared/api/v1"
	"perch/shared/base/urlpath"
	"perch/shared/knowledge"
)

type indexCommand struct {
	Paths []string `arg:"" name:"path" help:"Files or folders: PDF, Word, PowerPoint, Excel, HTML, CSV, notebooks, Markdown, other text and source code."`
	Type  string   `default:"doc" help:"The documents' source type."`
	Prune bool     `help:"Delete the documents of these folders whose files are gone, or now stay on this machine."`

	IncludePrivate bool `help:"Share the one path given, although git ignores it or it seems to hold secrets."`
}

func (indexCommand) Help() string {
	return `A document is named by its path from the current folder. What git ignores, installed
packages and secrets stay on this machine, unless --include-private is given.

Examples:

  perch index docs README.md
  perch index --type prd --prune specs`
}

func (c indexCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	c.Type = strings.TrimSpace(c.Type)
	if c.Type == "" {
		return errors.New("--type must not be blank")
	}
	if c.IncludePrivate && len(c.Paths) > 1 {
		return errors.New("--include-private takes one path, so that a pattern cannot share more than you mean")
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	selector := docfiles.Selector{Dir: here, Home: dirs.Home, Environ: env.Environ, EvenPrivate: c.IncludePrivate}
	found, err := selector.Select(ctx, c.Paths)
	if err != nil {
		return err
	}
	run := indexRun{env: env, sourceType: c.Type, origin: selector.Origin(), Selection: found, failures: found.Unreadable}
	if len(found.Files) == 0 && !c.Prune {
		run.reportSkipped()
		return errors.Join(append(run.failures, errors.New("there is no file to index: `perch index --help` lists the formats"))...)
	}
	run.perch, err = env.client(config.AsAdmin)
	if err != nil {
		return err
	}
	err = run.listDocuments(ctx)
	if err == nil {
		err = run.sendAll(ctx)
	}
	run.reportSkipped()
	if err == nil {
		err = run.prune(ctx, c.Prune)
	}
	run.report()
	return errors.Join(append(run.failures, err)...)
}

// indexRun is one run of perch index.
type indexRun struct {
	docfiles.Selection
	env                *Env
	perch              *client.Client
	sourceType, origin string
	// had is the documents that Perch had, in its order. byPath has them by the names of their files.
	had    []v1.Source
	byPath map[string][]v1.Source

	indexed, unchanged, deleted, pending int
	// notes are lines for the report.
	notes    []string
	failures []error
}

func (r *indexRun) note(format string, args ...any) {
	r.notes = append(r.notes, oneLine(fmt.Sprintf(format, args...)))
}

func (r *indexRun) listDocuments(ctx context.Context) (err error) {
	r.had, err = client.List[v1.Source](ctx, r.perch, "/embeddings/sources?source_type="+url.QueryEscape(r.sourceType))
	r.byPath = map[string][]v1.Source{}
	for _, source := range r.had {
		r.byPath[pathOf(source)] = append(r.byPath[pathOf(source)], source)
	}
	return err
}

// pathOf is the name of a document's file.
func pathOf(source v1.Source) string { return cmp.Or(source.Path, source.Name) }

func (r *indexRun) fileOf(name, project string) knowledge.File {
	return knowledge.File{Ref: knowledge.Ref{Type: r.sourceType, Name: name}, Origin: r.origin, Project: project}
}

// wasIndexedFrom reports whether a document's text is that of a project's file.
func (r *indexRun) wasIndexedFrom(source v1.Source, project string) bool {
	provenance := knowledge.Provenance{Origin: source.Origin, Project: source.Project, Path: source.Path}
	return source.Origin != "" && provenance.Holds(knowledge.Ref{Name: source.Name}, r.fileOf(pathOf(source), project))
}

// sendAll goes on after a file that is refused, and stops where the next would fail too.
func (r *indexRun) sendAll(ctx context.Context) error {
	bar := r.env.progress("Indexing", int64(max(1, len(r.Files))))
	defer func() { _ = bar.Finish() }()
	for _, file := range r.Files {
		data, err := readDocument(file.Path)
		if err == nil {
			err = r.send(ctx, file, data)
			if ctx.Err() != nil || retry.Passing(err) || isDenied(err) {
				return fmt.Errorf("stopped at %s: %w", oneLine(file.Name), cmp.Or(ctx.Err(), err))
			}
		}
		if err != nil {
			r.failures = append(r.failures, fmt.Errorf("%s: %s", oneLine(file.Name), oneLine(err.Error())))
		}
		_ = bar.Add(1)
	}
	return nil
}

func isDenied(err error) bool {
	refusal, refused := errors.AsType[*v1.Error](err)
	return refused && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden)
}

func readDocument(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return docfiles.Read(file)
}

func (r *indexRun) send(ctx context.Context, file docfiles.File, data []byte) error {
	var was v1.Source
	if i := slices.IndexFunc(r.byPath[file.Name], func(s v1.Source) bool { return r.wasIndexedFrom(s, file.Project) }); i >= 0 {
		was = r.byPath[file.Name][i]
	}
	reason := file.Withheld(data)
	if knowledge.IsBlankFile(file.Name, data) {
		if was.Name != "" {
			return r.delete(ctx, was)
		}
		reason = &docfiles.Reason{Why: "it is empty"}
	}
	switch {
	case reason != nil:
		r.Skipped = append(r.Skipped, docfiles.Skip{Name: file.Name, Project: file.Project, Reason: *reason})
		return nil
	case was.SHA256 == knowledge.Digest(data):
		r.unchanged++
		return nil
	}
	content := knowledge.Content{File: r.fileOf(file.Name, file.Project), Data: data}
	content.FileName = filepath.Base(file.Path)
	done, err := docfiles.Send(ctx, r.perch, content)
	if err != nil {
		return err
	}
	r.indexed++
	r.pending += done.Pending
	if done.Name != file.Name && done.Name != was.Name {
		r.note("Indexed %s as %s, because another document has that name", file.Name, done.Name)
	}
	if done.Notice != "" {
		r.note("%s: %s", file.Name, done.Notice)
	}
	return nil
}

func (r *indexRun) delete(ctx context.Context, source v1.Source) error {
	target := "/embeddings/sources/" + urlpath.Segment(source.Name) + "?source_type=" + url.QueryEscape(r.sourceType)
	if _, _, err := r.perch.Send(ctx, client.Request{Method: http.MethodDelete, Path: target}); err != nil {
		return err
	}
	r.deleted++
	r.note("Deleted %s", source.Name)
	return nil
}

// prune deletes this project's documents whose files are gone or private. Unless
// it is asked to, it only names the private ones.
func (r *indexRun) prune(ctx context.Context, asked bool) error {
	private := slices.DeleteFunc(slices.Clone(r.Skipped), func(skip docfiles.Skip) bool { return !skip.Private })
	var kept []string
	for _, source := range r.had {
		isPrivate := slices.ContainsFunc(private, func(skip docfiles.Skip) bool {
			return skip.Covers(pathOf(source)) && r.wasIndexedFrom(source, skip.Project)
		})
		var goneFrom []docfiles.Folder
		if asked {
			goneFrom = slices.DeleteFunc(slices.Clone(r.Folders), func(folder docfiles.Folder) bool { return !folder.Gone(pathOf(source)) })
		}
		isGone := slices.ContainsFunc(goneFrom, func(folder docfiles.Folder) bool { return r.wasIndexedFrom(source, folder.Project) })
		switch {
		case isPrivate && !asked:
			r.note("Perch still has %s from before, and --prune deletes it", source.Name)
		case isPrivate || isGone:
			if err := r.delete(ctx, source); err != nil {
				return err
			}
		case len(goneFrom) > 0:
			kept = append(kept, source.Name)
		}
	}
	if len(kept) == 1 {
		r.note("Kept %s, which was not indexed from this project", kept[0])
	} else if len(kept) > 1 { // at the top of a project, that is every document of all the others
		r.note("Kept %s and %d more, which were not indexed from this project", kept[0], len(kept)-1)
	}
	return nil
}

func (r *indexRun) reportSkipped() {
	slices.SortStableFunc(r.Skipped, func(a, b docfiles.Skip) int { return strings.Compare(a.Name, b.Name) })
	r.Skipped = slices.Compact(r.Skipped)
	for _, skip := range r.Skipped {
		fmt.Fprintf(r.env.Stderr, "Skipped %s: %s\n", oneLine(skip.Name), skip.Why)
	}
	switch {
	case slices.ContainsFunc(r.Skipped, func(skip docfiles.Skip) bool { return skip.Private }):
		fmt.Fprintln(r.env.Stderr, "To index one of those all the same, give it as the only path, with --include-private.")
	case len(r.Skipped) > 0:
		fmt.Fprintln(r.env.Stderr, "To index one of those all the same, give it as a path.")
	}
}

func (r *indexRun) report() {
	for _, note := range r.notes {
		fmt.Fprintln(r.env.Stdout, note)
	}
	fmt.Fprintf(r.env.Stdout, "%d indexed, %d unchanged, %d deleted, %d failed, %d skipped\n", r.indexed, r.unchanged, r.deleted, len(r.failures), len(r.Skipped))
	if r.pending > 0 {
		fmt.Fprintln(r.env.Stdout, "Search finds them by keyword now, and by meaning once the model has read them in the background.")
	}
}
