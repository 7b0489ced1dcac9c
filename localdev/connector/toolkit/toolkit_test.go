package toolkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit/jinja"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, jinja.WorkerArg) {
		jinja.Serve(os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bench is a workspace, with no connector behind its tools.
type bench struct {
	t      *testing.T
	dir    string
	dirs   config.Dirs
	engine *jinja.Engine
}

// newBench takes paths and their content in turn.
func newBench(t *testing.T, files ...string) bench {
	home := t.TempDir()
	b := bench{t, filepath.Join(home, "app"), must(config.Locate(func(name string) string { return map[string]string{"HOME": home}[name] })), jinja.New(time.Minute)}
	t.Cleanup(b.engine.Close)
	must(0, os.Mkdir(b.dir, 0o700))
	for file := range slices.Chunk(files, 2) {
		must(0, config.WritePrivate(filepath.Join(b.dir, file[0]), []byte(file[1])))
	}
	return b
}

type noPerch struct{ Host }

func (noPerch) CustomInstructions(context.Context) (string, error) {
	return "", errors.New("there is no Perch")
}

func (b bench) call(name, args string) (string, error) {
	settings := must(config.Load(b.dirs, b.dir))
	out, err := must(Find(settings.Tools, name)).Call(b.t.Context(), Call{
		Workspace: workspace.New([]string{b.dir}, b.dirs, settings.Settings), Config: settings, Dirs: b.dirs, Engine: b.engine, Host: noPerch{},
		Now: func() time.Time { return time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC) },
	}, json.RawMessage(args))
	if err != nil {
		return "error: " + err.Error(), err
	}
	return string(must(json.Marshal(out))), nil
}

// expect makes calls in order. Each is a tool, its arguments and a part of its
// result or, after "error: ", of its error.
func (b bench) expect(calls ...[3]string) {
	b.t.Helper()
	for _, c := range calls {
		want, fails := strings.CutPrefix(c[2], "error: ")
		if got, err := b.call(c[0], c[1]); (err != nil) != fails || !strings.Contains(got, want) {
			b.t.Errorf("%s %.200s\n got %.500s\nwant %s", c[0], c[1], got, c[2])
		}
	}
}

