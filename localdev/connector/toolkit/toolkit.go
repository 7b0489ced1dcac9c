// Package toolkit is the table of tools that work on the user's own files.
// Only the connector offers them. It leaves roots, recording and stop requests
// to the connector, and every access to a file to package workspace.
package toolkit

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit/jinja"
	"perch/localdev/connector/toolkit/workflow"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/shared/mcp/tool"
)

// ExpressionTimeout is the time that one evaluation may take.
const ExpressionTimeout = 2 * time.Second

// Call is what a tool has to work with.
type Call struct {
	Workspace *workspace.Workspace
	Config    config.Config
	Dirs      config.Dirs
	Engine    *jinja.Engine
	Host      Host
	Now       func() time.Time
}

// Host is the connector, acting for the caller's run.
type Host interface {
	// Signature describes any tool of the connector.
	Signature(ctx context.Context, tool string) (workflow.Signature, error)
	// Index makes a file one of the Perch's documents.
	Index(ctx context.Context, file knowledge.Content) (knowledge.Upload, error)
	// CustomInstructions returns those that the Perch has for the key's workspace, or "".
	CustomInstructions(ctx context.Context) (string, error)
	// Begin starts the run of a workflow.
	Begin(ctx context.Context, workflow string) (Run, error)
}

// Run makes the steps of one workflow.
type Run interface {
	// Invoke calls any tool of the connector, just as the client would.
	Invoke(ctx context.Context, tool string, args json.RawMessage) (json.RawMessage, error)
	// Identity says under which agent and run the steps are recorded.
	Identity() Identity
	// Notes returns what approvers have said of the steps so far.
	Notes() []string
	End(ctx context.Context, err error)
}

// Identity is `run` in a workflow's expressions.
type Identity struct {
	ID      string `json:"id"`
	Agent   string `json:"agent"`
	AgentID string `json:"agent_id"`
}

// Tool is a tool of the toolkit.
type Tool = tool.Tool[Call]

// group is some tools that one setting turns off.
type group struct {
	name  string
	on    bool
	tools []Tool
	// guide says how its tools work together.
	guide string
}

func groups(on config.Tools) []group {
	return []group{
		{name: "files", on: on.Files, tools: fileTools(), guide: filesGuide},
		{name: "documents", on: on.Documents, tools: documentTools(), guide: documentsGuide},
		{name: "evaluate", on: on.Evaluate, tools: evaluateTools(), guide: evaluateGuide},
		{name: "workflows", on: on.Workflows, tools: workflowTools(), guide: workflowsGuide},
		{name: "logging", on: on.Logging, tools: logTools(), guide: loggingGuide},
	}
}

// aboutTools describe the others, and belong to no group.
func aboutTools() []Tool { return []Tool{helpTool(), instructionsTool()} }

// Tools returns the tools of the groups that are on and, if there are any, those that describe them.
func Tools(on config.Tools) []Tool {
	var tools []Tool
	for _, g := range groups(on) {
		if g.on {
			tools = append(tools, g.tools...)
		}
	}
	if len(tools) > 0 {
		tools = append(tools, aboutTools()...)
	}
	return tools
}

// Listed returns the tools to show a client. The lean list has only those that
// run workflows: a client with file tools of its own needs no others.
func Listed(on config.Tools, lean bool) []Tool {
	switch {
	case !lean:
		return Tools(on)
	case on.Workflows:
		return append(slices.Clone(workflowTools()), helpTool())
	}
	return nil
}

// LoadsFile reports whether a tool holds a whole file in memory, and waits for nothing else meanwhile.
func LoadsFile(name string) bool {
	isDocumentTool := slices.ContainsFunc(documentTools(), func(t Tool) bool { return t.Name == name })
	return isDocumentTool && name != "index_file" || slices.Contains([]string{"read_file", "write_file", "edit_file"}, name)
}

// Has reports whether a name is that of a tool here, on or off.
func Has(name string) bool {
	_, err := Find(config.Tools{}, name)
	return !fault.Is(err, fault.KindNotFound)
}

// Find returns a tool, or says which setting has turned it off.
func Find(on config.Tools, name string) (Tool, error) {
	for _, g := range groups(on) {
		i := slices.IndexFunc(g.tools, func(t Tool) bool { return t.Name == name })
		if i >= 0 && g.on {
			return g.tools[i], nil
		}
		if i >= 0 {
			return Tool{}, fault.Forbidden("%s is turned off by the setting tools.%s", name, g.name)
		}
	}
	for _, t := range aboutTools() {
		if t.Name == name {
			return t, nil
		}
	}
	return Tool{}, fault.NotFound("There is no workspace tool %.200q", name)
}
