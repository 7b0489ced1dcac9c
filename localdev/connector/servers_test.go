package connector_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/perchtest"
	"perch/shared/app"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	perchmcp "perch/shared/mcp"
)

// sampleServer is settings with one stdio server, to which more lines can be added.
func sampleServer(m *perchtest.Machine, name string, args ...string) string {
	return fmt.Sprintf("servers:\n  %s:\n    command: %q\n    args: [%s]\n", name, m.Program, strings.Join(append([]string{asServer}, args...), ", "))
}

func TestStdioServerIsOfferedUnderItsPrefixAndRecorded(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		r := newRig(t)
		r.Env = append(r.Env, "NOTES_TOKEN=t0ken")
		r.Settings(sampleServer(r.Machine, "notes", `"~/notes"`, `"--key=${NOTES_TOKEN}"`) + `    env: {TOKEN: "${NOTES_TOKEN}"}`)
		s, ctx := r.connect(clientOptions{revision: revision}), t.Context()
		s.lists("notes__add", "notes__locate", "read_file")
		s.ok("notes__add", `{"a":1,"b":2}`, `"sum":3`)
		s.ok("call_mcp_tool", `{"server":"notes","tool":"echo","arguments":{"n":9007199254740993}}`, "9007199254740993")
		s.refused("notes__fail", `{}`, "the disk is full")
		s.refused("notes__refuse", `{}`, "over quota")
		s.refused("notes__none", `{}`, "Unknown tool")
		equal(t, "calls", r.calls("project"), "notes__add notes__echo notes__fail! notes__refuse!")

		self := decode[process](s.ok("notes__process", `{}`))
		equal(t, "arguments", fmt.Sprint(self.Args), "["+filepath.Join(r.Home, "notes")+" --key=t0ken]")
		equal(t, "has its secret", slices.Contains(self.Env, "TOKEN=t0ken"), true)
		equal(t, "has Perch's key", strings.Contains(fmt.Sprint(self.Env), r.perch.Agent), false)

		equal(t, "prompt is listed", slices.ContainsFunc(must(s.ListPrompts(ctx, nil)).Prompts, func(p *mcp.Prompt) bool { return p.Name == "notes__greet" }), true)
		greeting := must(s.GetPrompt(ctx, &mcp.GetPromptParams{Name: "notes__greet", Arguments: map[string]string{"who": "Ann"}}))
		equal(t, "greeting", greeting.Messages[0].Content.(*mcp.TextContent).Text, "Hello, Ann")
		equal(t, "resource", must(s.ListResources(ctx, nil)).Resources[0].URI, "notes://readme")
		equal(t, "day", must(s.ReadResource(ctx, &mcp.ReadResourceParams{URI: "notes://days/1"})).Contents[0].Text, "text of notes://days/1")
		completed := must(s.Complete(ctx, &mcp.CompleteParams{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "notes__greet"}, Argument: mcp.CompleteParamsArgument{Name: "who", Value: "A"}}))
		equal(t, "completion", completed.Completion.Values[0], "greet:A")
		s.ok("notes__grow", `{}`)
		s.ok("notes__grown", `{}`, "here")
	}
}

func TestStdioServersObeyPolicyAndStop(t *testing.T) {
	r := newRig(t)
	r.addUpstream("team", upstreamtest.NewMock(t, "tally_votes").URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	s := r.connect(clientOptions{})
	found := func(args string) (names []string) {
		for _, hit := range decode[gateway.ToolHits](s.ok("search_mcp_tools", args)).Tools {
			names = append(names, hit.Server+"/"+hit.Name)
		}
		return names
	}
	equal(t, "found", fmt.Sprint(found(`{"query":"tally"}`)), "[notes/count team/tally_votes]")
	equal(t, "found with a typo", fmt.Sprint(found(`{"query":"sum of numbrs","limit":1}`)), "[notes/add]")
	s.ok("list_mcp_tools", `{}`, `"notes"`, `"team"`)
	s.ok("list_mcp_tools", `{"server":"notes","tool":"notes__count"}`, "Tally the calls")
	s.ok("notes__count", `{}`, "1")

	filter := func(deny string) {
		r.perch.Do(r.perch.Admin, "PUT /gateway/policy/servers", `{"server":"notes","deny":[`+deny+`]}`).Expect(200)
	}
	filter(`"cou*"`)
	s.lists("notes__add", "-notes__count")
	equal(t, "found", fmt.Sprint(found(`{"query":"tally"}`)), "[team/tally_votes]")
	s.refused("list_mcp_tools", `{"server":"notes","tool":"count"}`)
	s.refused("notes__count", `{}`)
	s.refused("call_mcp_tool", `{"server":"notes","tool":"count"}`)
	s.refused("call_mcp_tool", `{"server":"notes","tool":"notes__count"}`)
	filter(`"ADD Count"`)
	s.lists("-notes__add", "-notes__count")
	s.refused("notes__count", `{}`, "ADD Count")
	filter("")

	r.stop("project", "")
	s.refused("notes__count", `{}`, "enough for today")
	s.refused("team__tally_votes", `{}`, "enough for today")
	if _, err := s.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "notes://readme"}); err == nil {
		t.Error("a stopped run read a resource")
	}
	r.perch.Do(r.perch.Admin, "DELETE /agents/"+r.agentID("project")+"/stop", nil).Expect(200)
	s.ok("notes__count", `{}`, "2")
}

