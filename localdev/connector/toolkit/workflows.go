package toolkit

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"perch/localdev/connector/toolkit/jinja"
	"perch/localdev/connector/toolkit/workflow"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

// RunWorkflow is the one tool that is recorded as a run, not as a call.
const RunWorkflow = "run_workflow"

const (
	workflowDir      = ".perch/workflows"
	maxWorkflowBytes = 256 << 10
	workflowTimeout  = 30 * time.Minute
)

var workflowTools = sync.OnceValue(func() []Tool {
	return []Tool{
		tool.Define(tool.Spec{
			Name: "list_workflows", ReadOnly: true, Example: `{}`,
			Description: "List the workflows in " + workflowDir + ", with their inputs.",
		}, listWorkflows),
		tool.Define(tool.Spec{
			Name: RunWorkflow, Destructive: true, OpenWorld: true, Example: `{"name":"todo-report","inputs":{"marker":"FIXME"}}`,
			Description: "Check a workflow of " + workflowDir + ", then run its steps, which may call any tool here. help has the file format.",
		}, runWorkflow),
	}
})

type workflowSummary struct {
	Name        string                    `json:"name"`
	Description string                    `json:"description,omitempty"`
	Inputs      map[string]workflow.Input `json:"inputs,omitempty"`
	Error       string                    `json:"error,omitempty"`
	path        string
}

type workflowList struct {
	Workflows []workflowSummary `json:"workflows"`
}

func (c Call) workflowFiles(ctx context.Context) ([]workflowSummary, error) {
	files := []workflowSummary{}
	err := c.Workspace.Walk(ctx, workspace.Walk{Path: workflowDir, Ignored: true}, func(folder workspace.Folder) bool {
		for _, entry := range folder.Entries {
			if extension := path.Ext(entry.Name()); slices.Contains([]string{".yml", ".yaml"}, strings.ToLower(extension)) {
				files = append(files, workflowSummary{Name: strings.TrimSuffix(entry.Name(), extension), path: folder.PathOf(entry.Name())})
			}
		}
		return true
	})
	if fault.Is(err, fault.KindNotFound) {
		return files, nil
	}
	return files, err
}

func (c Call) loadWorkflow(file string) (*workflow.Workflow, error) {
	text, err := c.Workspace.Read(file)
	if err := fault.First(err, fault.MaxBytes(file, text.Content, maxWorkflowBytes)); err != nil {
		return nil, err
	}
	w, err := workflow.Parse(text.Content)
	if err != nil {
		return nil, fault.Invalid("name", "%s: %v", file, err)
	}
	return w, nil
}

func listWorkflows(ctx context.Context, c Call, _ struct{}) (workflowList, error) {
	files, err := c.workflowFiles(ctx)
	for i := range files {
		if w, err := c.loadWorkflow(files[i].path); err != nil {
			files[i].Error = err.Error()
		} else {
			files[i].Description, files[i].Inputs = w.Description, w.Inputs
		}
	}
	return workflowList{files}, err
}

func (c Call) findWorkflow(ctx context.Context, name string) (workflowSummary, error) {
	files, err := c.workflowFiles(ctx)
	if err != nil {
		return workflowSummary{}, err
	}
	var names []string
	var found []workflowSummary
	for _, file := range files {
		names = append(names, file.Name)
		if name == file.Name || name == path.Base(file.path) || name == file.path {
			found = append(found, file)
		}
	}
	if len(found) == 0 {
		return workflowSummary{}, fault.NotFound("There is no workflow %.200q in %s. Those there are: [%s]", name, workflowDir, strings.Join(names, ", "))
	}
	if len(found) > 1 {
		return workflowSummary{}, fault.Invalid("name", "%q could be %s or %s; give the file's whole name", name, found[0].path, found[1].path)
	}
	return found[0], nil
}

type runInput struct {
	Name   string      `json:"name" doc:"The file's name, without .yml"`
	Inputs tool.Object `json:"inputs,omitempty"`
	DryRun bool        `json:"dry_run,omitempty" doc:"Check it and list the steps, but call no tool"`
}

type workflowResult struct {
	Workflow string `json:"workflow"`
	// Status is completed, failed, stopped or checked.
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	RunID  string `json:"run_id,omitempty"`
	// Notes are from the people who approved its held steps.
	Notes []string `json:"approval_notes,omitempty"`
	workflow.Report
}

func runWorkflow(ctx context.Context, c Call, in runInput) (any, error) {
	file, err := c.findWorkflow(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	w, err := c.loadWorkflow(file.path)
	if err != nil {
		return nil, err
	}
	if err := w.Check(ctx, c.Engine, func(name string) (workflow.Signature, error) { return c.Host.Signature(ctx, name) }); err != nil {
		return nil, fault.Invalid("name", "%s was not run: %v", file.path, err)
	}
	inputs, err := w.Bind(json.RawMessage(in.Inputs))
	if err != nil {
		return nil, err
	}
	host := workflow.Host{Engine: c.Engine, Scope: c.scope}
	if in.DryRun {
		return workflowResult{Workflow: file.Name, Status: "checked", Report: w.Plan(ctx, host, inputs)}, nil
	}

	run, err := c.Host.Begin(ctx, file.Name)
	if err != nil {
		return nil, err
	}
	host.Call = run.Invoke
	host.Scope = func(names map[string]bool) (jinja.Scope, error) {
		scope, err := c.scope(names)
		scope.Values["run"] = run.Identity()
		return scope, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, workflowTimeout, errors.New("the workflow ran past its limit of 30 minutes"))
	defer cancel()
	out := workflowResult{Workflow: file.Name, Status: "completed", RunID: run.Identity().ID}
	out.Report, err = w.Run(limited, host, inputs)
	out.Notes = run.Notes()
	run.End(context.WithoutCancel(ctx), err)
	if err == nil {
		return out, nil
	}
	// A failure keeps the list of steps, which says what was already done.
	out.Status, out.Error = "failed", err.Error()
	if halt, ok := errors.AsType[*workflow.Halt](err); ok && halt.Stopped {
		out.Status = "stopped"
	}
	result, err := tool.Result(out)
	if err == nil {
		result.IsError = true
	}
	return result, err
}