func (b bench) holds(path, want string) {
	b.t.Helper()
	if got := string(must(os.ReadFile(filepath.Join(b.dir, path)))); got != want {
		b.t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func TestReadingByLines(t *testing.T) {
	line := strings.Repeat("x", 1023) + "\n"
	b := newBench(t, "a.txt", "one\r\ntwo\r\nthree", "empty", "", "long.txt", strings.Repeat(line, 300), "wide.txt", strings.Repeat("x", 300<<10), "a.png", "\x89PNG\x00\x00", "huge", "")
	must(0, os.Truncate(filepath.Join(b.dir, "huge"), workspace.MaxFileBytes+1))
	b.expect([][3]string{
		{"read_file", `{"path":"a.txt","start_line":2,"end_line":2}`, `"content":"two\n","start_line":2,"end_line":2,"total_lines":3`},
		{"read_file", `{"path":"a.txt","start_line":"3","end_line":99}`, `"content":"three","start_line":3,"end_line":3`},
		{"read_file", `{"path":"empty"}`, `"content":""`},
		{"read_file", `{"path":"long.txt"}`, `"end_line":256,"total_lines":300,"truncated":true,"next_line":257`},
		{"read_file", `{"path":"long.txt","start_line":257}`, `"end_line":300,"total_lines":300,"version"`},
		{"read_file", `{"path":"a.txt","start_line":4}`, "error: has 3 lines"},
		{"read_file", `{"path":"a.txt","start_line":3,"end_line":2}`, "error: before start_line"},
		{"read_file", `{"path":"wide.txt"}`, "error: 256 KiB"},
		{"read_file", `{"path":"a.png"}`, "error: binary"},
		{"read_file", `{"path":"huge"}`, "error: 16 MiB"},
		{"read_file", `{"path":"."}`, "error: folder"},
		{"read_file", `{}`, "error: path"},
	}...)
}

func TestChangingListingAndSearchingFiles(t *testing.T) {
	b := newBench(t, ".gitignore", "out/\n", "out/a.go", "TODO\n", "a.go", "TODO one\nTODO two\n")
	var read fileLines
	must(0, json.Unmarshal([]byte(must(b.call("read_file", `{"path":"a.go"}`))), &read))
	edit := fmt.Sprintf(`{"path":"a.go","old_text":"one","new_text":"one more","expected_version":%q}`, read.Version)
	b.expect([][3]string{
		{"edit_file", `{"path":"a.go","old_text":"TODO","new_text":"DONE"}`, "error: 2 places"},
		{"edit_file", edit, `-TODO one\n+TODO one more`},
		{"edit_file", edit, "error: has changed since"},
		{"write_file", `{"path":"src/new/b.go","content":"todo three"}`, `"created":true`},
		{"search_files", `{"pattern":"todo","ignore_case":true,"limit":2}`, `"line":2,"text":"TODO two"}],"next_cursor":"1:src/new/b.go"`},
		{"search_files", `{"pattern":"todo","ignore_case":true,"cursor":"1:src/new/b.go"}`, `{"matches":[{"path":"src/new/b.go","line":1,"text":"todo three"}]}`},
		{"search_files", `{"pattern":"one|two"}`, "Set regex"},
		{"search_files", `{}`, "error: pattern is required"},
		{"list_files", `{"limit":2}`, `{"path":"a.go","type":"file","size":23}],"next_cursor":"src"`},
		{"list_files", `{"cursor":"src"}`, `{"entries":[{"path":"src","type":"folder"}]}`},
		{"list_files", `{"glob":"out/*.go","include_ignored":true}`, `{"entries":[{"path":"out/a.go"`},
		{"move_file", `{"from":"src/new/b.go","to":"a.go"}`, "error: already exists"},
		{"move_file", `{"from":"src/new","to":"lib"}`, `"lib"`},
		{"delete_file", `{"path":"lib"}`, "error: not empty"},
		{"delete_file", `{"path":"lib","recursive":true}`, `"deleted":"lib"`},
		{"delete_file", `{"path":".","recursive":true}`, "error: "},
	}...)
	b.holds("a.go", "TODO one more\nTODO two\n")
}

func TestDocumentsAsPeopleSaveThem(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"clean":   func(text string) string { return text },
		"windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "POST.MD", save("---\ntitle: Hi # kept\n---\n# One\n\nold\n\n# Two\n"), "a.json", save("{\n  // kept\n  \"b\": 1,\n  \"a\": [1, 2],\n}\n"),
				"a.yaml", save("b: 1 # kept\na: [1, 2]\n"), "a.toml", save("b = 1 # kept\na = [1, 2]\n"), "bad.yml", save("a: 1\nb: c: d\n"))
			b.expect([][3]string{
				{"outline", `{"path":"POST.MD"}`, `"line":8`},
				{"read_section", `{"path":"POST.MD","heading":"One"}`, `"content":"old"`},
				{"replace_section", `{"path":"POST.MD","heading":"One","content":"new"}`, "+new"},
				{"read_front_matter", `{"path":"POST.MD"}`, `"values":{"title":"Hi"}`},
				{"set_value", `{"path":"POST.MD","key":"title","value":"Hello"}`, "+title: Hello"},
				{"get_value", `{"path":"bad.yml"}`, "error: line 2"},
				{"replace_front_matter", `{"path":"POST.MD","content":"a: b: c"}`, "error: line"},
			}...)
			for _, path := range []string{"a.json", "a.yaml", "a.toml"} {
				b.expect([3]string{"get_value", `{"path":"` + path + `","key":"a[1]"}`, `"value":2`}, [3]string{"set_value", `{"path":"` + path + `","key":"b","value":7}`, `"changed":true`})
			}
			b.holds("POST.MD", save("---\ntitle: Hello # kept\n---\n# One\n\nnew\n\n# Two\n"))
			b.holds("a.json", save("{\n  // kept\n  \"b\": 7,\n  \"a\": [1, 2],\n}\n"))
			b.holds("a.yaml", save("b: 7 # kept\na: [1, 2]\n"))
			b.holds("a.toml", save("b = 7 # kept\na = [1, 2]\n"))
		})
	}
}

func TestPartOfADocumentTooLargeToReturnSaysWhatToDo(t *testing.T) {
	text := strings.Repeat("word ", 60<<10)
	newBench(t, "a.md", "# One\n"+text, "a.json", `{"big":"`+text+`","small":1}`).expect([][3]string{
		{"read_section", `{"path":"a.md","heading":"One"}`, "error: read_file"},
		{"get_value", `{"path":"a.json"}`, "error: Give the key"},
		{"get_value", `{"path":"a.json","key":"small"}`, `"value":1`},
	}...)
}

