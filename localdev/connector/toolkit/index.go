package toolkit

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"perch/localdev/docfiles"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
)

func indexFile(ctx context.Context, c Call, in struct {
	Path    string `json:"path"`
	Type    string `json:"source_type,omitempty" doc:"doc by default"`
	Name    string `json:"source_name,omitempty" doc:"The file's path by default"`
	Ignored bool   `json:"include_ignored,omitempty" doc:"Share it although git ignores it or it holds secrets; only if the user says so"`
}) (knowledge.Upload, error) {
	file, abs, err := c.Workspace.Open(in.Path)
	if err != nil {
		return knowledge.Upload{}, err
	}
	defer file.Close()
	data, err := docfiles.Read(file)
	if err != nil {
		return knowledge.Upload{}, err
	}
	selector := docfiles.Selector{Dir: c.Workspace.Dir(), Home: c.Dirs.Home, Environ: os.Environ()}
	if reason := selector.Private(ctx, abs, data); reason != nil && !in.Ignored {
		return knowledge.Upload{}, fault.Forbidden("%s stays on this machine: %s. If the user wants the whole team to have it, set include_ignored", in.Path, reason.Why)
	}
	document := knowledge.File{Ref: knowledge.Ref{Type: cmp.Or(in.Type, knowledge.TypeDoc), Name: in.Name}, FileName: filepath.Base(abs)}
	if in.Name == "" { // a name that the caller chose is meant for whatever has it
		document.Name, document.Project = selector.Name(abs)
		document.Origin = selector.Origin()
	}
	return c.Host.Index(ctx, knowledge.Content{File: document, Data: data})
}
