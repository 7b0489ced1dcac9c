//go:build integration

package limittest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	"perch/localdev/connector/toolkit/workspace"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/mcp"
)

// connector is perch connect, on its own local Perch.
type connector struct {
	*process
	*perchtest.Machine
	in  io.Writer
	out *bufio.Reader
}

func startConnector(t testing.TB) *connector {
	m := perchtest.New(t).Build()
	m.Serve()
	cmd := m.Command("connect")
	c := &connector{Machine: m, in: apptest.Must(cmd.StdinPipe()), out: bufio.NewReader(apptest.Must(cmd.StdoutPipe()))}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	c.process = underCap(t, cmd.Process.Pid)
	return c
}

func (c *connector) ask(request raw) ([]byte, error) {
	if _, err := io.WriteString(c.in, request+"\n"); err != nil {
		return nil, err
	}
	return c.out.ReadBytes('\n')
}

func (c *connector) call(what, tool string, args raw) bool {
	return c.measure(tool+" "+what, func() outcome {
		reply, err := c.ask(toolCall(tool, args))
		if err != nil {
			return outcome{failure: err}
		}
		return toolOutcome(reply)
	})
}

// tools lists the connector's own, each with the arguments of its example.
func (c *connector) tools() (own []listedTool, examples map[string]members) {
	reply, _ := c.ask(listTools)
	examples = map[string]members{}
	for _, tool := range toolkit.Tools(apptest.Must(config.Load(c.Dirs, "")).Tools) {
		examples[tool.Name] = members{}
		for name, value := range mcp.ObjectOf(json.RawMessage(tool.Example)) {
			examples[tool.Name][name] = raw(value)
		}
	}
	own = slices.DeleteFunc(toolsIn(c.t, reply), func(tool listedTool) bool { return examples[tool.Name] == nil })
	if len(own) != len(examples) {
		c.t.Fatalf("the connector lists %d of its %d tools", len(own), len(examples))
	}
	return own, examples
}

// arguments gives each tool its worst, on the small files that the examples name.
func (c *connector) arguments() {
	tools, examples := c.tools()
	for _, tool := range tools {
		usual := func() members {
			for path, content := range map[string]string{
				"a.md": "---\na: 1\n---\n# Install\nText.\n", "src/main.go": strings.Repeat("// TODO\n", 99), "app.ini": "port=80\n", "draft.md": "", "notes/old.md": "",
				"notes/plan.md": "", "package.json": `{"scripts":{"test":1}}`, "config.yml": "servers:\n  - port: 1\n",
				".perch/workflows/todo-report.yml": "inputs: {marker: {}, a: {}}\nsteps: [{tool: help}]",
			} {
				c.Write(path, content)
			}
			_ = os.RemoveAll(filepath.Join(c.Project, "docs")) // where the example moves a file
			return examples[tool.Name]
		}
		send := func(what string, args raw) bool { return c.call(what, tool.Name, args) }
		attack{send: send, usual: usual, resolve: inPlace, largest: workspace.MaxFileBytes - 100}.run(tool.InputSchema)
		if send("past the request's limit", usual().with("unknown", textOf("", 35<<20)).json()) {
			c.t.Errorf("%s took 35 MiB", tool.Name)
		}
	}
	if !c.call("the largest file, all escaped", "write_file", `{"path":"lines.txt","content":"`+strings.Repeat(`\n`, workspace.MaxFileBytes)+`"}`) {
		c.t.Error("write_file refused a file inside its limit")
	}
}

// file is a shape that costs some parser or tool the most.
type file struct {
	name, content string
	// key leads to a small value. If it is given, the file is inside the limits, and must be read and changed.
	key string
}

// filling repeats a unit between two ends, to nearly the largest size.
func filling(start, unit, end string) string {
	return start + strings.Repeat(unit, (workspace.MaxFileBytes-1000-len(start)-len(end))/len(unit)) + end
}

// manyKeys has n keys in one object.
func manyKeys(extension string, n int) file {
	content := map[string]func() string{
		"json": func() string { return "{\n" + numbered(n, "  \"k%d\": 1,\n") + "}" },
		"yaml": func() string { return numbered(n, "k%d: 1\n") },
		"toml": func() string { return numbered(n, "k%d = 1\n") },
	}[extension]()
	return file{name: "keys." + extension, content: content, key: "k7"}
}