func TestExpressionsSeeSettingsAndStateButNoSecret(t *testing.T) {
	b := newBench(t, ".perch/settings.yml", "team: {name: blue}\nvalue_mappings:\n- {name: notes, value: '{{ workspace.name }}/{{ settings.team.name }}'}\n")
	must(0, config.WritePrivate(b.dirs.SettingsFile(), []byte("api_key: CANARY\nservers: {a: {command: a, env: {KEY: CANARY}}}")))
	b.expect([][3]string{
		{"evaluate", `{"expression":"notes"}`, `"app/blue"`},
		{"evaluate", `{"expression":"On {{ now }}: {{ n + 1 }}","variables":{"n":1}}`, `"On 2030-01-02T03:04:05Z: 2"`},
		{"evaluate", `{"expression":"'CANARY' in (settings | tojson)"}`, "false"},
		{"evaluate", `{"expression":"{% include '.perch/settings.yml' %}"}`, "error: "},
		{"evaluate", `{"expression":"state.build | default(1)"}`, `"result":1`},
		{"set_state", `{"key":"build","value":41}`, "41"},
		{"evaluate", `{"expression":"state.build + 1"}`, `"result":42`},
		{"set_state", `{"key":"big","value":"` + strings.Repeat("x", maxStateBytes) + `"}`, "error: state"},
	}...)
	other := b
	other.dir = t.TempDir()
	other.expect([3]string{"evaluate", `{"expression":"state"}`, `"result":{}`})
	b.expect([3]string{"set_state", `{"key":"build","value":null}`, "null"}, [3]string{"evaluate", `{"expression":"state"}`, `"result":{}`})
}

func TestLogKeepsLinesByLevelWithoutSecrets(t *testing.T) {
	newBench(t).expect([][3]string{
		{"read_log", `{}`, `{"entries":[]}`},
		{"write_log", `{"message":"first\nof two lines","level":"error"}`, "first"},
		{"write_log", `{"message":"sent password=hunter2hunter2"}`, `"message":"sent password=[`},
		{"read_log", `{"level":"warn"}`, `{"entries":[{"at":"2030-01-02T03:04:05Z","level":"error","message":"first\nof two lines"}]}`},
		{"read_log", `{"tail":1}`, `{"entries":[{"at":"2030-01-02T03:04:05Z","level":"info","message":"sent password=[`},
	}...)
}

func TestWorkflowsAreListedWithTheirFaults(t *testing.T) {
	newBench(t).expect([3]string{"list_workflows", `{}`, `{"workflows":[]}`})
	newBench(t, ".gitignore", ".perch\n", ".perch/workflows/a.yml", ExampleWorkflow, ".perch/workflows/a.YAML", "steps:\n- tool: a: b\n").expect([][3]string{
		{"list_workflows", `{}`, `"inputs":{"marker":{"type":"string","default":"TODO"}}`},
		{"list_workflows", `{}`, "a.YAML: line 2"},
		{"run_workflow", `{"name":"a"}`, "error: give the file's whole name"},
		{"run_workflow", `{"name":"../../a"}`, "error: Those there are"},
	}...)
}

func TestANumberThatAClientWouldShortenComesWithItsDigits(t *testing.T) {
	newBench(t, "a.json", `{"v": 3.10, "n": 2.5}`).expect([][3]string{
		{"get_value", `{"path":"a.json","key":"v"}`, `"value":3.10,"digits":"3.10"}`},
		{"get_value", `{"path":"a.json","key":"n"}`, `"value":2.5}`},
	}...)
}

// The examples name files that are not there, so each fails, but not for its arguments.
func TestHelpGivesEachToolAnExampleThatItTakes(t *testing.T) {
	b := newBench(t)
	var page struct {
		Tools []struct{ Name, Description string }
	}
	must(0, json.Unmarshal([]byte(must(b.call("help", `{}`))), &page))
	on := must(config.Load(b.dirs, "")).Tools
	for i, tool := range Tools(on) {
		if page.Tools[i].Name != tool.Name || !strings.Contains(Instructions(on, false), tool.Name) {
			t.Errorf("%s is not in help and the instructions", tool.Name)
		}
		if _, err := b.call(tool.Name, tool.Example); err != nil && !fault.Is(err, fault.KindNotFound) {
			t.Errorf("%s: %v", tool.Name, err)
		}
	}
	manual, err := os.ReadFile("../../../docs/toolkit.md")
	for _, tool := range Tools(on) {
		if !strings.Contains(string(manual), "`"+tool.Name+"`") {
			t.Error(errors.Join(err, fmt.Errorf("docs/toolkit.md lacks %s", tool.Name)))
		}
	}
}