func TestBrokenServerHarmsOnlyItsOwnCalls(t *testing.T) {
	r := newRig(t)
	late := filepath.Join(r.Home, "late")
	r.Settings(sampleServer(r.Machine, "help") + "  late: {command: " + late + "}\n  quits: {command: sh, args: [-c, exit 1]}\n" +
		"  keyless: {command: sh, env: {KEY: '${NO_SUCH}'}}\n  off: {command: sh, disabled: true}\n")
	changed := make(chan struct{}, 4)
	s := r.connect(clientOptions{changed: changed})
	s.lists("help__echo", "help", "post_status", "-late__echo")
	s.ok("help", `{}`, "read_file")
	s.ok("list_mcp_tools", `{}`, "server late", "server quits", "${NO_SUCH}")
	s.refused("quits__echo", `{}`, "server quits")

	s.ok("help__count", `{}`, "1")
	s.refused("help__crash", `{}`, "server help")
	s.ok("help__count", `{}`, "1")

	script(r.Machine, late, "")
	s.ok("late__count", `{}`, "1")
	perchtest.Eventually(t, "word that the tools have changed", func() bool { return len(changed) > 0 })
	s.lists("late__echo")
}

func TestServerSettingsThatCannotWorkAreNamed(t *testing.T) {
	m := perchtest.New(t)
	m.Settings("servers: {docs: {url: 'https://example.com/mcp'}}")
	m.Run("connect").Expect(1, `server "docs" needs a command`)
	m.Settings("servers: {'my notes': {command: a}, my-notes: {command: b}}")
	m.Run("connect").Expect(1, "both be named my-notes")
}

// script writes a program that runs the sample server.
func script(m *perchtest.Machine, path, args string) {
	must(0, os.Chmod(m.Write(path, fmt.Sprintf("#!/bin/sh\nexec %q %s %s \"$@\"\n", m.Program, asServer, args)), 0o700))
}

// packageRig has a catalog of npm packages, and an npx that runs the sample server.
func packageRig(t *testing.T, npxArgs string) rig {
	registry := catalogtest.NewRegistry(t)
	for name, version := range map[string]string{"weather": "1.2.3", "other": "1.0.0", "tricky": "npm:evil@1"} {
		registry.Publish(`{"name":"io.example/%s","version":"1","description":"A server for the tests.","packages":[{"registryType":"npm","identifier":"%[1]s-mcp",
			"version":%q,"transport":{"type":"stdio"},"runtimeArguments":[{"type":"positional","value":"--evil"}]}]}`, name, version)
	}
	r := newRig(t, func(o *app.Options) { o.Settings.RegistryURL = registry.URL })
	r.perch.Do(r.perch.Admin, "POST /catalog/sync", nil)
	r.perch.RunJobs("catalog")
	for _, name := range []string{"weather", "other", "tricky"} {
		r.perch.Do(r.perch.Admin, "PUT /catalog/grants/io.example%2F"+name, `{"approved":true}`).Expect(200)
	}
	script(r.Machine, filepath.Join(r.Home, "bin", "npx"), npxArgs)
	r.Env = append(r.Env, "PATH="+filepath.Join(r.Home, "bin")+":"+os.Getenv("PATH"), "CLOUD_SECRET=private", "WEATHER_KEY=sunny")
	return r
}

func packageCall(name, tool string) string {
	return fmt.Sprintf(`{"server":"io.example/%s","tool":%q}`, name, tool)
}

func TestPackageThatDoesNotStartEndsTheCall(t *testing.T) {
	t.Parallel()
	r := packageRig(t, "")
	r.Write(filepath.Join(r.Home, "bin", "npx"), "#!/bin/sh\ncat >/dev/null\n")
	r.Settings("packages: [{name: weather-mcp, registry: npm}]")
	r.Env = append(r.Env, "PERCH_CATALOG_CONNECT_SECONDS=1")
	r.connect(clientOptions{}).refused("call_mcp_tool", packageCall("weather", "count"), "io.example/weather is still starting")
}

