package toolkit

import (
	"context"
	"fmt"
	"strings"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/mcp/tool"
)

const (
	generalGuide = `Paths are relative to the first root, and none leads outside the roots. Each call is recorded on your run, without a file's content, ` +
		`and is refused once the run is stopped. help has each tool's arguments and an example.`
	filesGuide = `Find before you read: search_files gives paths and lines, and read_file takes a range of lines. Change part of a file with edit_file, ` +
		`and keep write_file for new files. Pass the version of your last read as expected_version, so that you overwrite nobody's change. ` +
		`Each write returns a diff, so you need not read the file again.`
	documentsGuide = `In Markdown, call outline, then read_section or replace_section with one of its headings. In JSON, YAML, TOML and front matter, ` +
		`use get_value and set_value, which keep comments and layout. Write a name that has dots as ["a.b"] to be sure that it is one key. ` +
		`index_file shares a file with the team, who find it with search_embeddings.`
	evaluateGuide = `Keep what a later session will need with set_state, and read it with evaluate, as state.KEY. ` +
		`evaluate also gives the project's settings and value_mappings: look there before you guess at a path or a name.`
	workflowsGuide = `Before a job of several steps, call list_workflows: the project may have one for it. ` +
		`Try it with run_workflow and dry_run first, since steps that have run are not undone.`
	loggingGuide = `Call read_log when you begin, to learn what earlier sessions decided, and write_log when you decide something that the files do not show.`
)

// instructionsTool is a function because it describes the table that it is in.
func instructionsTool() Tool {
	return tool.Define(tool.Spec{
		Name: "instructions", ReadOnly: true, Example: `{}`,
		Description: "Learn how to use the workspace tools together, and the team's own instructions. Call it before you first use them.",
	}, instructions)
}

type guide struct {
	Instructions string           `json:"instructions"`
	Roots        []workspace.Root `json:"roots"`
	Custom       string           `json:"custom_instructions,omitempty"`
	Notice       string           `json:"notice,omitempty"`
}

func instructions(ctx context.Context, c Call, _ struct{}) (guide, error) {
	paragraphs := []string{generalGuide}
	for _, g := range groups(c.Config.Tools) {
		if g.on {
			paragraphs = append(paragraphs, g.guide)
		}
	}
	out := guide{Instructions: strings.Join(paragraphs, "\n\n"), Roots: c.Workspace.Roots()}
	var err error
	if out.Custom, err = c.Host.CustomInstructions(ctx); err != nil {
		out.Notice = fmt.Sprintf("The team's own instructions could not be read, so call this again later: %v", err)
	}
	return out, nil
}

// Instructions introduce the tools that are listed, briefly: clients cut instructions at about 2 KB.
func Instructions(on config.Tools, lean bool) string {
	tools := Listed(on, lean)
	if len(tools) == 0 {
		return ""
	}
	if lean {
		return workflowsGuide
	}
	var text strings.Builder
	text.WriteString("These tools work on the user's files, by paths relative to the workspace. See instructions and help.")
	for _, t := range tools {
		fmt.Fprintf(&text, "\n%s %s", t.Name, t.Example)
	}
	return text.String()
}