func dataFiles() []file {
	return []file{
		manyKeys("json", 900_000), manyKeys("yaml", 460_000), manyKeys("toml", 999_000),
		{name: "objects.json", content: filling("[", "{},", "0]"), key: "[5000000]"},
		{name: "deep.json", content: filling(strings.Repeat("[", 199), "0,", "0"+strings.Repeat("]", 199)), key: strings.Repeat("[0]", 199)},
		{name: "too-deep.json", content: filling("", "[", "")},
		{name: "broken.json", content: filling("[", "0,", "")},
		{name: "documents.yaml", content: strings.Repeat("---\na: 1\n", 230_000), key: "[7].a"},
		{name: "script.yaml", content: filling("a: |\n", "  # a line of a script\n", "b: 1\n"), key: "b"},
		{name: "flow.yaml", content: "[" + strings.Repeat("{a},", 249_000) + "]"},
		{name: "too-many.yaml", content: filling("", "- 0\n", "")},
		{name: "aliases.yaml", content: "a: &a [" + strings.Repeat("0,", 1000) + "]\nb: [" + strings.Repeat("*a,", 400_000) + "]"},
		{name: "broken.yaml", content: numbered(460_000, "k%d: 1\n") + "z: *none"},
		{name: "tables.toml", content: numbered(199_000, "[t%d]\na = 1\n"), key: "t7.a"},
		{name: "array.toml", content: "a = [" + strings.Repeat("0,", 999_000) + "]", key: "a[7]"},
		{name: "dotted.toml", content: numbered(4900, "[t%d"+strings.Repeat(".a", 198)+"]\n")},
		{name: "too-many.toml", content: filling("a = [", "0,", "]")},
	}
}

func markdownFiles() []file {
	const start = "# Install\nText.\n"
	return []file{
		{name: "prose.md", content: filling(start+"# Rest\n", "A paragraph of prose, about as long as people write a line of one in Markdown.\n\n", "")},
		{name: "headings.md", content: start + "# " + strings.Repeat("Long ", 1<<20) + "\n" + numbered(499_000, "## h%d\n")},
		{name: "items.md", content: start + "# Rest\n" + strings.Repeat("- a\n", 166_000)},
		{name: "nested.md", content: start + "# Rest\n" + strings.Repeat("- ", 200) + "a" + strings.Repeat("\n", 7000)},
		{name: "links.md", content: start + "# Rest\n" + numbered(499_000, "[l%d]: /a\n")},
		{name: "too-many.md", content: filling(start, "#\n", "")},
		{name: "front.md", content: "---\n" + numbered(460_000, "k%d: 1\n") + "---\n" + start},
	}
}

func textFiles() []file {
	return []file{
		{name: "lines.txt", content: filling("port=80\n", "\n", "port=80")},
		{name: "words.txt", content: filling("", "a ", "")},
		{name: "matches.txt", content: filling("", "port=80 TODO FIXME and many more words\n", "")[:14<<20]},
		{name: "mixed.txt", content: filling("port=80\r\n", "\n", "")},
		{name: "utf16.txt", content: filling("\xff\xfe", "\x2d\x4e", "")},
		{name: "too-large.txt", content: strings.Repeat("a", workspace.MaxFileBytes+1)},
	}
}

// files gives each tool that takes a path the worst files of the kind that its example names.
func (c *connector) files() {
	tools, examples := c.tools()
	for _, tool := range tools {
		if tool.InputSchema.Properties["path"] == nil {
			continue
		}
		example, shapes := examples[tool.Name], textFiles
		if tool.InputSchema.Properties["key"] != nil {
			shapes = dataFiles
		} else if example["path"] == `"a.md"` {
			shapes = markdownFiles
		}
		for _, f := range shapes() {
			path := c.Write(f.name, f.content)
			args := example.with("path", quote(f.name)).with("glob", `""`).with("replace_all", "true")
			if f.key != "" {
				args = args.with("key", quote(f.key))
			}
			if !c.call(f.name, tool.Name, args.json()) && f.key != "" {
				c.t.Errorf("%s refused %s, which is inside its limits", tool.Name, f.name)
			}
			_ = os.Remove(path)
		}
	}
}

