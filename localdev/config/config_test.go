package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func env(pairs ...string) func(string) string {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// machine returns a home folder and a project with these three layers.
func machine(t *testing.T, user, project, local string) (Dirs, string) {
	t.Helper()
	dirs, dir := must(Locate(env("HOME", t.TempDir()))), t.TempDir()
	for path, text := range map[string]string{
		dirs.SettingsFile():                                user,
		filepath.Join(dir, ".perch", "settings.yml"):       project,
		filepath.Join(dir, ".perch", "settings.local.yml"): local,
	} {
		if err := WritePrivate(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	return dirs, dir
}

func TestFoldersFollowXDG(t *testing.T) {
	got := must(Locate(env("HOME", "/h", "XDG_DATA_HOME", "/d", "XDG_STATE_HOME", "relative", "PERCH_CONFIG_DIR", "~/c")))
	if want := (Dirs{Home: "/h", Config: "/h/c", Data: "/d/perch", State: "/h/.local/state/perch"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, err := Locate(env()); err == nil || !strings.Contains(err.Error(), "set HOME") {
		t.Errorf("without a home folder: %v", err)
	}
}

func TestLayersMergeMapsReplaceListsAndMergeMappingsByName(t *testing.T) {
	c := must(Load(machine(t,
		"api_key: secret\ntools: {files: false}\nteam: {tags: [a, b], lead: kim}\nvalue_mappings: [{name: docs, value: doc}, {name: out, value: dist}]",
		"tools: {logging: false}\nteam: {tags: [c]}\nvalue_mappings: [{name: docs, value: manual}]",
		"tools:\n  # files: true\nteam: {lead: sam}")))
	if want := (Tools{Documents: true, Evaluate: true, Workflows: true}); c.Tools != want {
		t.Errorf("tools = %+v", c.Tools)
	}
	if diff := cmp.Diff([]Mapping{{"docs", "manual"}, {"out", "dist"}}, c.ValueMappings); diff != "" {
		t.Error(diff)
	}
	shown := map[string]Value{}
	for _, v := range must(c.Values()) {
		shown[v.Key] = v
	}
	for _, want := range []Value{
		{"api_key", hidden, LayerUser}, {"daemon.port", json.Number("3000"), LayerDefault}, {"team.lead", "sam", LayerLocal},
		{"team.tags", []any{"c"}, LayerProject}, {"value_mappings.docs", "manual", LayerProject}, {"value_mappings.out", "dist", LayerUser},
	} {
		if diff := cmp.Diff(want, shown[want.Key]); diff != "" {
			t.Error(diff)
		}
	}
	if _, leaked := must(c.Public()).(map[string]any)["api_key"]; leaked {
		t.Error("expressions can read the key")
	}
}

func TestProjectCannotSetWhatIsTheUsers(t *testing.T) {
	clean := must(Load(machine(t, "", "", "")))
	for _, text := range []string{
		"url: http://other.example", "URL: http://other.example", "apiKey: k", "daemon: {port: 1}", "access-roots: [/]",
		"logging: {level: debug}", "hooks: {record_prompts: true}", "servers: {x: {command: sh}}", "packages: [{name: x}]",
		"base: &b {servers: {x: {command: sh}}}\n<<: *b", "name: &n url\n*n : http://other.example",
	} {
		c := must(Load(machine(t, "", text, text)))
		if diff := cmp.Diff(clean.Settings, c.Settings); diff != "" || len(c.Warnings) != 2 {
			t.Errorf("%q: warnings %q\n%s", text, c.Warnings, diff)
		}
	}
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"\ufeffagent: é\r\ntools:\r\n  files: false\r\n", "---\nAgent: é\nTOOLS: {Files: off}\n---\n",
		"\xff\xfea\x00g\x00e\x00n\x00t\x00:\x00 \x00\xe9\x00\n\x00t\x00o\x00o\x00l\x00s\x00:\x00\n\x00 \x00f\x00i\x00l\x00e\x00s\x00:\x00 \x00n\x00o\x00",
	} {
		if c := must(Load(machine(t, "", text, ""))); c.Agent != "é" || c.Tools.Files || len(c.Warnings) > 0 {
			t.Errorf("%q: %+v", text, c)
		}
	}
}

func TestValuesAreTakenAsTheirSettingNeeds(t *testing.T) {
	c := must(Load(machine(t, `{daemon: {port: "4000", auto_start: "false"}, logging: {level: "DEBUG"}, servers: {a: {command: x, args: [~, null, 1.10, on], env: {N: 007}}}}`, "", "")))
	if got := fmt.Sprint(c.Daemon, c.Logging, c.Servers["a"].Args, c.Servers["a"].Env); got != "{false 4000} {DEBUG} [~ null 1.10 on] map[N:007]" {
		t.Error(got)
	}
}

func FuzzProjectSetsNothingOfTheUsers(f *testing.F) {
	f.Add("Servers: {a: {command: x}}\n<<: {url: x, access-roots: [/]}\nagent: a\nvalue_mappings: [{name: a, value: 1}]")
	f.Fuzz(func(t *testing.T, text string) {
		merged := func(project string) (Settings, error) {
			c := Config{tree: &setting{}}
			err := errors.Join(c.add(File{Layer: LayerDefault}, []byte(defaults)), c.add(File{Layer: LayerProject}, []byte(project)))
			if err == nil {
				err = c.tree.node().Decode(&c.Settings)
			}
			c.Agent, c.Tools, c.ValueMappings = "", Tools{}, nil
			return c.Settings, err
		}
		if got, err := merged(text); err == nil && !reflect.DeepEqual(got, must(merged(""))) {
			t.Errorf("%+v", got)
		}
	})
}

func TestBrokenSettingsNameFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"agent: a\ntools:\n\tfiles: true":   "line 3",
		"agent: a\ntools: {files: perhaps}": "line 2",
		"agent: a\nagent: b":                "line 2",
		"value_mappings:\n- value: 1":       "line 2: a value mapping needs a name",
		"logging:\n  level: loud":           "line 2: logging takes a level",
		"- a":                               "line 1",
	} {
		_, err := Load(machine(t, text, "", ""))
		if err == nil || !strings.Contains(err.Error(), "settings.yml: "+want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestKeyGoesOnlyToItsOwnURL(t *testing.T) {
	dirs, _ := machine(t, "url: https://saved.example\napi_key: saved", "", "")
	for _, c := range []struct {
		env  []string
		want Endpoint
		err  string
	}{
		{nil, Endpoint{URL: "https://saved.example", Key: "saved", Source: FromSettings}, ""},
		{[]string{"PERCH_URL", "https://a.example/mcp/", "PERCH_API_KEY", "a", "MCPOLLY_URL", "https://b.example"}, Endpoint{URL: "https://a.example", Key: "a", Source: FromPerchEnv}, ""},
		{[]string{"MCPOLLY_URL", "https://b.example", "MCPOLLY_API_KEY", "b", "PERCH_API_KEY", "a"}, Endpoint{URL: "https://b.example", Key: "b", Source: FromMCPollyEnv}, ""},
		{[]string{"PERCH_URL", "https://SAVED.example/"}, Endpoint{URL: "https://saved.example", Key: "saved", Source: FromPerchEnv}, ""},
		{[]string{"PERCH_URL", "https://a.example", "MCPOLLY_API_KEY", "b"}, Endpoint{}, "no key or sign-in for https://a.example"},
		{[]string{"PERCH_API_KEY", "a"}, Endpoint{}, "without PERCH_URL"},
		{[]string{"PERCH_URL", "a.example", "PERCH_API_KEY", "a"}, Endpoint{}, "not an address"},
	} {
		got, err := Resolve(env(c.env...), dirs, AsAgent)
		if got != c.want || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q: got %+v, %v", c.env, got, err)
		}
	}
}

func TestDaemonIsFoundOnlyWhileItHoldsItsData(t *testing.T) {
	dirs, _ := machine(t, "", "", "")
	claim := must(ClaimData(t.Context(), dirs.Data))
	daemon := Daemon{URL: "http://127.0.0.1:4100", PID: 7, AdminKey: "admin", AgentKey: "agent"}
	if err := claim.Announce(daemon); err != nil {
		t.Fatal(err)
	}
	if agent, admin := must(Resolve(env(), dirs, AsAgent)), must(Resolve(env(), dirs, AsAdmin)); agent.Key != "agent" || admin.Key != "admin" {
		t.Errorf("got %+v and %+v", agent, admin)
	}
	if mode := must(os.Stat(filepath.Join(dirs.Data, daemonFile))).Mode(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	if _, err := ClaimData(t.Context(), dirs.Data); err == nil || !strings.Contains(err.Error(), daemon.URL) {
		t.Errorf("a second claim: %v", err)
	}
	if err := claim.Release(); err != nil {
		t.Fatal(err)
	}
	next := must(ClaimData(t.Context(), dirs.Data))
	t.Cleanup(func() { _ = next.Release() })
	if _, err := Resolve(env(), dirs, AsAgent); !errors.Is(err, ErrNoDaemon) || next.Previous != daemon {
		t.Errorf("before the next daemon listens: %v, previous %+v", err, next.Previous)
	}
}

func TestSavingTheEndpointKeepsTheRest(t *testing.T) {
	dirs, _ := machine(t, "# mine\nURL: http://old.example # home\ntools:\n  files: false\n", "", "")
	if err := SaveEndpoint(dirs, "https://new.example", "12345"); err != nil {
		t.Fatal(err)
	}
	want := "# mine\nURL: https://new.example # home\ntools:\n  files: false\napi_key: \"12345\"\n"
	if got := string(must(os.ReadFile(dirs.SettingsFile()))); got != want {
		t.Errorf("got %q", got)
	}
}

func TestSaveAnswerInPerchKeepsTheRestOfTheSettings(t *testing.T) {
	for before, want := range map[string]string{
		"":                               "hooks:\n  answer_in_perch: true\n",
		"hooks:\n":                       "hooks:\n  answer_in_perch: true\n",
		"hooks: {record_output: true}\n": "hooks: {record_output: true, answer_in_perch: true}\n",
		"hooks:\n  answer_in_perch: false # for now\nagent: shop\n": "hooks:\n  answer_in_perch: true # for now\nagent: shop\n",
	} {
		dirs := Dirs{Config: t.TempDir()}
		if err := errors.Join(os.WriteFile(dirs.SettingsFile(), []byte(before), 0o600), SaveAnswerInPerch(dirs, true)); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(dirs.SettingsFile()); string(got) != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}
