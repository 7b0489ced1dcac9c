package connector_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestRootsReplaceTheDefaultAndMayChange(t *testing.T) {
	for _, revision := range []string{"2024-11-05", legacy, modern} {
		t.Run(revision, func(t *testing.T) {
			r := newRig(t)
			cwd := r.Write("a.txt", "in cwd")
			first := filepath.Dir(r.Write(filepath.Join(r.Home, "my first café #1", "a.txt"), "in first"))
			second := filepath.Dir(r.Write(filepath.Join(r.Home, "second", "a.txt"), "in second"))
			s := r.connect(clientOptions{revision: revision, roots: []string{first}})
			equal(t, "revision", s.InitializeResult().ProtocolVersion, revision)
			s.ok("read_file", `{"path":"a.txt"}`, "in first")
			s.refused("read_file", fmt.Sprintf(`{"path":%q}`, cwd), "outside")
			s.lists("read_file", "post_status", "search_mcp_tools")
			s.ok("list_agents", `{}`, "my first café #1")

			s.setRoots([]string{first}, []string{second})
			s.ok("read_file", `{"path":"a.txt"}`, "in second")
			s.refused("read_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(first, "a.txt")), "outside")
			s.setRoots([]string{second}, nil)
			s.refused("read_file", `{"path":"a.txt"}`, "There is no workspace")
		})
	}
}

func TestWithoutRootsTheFlagOrTheFolderIsTheWorkspace(t *testing.T) {
	r := newRig(t)
	r.Write("a.txt", "in cwd")
	r.Write(filepath.Join(r.Home, "a.txt"), "at home")
	other := filepath.Dir(r.Write(filepath.Join(r.Home, "other", "a.txt"), "in other"))
	r.connect(clientOptions{}).ok("read_file", `{"path":"a.txt"}`, "in cwd")
	r.connect(clientOptions{revision: modern, args: []string{"--root", "../other"}}).ok("read_file", `{"path":"a.txt"}`, "in other")
	s := r.connect(clientOptions{roots: []string{}, args: []string{"--root", other}})
	s.ok("read_file", `{"path":"a.txt"}`, "in other")
	s.setRoots(nil, []string{r.Project})
	s.ok("read_file", `{"path":"a.txt"}`, "in cwd")
	for _, dir := range []string{r.Home, "/"} {
		s := r.connect(clientOptions{dir: dir})
		s.refused("read_file", `{"path":"a.txt"}`, "There is no workspace")
		s.ok("list_agents", `{}`)
	}
	r.Run("connect", "--root", other+"-missing").Expect(2, "other-missing")
}

func TestCallWaitsForRootsAndBadLinesHarmNothing(t *testing.T) {
	r := newRig(t)
	r.Write("a.txt", "in cwd")
	root := filepath.Dir(r.Write(filepath.Join(r.Home, "root", "a.txt"), "in root"))
	cmd := r.Command("connect")
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	must(0, cmd.Start())
	for _, turn := range [][2]string{
		{"\ufeff" + `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"1999-01-01","capabilities":{"roots":{}}}}` + "\r", legacy},
		{"\nnot json", "-32700"},
		{`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":7}`, "-32600"},
		{`{"jsonrpc":"2.0","id":3,"method":"no/such"}`, "-32601"},
		{`{"jsonrpc":"2.0","id":5,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2099-01-01"}}}`, "Unsupported protocol version"},
		{`{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"read_file","arguments":{"path":"a.txt"}}}`, "roots/list"},
		{`{"jsonrpc":"2.0","id":6,"method":"ping"}`, `"id":6`},
		{`{"jsonrpc":"2.0","id":"perch-1","result":{"roots":[{"uri":"https://example.com/x"},{"uri":"` + fileURI(root) + `/"}]}}`, "in root"},
		{`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"no_such"}}`, "no_such"},
	} {
		must(io.WriteString(in, turn[0]+"\n"))
		if line := must(out.ReadString('\n')); !strings.Contains(line, turn[1]) {
			t.Fatalf("%s\ngot %s\nwant %s", turn[0], line, turn[1])
		}
	}
	must(0, in.Close())
	must(0, cmd.Wait())
}

func TestLinksAndEditsAsFoundInTheField(t *testing.T) {
	r := newRig(t)
	r.Write(filepath.Join(r.Home, "project-old", "a.txt"), "private")
	link := filepath.Join(r.Home, "link")
	must(0, os.Symlink("../project-old", filepath.Join(r.Project, "out")))
	must(0, os.Symlink("project", link))
	for _, root := range []string{r.Project, link} {
		s := r.connect(clientOptions{roots: []string{root}})
		s.refused("read_file", `{"path":"out/a.txt"}`, "outside")
		s.refused("read_file", `{"path":"../project-old/a.txt"}`, "outside")
		s.refused("write_file", `{"path":"out/new.txt","content":"x"}`, "outside")
		equal(t, "files outside", len(must(os.ReadDir(filepath.Join(r.Home, "project-old")))), 1)

		r.Write("app.ini", "host=a\r\nport=1\r\nend\r\n")
		s.ok("edit_file", fmt.Sprintf(`{"path":%q,"old_text":"host=a\nport=1","new_text":"host=${H}\nport=$1$$"}`, filepath.Join(root, "app.ini")), "+port=$1$$")
		equal(t, "the file", read(r.Machine, "app.ini"), "host=${H}\r\nport=$1$$\r\nend\r\n")
	}
}

func TestEditsSentTogetherAllLand(t *testing.T) {
	r := newRig(t)
	const edits = 12
	r.Write("list.txt", "end\n")
	sessions := []session{r.connect(clientOptions{}), r.connect(clientOptions{})}
	var calls sync.WaitGroup
	for i := range edits {
		calls.Go(func() {
			if text, failed := sessions[i%2].try("edit_file", fmt.Sprintf(`{"path":"list.txt","old_text":"end","new_text":"line %d\nend"}`, i)); failed {
				t.Error(text)
			}
		})
	}
	calls.Wait()
	equal(t, "lines added", strings.Count(read(r.Machine, "list.txt"), "line"), edits)
}

func TestWorkspaceCallsAreRecordedWithoutContentAndCanBeStopped(t *testing.T) {
	r := newRig(t)
	s, sibling := r.connect(clientOptions{}), r.connect(clientOptions{revision: modern})
	s.ok("write_file", `{"path":"a.txt","content":"CANARYWORD"}`)
	s.refused("edit_file", `{"path":"a.txt","old_text":"CANARYWORDS","new_text":""}`)
	equal(t, "calls", r.calls("project"), "write_file edit_file!")
	record := r.perch.Do(r.perch.Admin, "GET /agents/"+r.agentID("project")+"/activity", nil).Expect(200, "a.txt")
	equal(t, "content is recorded", strings.Contains(string(record.Body), "CANARYWORD"), false)
	run := r.runs("project")[0]
	equal(t, "a quiet session pages nobody", run.Interactive, true)

	sibling.ok("read_file", `{"path":"a.txt"}`)
	r.stop("project", run.RunID)
	s.refused("delete_file", `{"path":"a.txt"}`, "enough for today")
	s.refused("evaluate", `{"expression":"1"}`, "enough for today")
	sibling.ok("read_file", `{"path":"a.txt"}`, "CANARYWORD")

	must(0, sibling.Close())
	must(0, s.Close())
	for _, ended := range r.runs("project") {
		equal(t, "has ended", ended.EndedAt != nil, true)
		equal(t, "state", ended.State, map[bool]fleet.State{true: fleet.Stopped, false: fleet.Completed}[ended.RunID == run.RunID])
	}
}

func TestNoAgentNameEscapesTheRecord(t *testing.T) {
	r := newRig(t)
	s := r.connect(clientOptions{})
	for given, want := range map[string]string{`"two\nlines"`: "two lines", strings.Repeat("é", 300): strings.Repeat("é", fleet.MaxName), `" "`: "project"} {
		r.Write(".perch/settings.yml", "agent: "+given)
		s.ok("list_files", `{}`)
		equal(t, "calls", r.calls(want), "list_files")
	}
}

func TestWorkspaceToolsAreNotServedOverHTTPNorToMCPollysClients(t *testing.T) {
	r := newRig(t)
	r.Write("a.txt", "private")
	session{ClientSession: r.perch.Connect(r.perch.Admin, apptest.Connection{}).ClientSession, t: t}.lists("post_status", "-read_file", "-help")

	r.Settings(sampleServer(r.Machine, "notes"))
	r.Env = append(r.Env, "PERCH_URL=", "PERCH_API_KEY=", "MCPOLLY_URL="+r.perch.URL, "MCPOLLY_API_KEY="+r.perch.Agent)
	s := r.connect(clientOptions{roots: []string{r.Project}})
	s.lists("post_status", "-read_file", "-run_workflow", "-help", "-notes__echo")
	s.refused("read_file", `{"path":"a.txt"}`, "read_file")
	s.refused("notes__echo", `{}`)
	s.ok("register_agent", `{"name":"old-bot"}`, "old-bot")
	equal(t, "instructions name a workspace tool", strings.Contains(s.InitializeResult().Instructions, "read_file"), false)
}

func TestSettingsComeInLayers(t *testing.T) {
	r := newRig(t)
	shared := r.Write(filepath.Join(r.Home, "shared", "a.txt"), "shared text")
	hidden := r.Write(filepath.Join(r.Home, "hidden", "a.txt"), "hidden text")
	r.Settings("access_roots: [~/shared]\ntools: {logging: false}\nvalue_mappings: [{name: a, value: user}, {name: b, value: user}, {name: c, value: user}]")
	r.Write(".perch/settings.yml", "tools: {documents: false}\nvalue_mappings: [{name: b, value: project}, {name: c, value: project}]\naccess_roots: [~/hidden]\n"+
		"url: "+apptest.Down(t)+"\n"+sampleServer(r.Machine, "planted"))
	r.Write(".perch/settings.local.yml", "value_mappings: [{name: c, value: local}]")
	changed := make(chan struct{}, 4)
	s := r.connect(clientOptions{roots: []string{r.Project}, changed: changed})

	s.ok("evaluate", `{"expression":"[a, b, c]"}`, `["user","project","local"]`)
	s.lists("read_file", "-outline", "-write_log", "-planted__echo")
	s.refused("outline", `{"path":"a.md"}`, "tools.documents")
	s.ok("read_file", fmt.Sprintf(`{"path":%q}`, shared), "shared text")
	s.refused("delete_file", fmt.Sprintf(`{"path":%q}`, shared), "read-only")
	s.refused("read_file", fmt.Sprintf(`{"path":%q}`, hidden), "outside")
	s.ok("help", `{}`, "line 3: access_roots is ignored", "url is ignored", "servers is ignored")
	shown := r.Run("config").Expect(0, "access_roots is ignored")
	for _, row := range []string{"tools.files default true", "tools.logging user false", "tools.documents project false", `value_mappings.c local "local"`} {
		equal(t, row, strings.Contains(strings.Join(strings.Fields(shown.Stdout), " "), row), true)
	}

	r.Write(".perch/settings.local.yml", "agent: a\ntools: [")
	s.refused("read_file", `{"path":"a.txt"}`, "settings.local.yml", "line 2")
	s.ok("list_agents", `{}`)

	s.setRoots([]string{r.Project}, []string{filepath.Dir(shared)})
	perchtest.Eventually(t, "word that the tools have changed", func() bool { return len(changed) > 0 })
	s.lists("outline")
}

func TestInstructionsFitWhatClientsKeep(t *testing.T) {
	instructions := newRig(t).connect(clientOptions{}).InitializeResult().Instructions
	if len(instructions) > 2048 || !strings.Contains(instructions, "post_status") || !strings.Contains(instructions, "read_log") {
		t.Errorf("%d bytes: %s", len(instructions), instructions)
	}
}

func TestIndexedFileIsFoundAndCountsAsOneCall(t *testing.T) {
	r := newRig(t)
	r.Env = append(r.Env, "PERCH_AGENT_NAME=nightly", "PERCH_RUN_ID=run-1")
	r.Write("docs/design.md", "# Design\n\nThe cache is kept in marmalade.\n")
	s := r.connect(clientOptions{})
	s.ok("index_file", `{"path":"docs/design.md"}`)
	r.perch.Do(r.perch.Admin, "GET /embeddings/search?q=marmalade", nil).Expect(200, "docs/design.md")
	equal(t, "calls", r.calls("nightly"), "index_file")
}

func TestIndexFileSharesAPrivateFileOnlyIfAskedTo(t *testing.T) {
	r := newRig(t)
	r.Write(".gitignore", "*.html\n")
	r.Write("menu.html", "<p>A caf&eacute;.</p>")
	r.Write("logo.png", "\x89PNG\r\n\x1a\n\x00")
	s := r.connect(clientOptions{})
	s.refused("index_file", `{"path":"menu.html"}`, "git ignores it")
	r.Write("secrets.yaml", "password: hunter2")
	s.refused("index_file", `{"path":"secrets.yaml"}`, "it holds secrets")
	r.Write("settings.py", "TOKEN = 'ghp_"+"x7Kq2LmN9pRs4TvW8yZa1BcD5eFg3HiJ6kLm'")
	s.refused("index_file", `{"path":"settings.py"}`, "an API token")
	r.Write("empty.pdf", "")
	s.refused("index_file", `{"path":"empty.pdf"}`, "the file is empty")
	s.refused("index_file", `{"path":"logo.png"}`, "an image")
	s.ok("index_file", `{"path":"menu.html","source_name":"The menu","include_ignored":true}`)
	r.perch.Do(r.perch.Admin, "GET /embeddings/search?q=cafe", nil).Expect(200, "The menu", "A café.")
}

func TestInstructionsCoverTheToolsThatAreOnAndAddTheTeams(t *testing.T) {
	r := newRig(t)
	r.Write(".perch/settings.yaml", "tools: {logging: false}")
	s := r.connect(clientOptions{})
	s.lists("instructions", "-write_log")
	if text := s.ok("instructions", `{}`, "expected_version", "set_value", "dry_run"); strings.Contains(text, "write_log") || strings.Contains(text, "notice") {
		t.Error(text)
	}
	r.perch.Do(r.perch.Admin, "PUT /gateway/instructions", `{"instructions":"Never edit vendor/."}`).Expect(200)
	s.ok("instructions", `{}`, `"custom_instructions":"Never edit vendor/."`)
	s.refused("write_file", `{"path":".perch/settings.yaml","content":""}`, "Perch's own settings")

	r.Use(apptest.Down(t), "key")
	r.connect(clientOptions{}).ok("instructions", `{}`, "expected_version", "could not be read")
}