// projectFiles are those that tools read unasked.
func (c *connector) projectFiles() {
	const workflow = ".perch/workflows/heavy.yml"
	c.Write("page.txt", strings.Repeat(wordy+"\n", 6000))
	for _, read := range []struct{ what, path, content, tool, args string }{
		{"own keys", ".perch/settings.yml", numbered(90_000, "k%d: 1\n"), "evaluate", `{"expression":"settings.k7"}`},
		{"unknown keys", ".perch/settings.yml", "tools:\n" + numbered(80_000, " k%d: 1\n"), "help", `{}`},
		{"a map for a text", ".perch/settings.yml", "agent:\n" + numbered(80_000, " k%d: 1\n"), "help", `{}`},
		{"mappings", ".perch/settings.yml", "value_mappings:\n" + numbered(30_000, "- {name: k%d, value: 1}\n"), "evaluate", `{"expression":"k7"}`},
		{"ignore rules", ".gitignore", numbered(49_000, "**/k%d/*.o\n"), "list_files", `{"recursive":true}`},
		{"too many ignore rules", ".gitignore", filling("", "a\n", ""), "list_files", `{"recursive":true}`},
		{"alternatives", strings.Repeat("a", 60), "", "list_files", `{"glob":"` + strings.Repeat("{a,a}", 50) + `b"}`},
		{"kept results", workflow, "steps:\n" + numbered(4000, "- {id: s%d, tool: read_file, with: {path: page.txt}}\n"), "run_workflow", `{"name":"heavy"}`},
		{"long previews", workflow, "steps:\n" + strings.Repeat("- {tool: help, with: {tool: \"{{ 'a' * 999999 }}\"}}\n", 1000), "run_workflow", `{"name":"heavy","dry_run":true}`},
		{"many inputs", workflow, "inputs:\n" + numbered(20_000, " k%d: {}\n"), "list_workflows", `{}`},
	} {
		path := c.Write(read.path, read.content)
		c.call("with "+read.what, read.tool, read.args)
		_ = os.Remove(path)
	}
}

// parallel makes calls without waiting, as a client does when a model asks for several.
func (c *connector) parallel() {
	const calls = 20
	c.Write("wide.txt", filling("", wordy+"\n", ""))
	c.measure("20 reads and 20 writes of the largest file at once", func() outcome {
		go func() {
			for i := range 2 * calls {
				request := toolCall("read_file", `{"path":"wide.txt"}`)
				if i >= calls {
					request = toolCall("write_file", `{"path":"out.txt","content":`+textOf("", workspace.MaxFileBytes)+"}")
				}
				_, _ = io.WriteString(c.in, strings.Replace(request, `"id":1`, fmt.Sprint(`"id":`, i), 1)+"\n") // a failure shows in the replies
			}
		}()
		for range 2 * calls {
			reply, err := c.out.ReadBytes('\n')
			if got := toolOutcome(reply); got != (outcome{}) {
				return outcome{failure: errors.Join(err, got.failure, errors.New(got.refusal))}
			}
		}
		return outcome{}
	})
}

func TestIntegrationEveryWorkspaceToolAnswersItsWorstInputUnderTheCap(t *testing.T) {
	for name, cases := range map[string]func(*connector){
		"arguments": (*connector).arguments, "files": (*connector).files, "project": (*connector).projectFiles, "parallel": (*connector).parallel,
	} {
		t.Run(name, func(t *testing.T) { cases(startConnector(t)) })
	}
}

func BenchmarkWorstWorkspaceCalls(b *testing.B) {
	for name, cases := range map[string]func(*connector){"arguments": (*connector).arguments, "files": (*connector).files} {
		b.Run(name, func(b *testing.B) {
			c := startConnector(b)
			for b.Loop() {
				cases(c)
			}
			c.report(b)
		})
	}
}

// Linear time gives a ratio of 4.
func BenchmarkFourTimesTheKeys(b *testing.B) {
	const keys, repeats = 100_000, 3
	c := startConnector(b)
	cpuFor := func(tool string, f file) float64 {
		before := c.cpu()
		for range repeats {
			c.Write(f.name, f.content)
			if !c.call(f.name, tool, members{"path": quote(f.name), "key": quote(f.key), "value": "2"}.json()) {
				b.Fatalf("%s refused %s", tool, f.name)
			}
		}
		return (c.cpu() - before).Seconds() / repeats
	}
	for b.Loop() {
		for _, format := range []string{"json", "yaml", "toml"} {
			for _, tool := range []string{"get_value", "set_value"} {
				few, many := cpuFor(tool, manyKeys(format, keys)), cpuFor(tool, manyKeys(format, 4*keys))
				b.ReportMetric(many, tool+"-"+format+"-cpu-s")
				b.ReportMetric(many/few, tool+"-"+format+"-ratio")
			}
		}
	}
}
