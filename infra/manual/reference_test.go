package manual

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"perch/localdev/cli"
	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	"perch/localdev/server/daemon"
	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/shared/mcp/tool"
)

var update = flag.Bool("update", false, "rewrite the generated docs and the snapshots")

var roles = map[access.Permission]string{
	access.Read: "any", access.Report: "agent, admin", access.View: "viewer, admin", access.Act: "member, admin",
	access.Manage: "admin", access.Operate: "admin of `default`",
}

func TestReferenceMatchesTheCode(t *testing.T) {
	t.Setenv("COLUMNS", "120")
	perch := apptest.Start(t)
	everywhere := len(perch.Routes)
	daemon.Operator{Site: perch.Site}.Install()

	var page bytes.Buffer
	page.WriteString("# Reference\n\nThis page is made from the code, by `go test ./infra/manual -update`.\n")
	page.WriteString("\n## Commands\n\nEach has examples in its `--help`.\n\n```text\n")
	cli.Main(t.Context(), []string{"--help"}, &cli.Env{Getenv: func(string) string { return "" }, Stdout: &page, Stderr: &page})
	page.WriteString("```\n\n## MCP tools\n\nAt `/mcp`, and through `perch connect`. An argument with `?` is optional.\n\n| Tool | Arguments | When to call it |\n|---|---|---|\n")
	for _, t := range perch.Tools.Tools {
		writeTool(&page, t.Spec, t.Input)
	}
	page.WriteString("\n## Workspace tools\n\nThrough `perch connect` only.\n\n| Tool | Arguments | When to call it |\n|---|---|---|\n")
	for _, t := range toolkit.Tools(config.Tools{Files: true, Documents: true, Evaluate: true, Workflows: true, Logging: true}) {
		writeTool(&page, t.Spec, t.Input)
	}
	page.WriteString("\n## REST\n\nUnder `/api/v1`, with `Authorization: Bearer KEY`. `/api/v1/openapi.json` has every field.\n")
	writeRoutes(&page, perch.Routes[:everywhere])
	page.WriteString("\n`perch serve` has these too, and a WebSocket at `/events`.\n")
	writeRoutes(&page, perch.Routes[everywhere:])

	expectGenerated(t, filepath.Join(root, "docs/reference.md"), page.Bytes())
}

func writeTool(page *bytes.Buffer, spec tool.Spec, input *tool.Schema) {
	var arguments []string
	for _, name := range input.Required {
		arguments = append(arguments, "`"+name+"`")
	}
	for _, name := range slices.Sorted(maps.Keys(input.Properties)) {
		if !slices.Contains(input.Required, name) {
			arguments = append(arguments, "`"+name+"?`")
		}
	}
	fmt.Fprintf(page, "| `%s` | %s | %s |\n", spec.Name, strings.Join(arguments, ", "), strings.NewReplacer("|", `\|`, "\n", " ").Replace(spec.Description))
}

func writeRoutes(page *bytes.Buffer, routes []rest.Route) {
	page.WriteString("\n| Route | Key | Does |\n|---|---|---|\n")
	for _, r := range routes {
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", r.Pattern, roles[r.Need], r.Summary)
	}
}
