package toolkit

import (
	"context"
	_ "embed"
	"encoding/json"

	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/mcp/tool"
)

// ExampleWorkflow is the workflow that help shows.
//
//go:embed example-workflow.yml
var ExampleWorkflow string

const workflowFormat = `A workflow has description, inputs (type, required, default, description), steps and output. ` +
	`A step has one of tool (with its arguments in with), steps (a group) and fail (a message). It may add id, name, ` +
	`if, for_each (with as; if is tested for each item), retries, catch (steps that handle a failure) and on_error: continue. ` +
	`Text may hold Jinja, which can name inputs, steps.ID (its result), errors.ID, item, index, error, run (id, agent, agent_id) and all that evaluate can.`

// helpTool is a function because help describes the table that it is in.
func helpTool() Tool {
	return tool.Define(tool.Spec{
		Name: "help", ReadOnly: true, Example: `{"tool":"run_workflow"}`,
		Description: "Show the workspace's roots, and the arguments and an example of each workspace tool, or of one.",
	}, help)
}

type helpInput struct {
	Tool string `json:"tool,omitempty"`
}

type toolHelp struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Arguments   *tool.Schema    `json:"arguments"`
	Example     json.RawMessage `json:"example"`
}

type helpPage struct {
	Roots []workspace.Root `json:"roots"`
	// Warnings are about settings that were ignored.
	Warnings        []string   `json:"warnings,omitempty"`
	Tools           []toolHelp `json:"tools"`
	WorkflowFormat  string     `json:"workflow_format,omitempty"`
	WorkflowExample string     `json:"workflow_example,omitempty"`
}

func help(_ context.Context, c Call, in helpInput) (helpPage, error) {
	tools := Tools(c.Config.Tools)
	if in.Tool != "" {
		one, err := Find(c.Config.Tools, in.Tool)
		if err != nil {
			return helpPage{}, err
		}
		tools = []Tool{one}
	}
	page := helpPage{Roots: c.Workspace.Roots(), Warnings: c.Config.Warnings}
	for _, t := range tools {
		page.Tools = append(page.Tools, toolHelp{Name: t.Name, Description: t.Description, Arguments: t.Input, Example: json.RawMessage(t.Example)})
		if t.Name == RunWorkflow {
			page.WorkflowFormat, page.WorkflowExample = workflowFormat, ExampleWorkflow
		}
	}
	return page, nil
}