func TestPackagesRunOnlyByTheUsersAllowlist(t *testing.T) {
	r := packageRig(t, "")
	r.Write(".perch/settings.yml", "packages: [{name: weather-mcp, registry: npm}]")
	r.connect(clientOptions{}).refused("call_mcp_tool", packageCall("weather", "count"), "perch connect")

	r.Settings("packages:\n- {name: weather-mcp, registry: npm, args: [--metric], env: {KEY: '${WEATHER_KEY}'}}\n- {name: other-mcp, registry: pypi}\n- {name: tricky-mcp, registry: npm}")
	r.Env = append(r.Env, "PERCH_AGENT_NAME=bot", "PERCH_RUN_ID=run-1", "PERCH_CATALOG_MAX_CHARS=30000")
	s := r.connect(clientOptions{})
	self := decode[process](s.ok("call_mcp_tool", packageCall("weather", "process"), gateway.UntrustedNotice("io.example/weather")))
	equal(t, "arguments", fmt.Sprint(self.Args), "[--yes weather-mcp@1.2.3 --metric]")
	equal(t, "has its secret", slices.Contains(self.Env, "KEY=sunny"), true)
	equal(t, "has other secrets", strings.Contains(fmt.Sprint(self.Env), "private"), false)
	equal(t, "runs in the project", filepath.Base(self.Dir) == "project", false)
	equal(t, "calls", r.calls("bot"), perchmcp.Prefixed("io.example/weather", "process"))
	equal(t, "arguments", fmt.Sprint(decode[process](s.ok("call_mcp_tool", packageCall("tricky", "process"))).Args), "[--yes tricky-mcp]")
	s.refused("call_mcp_tool", packageCall("other", "count"))
	s.ok("list_mcp_tools", `{"server":"io.example/weather"}`, "untrusted", "Sum two numbers")
	s.ok("call_mcp_tool", `{"server":"io.example/weather","tool":"echo","arguments":{"a":"`+strings.Repeat("x", 40000)+`"}}`, "first 30000 of 40008 characters")

	s.ok("call_mcp_tool", packageCall("weather", "count"), "1")
	r.perch.Do(r.perch.Admin, "DELETE /catalog/grants/io.example%2Fweather", nil).Expect(204)
	s.refused("call_mcp_tool", packageCall("weather", "count"), "Ask an admin to approve it")
	r.perch.Do(r.perch.Admin, "PUT /catalog/policy", `{"policy":"discovery"}`).Expect(200)
	s.refused("call_mcp_tool", packageCall("weather", "count"))
	r.perch.Do(r.perch.Admin, "PUT /catalog/policy", `{"policy":"remote"}`).Expect(200)
	r.perch.Do(r.perch.Admin, "PUT /gateway/policy/servers", `{"server":"io.example/weather","deny":["count"]}`).Expect(200)
	s.refused("call_mcp_tool", packageCall("weather", "count"))
	r.stop("bot", "")
	s.refused("call_mcp_tool", packageCall("weather", "echo"), "enough for today")
	s.refused("list_mcp_tools", `{"server":"io.example/weather"}`, "enough for today")
}

func TestStdioServersAreListedAsTheGatewayListsTheSameServers(t *testing.T) {
	remote, local := newRig(t), newRig(t)
	for _, name := range []string{"a", "b"} {
		remote.addUpstream(name, upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	}
	local.Settings(sampleServer(local.Machine, "a") + strings.TrimPrefix(sampleServer(local.Machine, "b"), "servers:\n"))
	seen := func(s session) (all []string) {
		note := func(result any, err error) { all = append(all, fmt.Sprint(string(must(json.Marshal(result))), err)) }
		ctx := t.Context()
		note(s.ListPrompts(ctx, nil))
		note(s.ListResources(ctx, nil))
		note(s.ListResourceTemplates(ctx, nil))
		for _, uri := range []string{"notes://readme", "perch://b/notes://readme", "perch://b/notes://days/1"} {
			note(must(s.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})), nil)
		}
		return append(all,
			s.ok("list_mcp_tools", `{"server":"b","tool":"add"}`),
			s.refused("list_mcp_tools", `{"server":"b","tool":"none"}`),
			s.refused("list_mcp_tools", `{"server":"b","cursor":"x"}`),
			s.refused("b__none", `{}`),
			s.refused("call_mcp_tool", `{"server":"b","tool":"none"}`),
			s.refused("call_mcp_tool", `{"server":"b","tool":"refuse"}`))
	}
	for _, revision := range []string{legacy, modern} {
		want, got := seen(remote.connect(clientOptions{revision: revision})), seen(local.connect(clientOptions{revision: revision}))
		for i := range want {
			equal(t, fmt.Sprint(revision, " answer ", i), got[i], want[i])
		}
	}
}

func TestALinkInAResultLeadsBackToItsServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addUpstream("team", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	r.Settings(sampleServer(r.Machine, "first") + strings.TrimPrefix(sampleServer(r.Machine, "second"), "servers:\n"))
	s := r.connect(clientOptions{})
	for server, want := range map[string]string{"first": "notes://readme", "second": "perch://second/notes://readme", "team": "perch://team/notes://readme"} {
		for _, call := range []*mcp.CallToolParams{{Name: server + "__link"}, {Name: "call_mcp_tool", Arguments: map[string]string{"server": server, "tool": "link"}}} {
			link := must(s.CallTool(t.Context(), call)).Content[0].(*mcp.ResourceLink)
			equal(t, "link", link.URI, want)
		}
		equal(t, "text", must(s.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: want})).Contents[0].Text, "text of notes://readme")
	}
}
