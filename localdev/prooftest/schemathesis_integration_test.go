//go:build integration

package prooftest

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/alert"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

// connecting are the operations that connect to an address that a request gave.
// A made-up address could be anyone's, so they get only the requests of
// TestIntegrationOperationsThatConnectGiveNo5xx. For that reason too, no job runs.
var connecting = []string{
	"POST /servers", "PATCH /servers/{name}", "POST /gateway/import", "POST /catalog/servers/{name}/add",
	"POST /alerts/{id}/test", "POST /alerts/history/{id}/resend",
}

func TestIntegrationSchemathesisGetsNo5xx(t *testing.T) {
	t.Parallel()
	const key = "an-admin-key-that-no-request-can-revoke"
	p := apptest.Start(t, withRegistry(t), func(o *app.Options) { o.Settings.AdminKey = key })
	f := furnish(t, p)
	for _, operation := range connecting {
		if !slices.ContainsFunc(p.Routes, func(r rest.Route) bool { return r.Pattern == operation }) {
			t.Fatalf("%s is no longer a route: list what has taken its place", operation)
		}
	}

	// A made-up id seldom gets past a 404, so these operations are given real ones.
	var known strings.Builder
	for paths, parameters := range map[string]string{
		`/agents/\{id\}`:       fmt.Sprintf(`"path.id" = %q`, f.agent),
		`/alerts/\{id\}`:       fmt.Sprintf(`"path.id" = %q`, f.rule),
		`/policy/keys/\{id\}`:  fmt.Sprintf(`"path.id" = %q`, f.key),
		`/errors/groups/`:      fmt.Sprintf(`"path.fingerprint" = %q`, f.group),
		`v1/servers/`:          `"path.name" = "sample"`,
		`/embeddings/sources/`: `"path.name" = "runbook", "query.source_type" = "note"`,
		`/catalog/[a-z]+/\{`:   `"path.name" = "io.test/weather"`,
		`v1/(status|errors|tool-calls|stop-signal)$`: `"header.X-Perch-Agent" = "generated", "query.agent" = "generated"`,
	} {
		fmt.Fprintf(&known, "[[operations]]\ninclude-path-regex = '%s'\nparameters = { %s }\n", paths, parameters)
	}

	// The first pass leaves out what would delete the things that those ids name.
	// Neither begins a restore, until whose end every request rightly gets 503.
	for _, pass := range []struct{ name, config, phases, examples, spared string }{
		{"real ids", known.String(), "coverage,fuzzing", "15", "^DELETE |/restores"},
		{"made-up ids", "", "fuzzing", "8", "^POST /restores$"},
	} {
		t.Run(pass.name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "schemathesis.toml"), []byte(pass.config), 0o600))
			cmd := exec.CommandContext(t.Context(), awstest.Need(t, "PERCH_TEST_SCHEMATHESIS"), "run", p.URL+v1.Prefix+"/openapi.json",
				"--header", "Authorization: Bearer "+key, "--checks", "not_a_server_error,response_schema_conformance",
				"--phases", pass.phases, "--max-examples", pass.examples, "--seed", "1", "--generation-database", "none",
				"--suppress-health-check", "all", "--request-timeout", "60", "--max-redirects", "0", "--no-shrink", "--no-color")
			selected, spared := 0, regexp.MustCompile(pass.spared)
			for _, route := range p.Routes {
				if method, path := route.MethodAndPath(); slices.Contains(connecting, route.Pattern) || spared.MatchString(route.Pattern) {
					cmd.Args = append(cmd.Args, "--exclude-name", method+" "+path)
				} else {
					selected++
				}
			}
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
			output, err := cmd.CombinedOutput()
			tested := fmt.Sprintf("Tested: %d\n", selected)
			if t.Logf("%s", output); err != nil || !strings.Contains(string(output), tested) {
				t.Errorf("want success and %q: %v", tested, err)
			}
		})
	}
}

func TestIntegrationOperationsThatConnectGiveNo5xx(t *testing.T) {
	p := apptest.Start(t, withRegistry(t))
	f := furnish(t, p)
	send := func(request string, body any) {
		if reply := p.Do(p.Admin, request, body); reply.Status >= http.StatusInternalServerError {
			t.Errorf("%s %.200v: %d %s", request, body, reply.Status, reply.Body)
		}
	}
	good, bad := upstreamtest.NewMock(t, "measure").URL, hangingUp(t)
	odd := []string{"", " ", "\x00", "é\r\n", "%zz", "{x}", "${X}", "a/b", strings.Repeat("x", 70_000)}
	urls := append([]string{good, good + "/%zz", good + "?\x7f", bad, strings.Replace(bad, "http", "https", 1), "http://127.0.0.1:99999", "http://", "ftp://127.0.0.1", p.URL, p.URL + "/mcp"}, odd...)
	for i, url := range urls {
		send("POST /servers", gateway.NewServer{Name: word(i), URL: url})
		send("PATCH /servers/sample", gateway.Edit{URL: &url})
		send("POST /gateway/import", rest.ClientSettings{Settings: fmt.Sprintf(`{"mcpServers":{"pasted%d":{"url":%q}}}`, i, url)})
		send("PATCH /alerts/"+f.rule, alert.Fields{URL: &url})
		send("POST /alerts/"+f.rule+"/test", nil)
	}
	for i, text := range odd {
		send("POST /servers", gateway.NewServer{Name: text, URL: good})
		send("POST /servers", gateway.NewServer{Name: "a" + word(i), URL: good, Headers: map[string]string{text: "v"}})
		send("POST /servers", gateway.NewServer{Name: "b" + word(i), URL: good, Headers: map[string]string{"X-Token": text}, Instructions: text})
		send("PATCH /servers/sample", gateway.Edit{URL: &good, Headers: map[string]string{"X-Token": text}, Instructions: &text})
		send("POST /gateway/import", rest.ClientSettings{Settings: text})
		send("POST /catalog/servers/"+publicServer+"/add", map[string]string{"name": text})
	}
	for _, operation := range connecting {
		for _, id := range []string{f.delivery, f.rule, "sample", publicServer, "%00", strings.Repeat("x", 3000)} {
			for _, body := range []string{"", "null", "[]", "{}", "{", `{"name":1,"url":[],"headers":{"a":null},"settings":{}}`} {
				send(strings.NewReplacer("{id}", id, "{name}", id).Replace(operation), body)
			}
		}
	}
}
