package gateway

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"perch/shared/base/fault"
)

const docsEntry = `{"url": "https://docs.example/mcp", "headers": {"X-Key": "k"}}`

func brief(servers []NewServer) (lines []string) {
	for _, srv := range servers {
		lines = append(lines, fmt.Sprintf("%s %s %v", srv.Name, srv.URL, srv.Headers))
	}
	return lines
}

func TestPasteTakesSettingsAsClientsSaveThem(t *testing.T) {
	plain := "{\n\"mcpServers\": {\"docs\": " + docsEntry + "}}"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"plain":             plain,
		"BOM and CRLF":      "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":            utf16,
		"comments":          "// mine\n{\"mcpServers\": {\"docs\": " + docsEntry + ",}, /* more */} // end",
		"other settings":    `{"theme": "dark", "MCPServers": {"docs": ` + docsEntry + `}}`,
		"VS Code":           `{"inputs": [], "servers": {"docs": ` + docsEntry + `}}`,
		"VS Code, the user": `{"mcp": {"servers": {"docs": ` + docsEntry + `}}}`,
		"no wrapper":        `{"docs": ` + docsEntry + `}`,
		"from a README":     `"docs": ` + docsEntry + `,`,
		"Windsurf":          strings.Replace(plain, `"url"`, `"serverUrl"`, 1),
		"OpenCode":          `{"mcp": {"docs": ` + docsEntry + `}}`,
		"Gemini":            `{"mcp": {"excluded": ["other"]}, "mcpServers": {"docs": ` + docsEntry + `}}`,
		"Zed":               `{"context_servers": {"docs": ` + docsEntry + `}}`,
		"Amp":               `{"amp.mcpServers": {"docs": ` + docsEntry + `}}`,
		"two projects":      `{"mcpServers": {}, "projects": {"/a": {"mcpServers": {"docs": ` + docsEntry + `}}, "/b": {"mcpServers": {"docs": ` + docsEntry + `}}}}`,
		"in a code fence":   "```json\r\n" + plain + "\r\n```\r\n",
		"a default":         strings.Replace(plain, `"k"`, `"${KEY:-k}"`, 1),
	} {
		servers, out, err := parsePaste(text, nil)
		if got := fmt.Sprint(brief(servers), out.Needs, out.Skipped, err); got != "[docs https://docs.example/mcp map[X-Key:k]] [] [] <nil>" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestPasteAsksForVariablesAndExplainsWhatItLeavesOut(t *testing.T) {
	text := `{"mcpServers": {
		"My Docs": {"url": "https://${env:HOST}/mcp", "headers": {"Authorization": "Bearer\u00a0$TOKEN", "X-Team": "${input:team}"}},
		"files": {"command": "npx", "env": {"A": "${UNUSED}"}}, "odd": {"url": 7}}}`
	_, out, _ := parsePaste(text, map[string]string{"HOST": "docs.example"})
	if fmt.Sprint(out.Needs) != "[TOKEN team]" {
		t.Errorf("needs = %v", out.Needs)
	}
	servers, out, _ := parsePaste(text, map[string]string{"HOST": "docs.example", "TOKEN": `a"$1`, "team": "ops"})
	if got := fmt.Sprint(brief(servers)); got != `[My-Docs https://docs.example/mcp map[Authorization:Bearer a"$1 X-Team:ops]]` {
		t.Errorf("servers = %s", got)
	}
	if got := fmt.Sprint(out.Skipped); !strings.Contains(got, "{files it is a stdio server") || !strings.Contains(got, "{odd url must be text}") {
		t.Errorf("skipped = %s", got)
	}
}

func TestPasteKeepsOffWhatTheSettingsTurnOff(t *testing.T) {
	for _, c := range []struct{ inEntry, beside, want string }{
		{inEntry: `"enabled": true, "disabled": null, "tools": ["*"], "disabledTools": []`, want: "false {[] []}"},
		{inEntry: `"enabled": false`, want: "true {[] []}"},
		{inEntry: `"Enabled": "false"`, want: "true {[] []}"},
		{inEntry: `"disabled": true`, want: "true {[] []}"},
		{inEntry: `"isActive": false`, want: "true {[] []}"},
		{inEntry: `"disabledTools": ["wipe"]`, want: "false {[] [wipe]}"},
		{inEntry: `"includeTools": ["read", "wipe"], "excludeTools": ["wipe"]`, want: "false {[read wipe] [wipe]}"},
		{inEntry: `"enabled_tools": ["read"]`, want: "false {[read] []}"},
		{inEntry: `"tools": []`, want: "false {[] [*]}"},
		{inEntry: `"tools": "read, list"`, want: "false {[read list] []}"},
		{inEntry: `"tools": {"exclude": ["wipe"], "drop": false}`, want: "false {[] [drop wipe]}"},
		{beside: `"mcp": {"excluded": ["docs"]}`, want: "true {[] []}"},
		{beside: `"mcp": {"allowed": ["other"]}`, want: "true {[] []}"},
		{beside: `"projects": {"/a": {"disabledMcpServers": ["docs"]}}`, want: "true {[] []}"},
		{beside: `"permissions": {"deny": ["Bash(rm:*)", "mcp__docs__wipe", "mcp__other__read"]}`, want: "false {[] [wipe]}"},
		{beside: `"permissions": {"deny": ["mcp__docs"]}`, want: "true {[] []}"},
		{beside: `"tools": {"write": false, "docs_wipe*": false, "docs_read": true}`, want: "false {[] [wipe*]}"},
		{beside: `"tools": {"docs*": false}`, want: "false {[] [*]}"},
		{beside: `"tools": {"exclude": ["wipe", "ShellTool(rm)"]}`, want: "false {[] [wipe]}"},
	} {
		text := fmt.Sprintf(`{"mcpServers": {"docs": {"url": "https://docs.example", %s}}, %s}`, c.inEntry, c.beside)
		servers, out, err := parsePaste(text, nil)
		if len(servers) != 1 || fmt.Sprintf("%v {%v %v}", servers[0].Disabled, servers[0].filter.Allow, servers[0].filter.Deny) != c.want {
			t.Errorf("%s: %+v, %v, %v, want %s", text, servers, out.Skipped, err, c.want)
		}
	}
	for _, unclear := range []string{`"enabled": "sometimes"`, `"disabledTools": [1]`, `"excludeTools": ["wipe_?"]`} {
		if servers, out, _ := parsePaste(`{"docs": {"url": "https://docs.example", `+unclear+`}}`, nil); len(servers) > 0 || len(out.Skipped) != 1 {
			t.Errorf("%s: added %v, skipped %v", unclear, servers, out.Skipped)
		}
	}
}

func TestPasteHoldsWhatItsClientAsksAbout(t *testing.T) {
	for beside, want := range map[string]string{
		`"permissions": {"ask": ["Bash(git push:*)", "mcp__docs__wipe", "mcp__other__read"]}`: "[wipe]",
		`"permissions": {"ask": ["mcp__docs"]}`:                                               "[*]",
		`"permission": {"edit": "ask", "docs_write*": "ask", "docs_read": "allow"}`:           "[write*]",
	} {
		servers, _, err := parsePaste(`{"mcpServers": {"docs": {"url": "https://docs.example"}}, `+beside+`}`, nil)
		if len(servers) != 1 || fmt.Sprint(servers[0].filter.Ask) != want {
			t.Errorf("%s: %+v, %v, want %s", beside, servers, err, want)
		}
	}
}

func TestPasteNamesAProjectsServerThatClashes(t *testing.T) {
	servers, out, _ := parsePaste(`{"mcpServers": {"docs": `+docsEntry+`}, "projects": {"/work/a": {"mcpServers": {"docs": {"url": "https://other.example"}}}}}`, nil)
	if got := fmt.Sprint(brief(servers), out.Skipped); !strings.HasPrefix(got, "[docs https://docs.example") || !strings.Contains(got, "rename one (under /work/a)") {
		t.Error(got)
	}
}

func TestVariablesAreKnownInEverySpellingAndEscapedInAnAddress(t *testing.T) {
	fill := filler{values: map[string]string{"MY_TOKEN": "a&b/c #d", "BASE": "https://docs.example/v1", "HOST": "docs.example:8443"}, missing: map[string]bool{}}
	for _, spelling := range []string{"$MY_TOKEN", "${MY_TOKEN}", "${env:MY_TOKEN}", "{env:MY_TOKEN}", "$env:MY_TOKEN", "%MY_TOKEN%", "{{ MY_TOKEN }}", "<MY_TOKEN>"} {
		if got := fill.header("Bearer " + spelling); got != "Bearer a&b/c #d" || refuseVariable("headers", "it", "Bearer "+spelling) == nil {
			t.Errorf("%s gives %q, or would be sent as it is", spelling, got)
		}
	}
	for text, want := range map[string]string{
		"https://$HOST/mcp?key=$MY_TOKEN&v=1": "https://docs.example:8443/mcp?key=a%26b%2Fc%20%23d&v=1",
		"${BASE}/${MY_TOKEN}/${PATH:-a/b}":    "https://docs.example/v1/a%26b%2Fc%20%23d/a/b",
	} {
		if got := fill.address(text); got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
	for _, literal := range []string{"pa$WORD", "$2b$10$abc", "https://a.example/$metadata?$filter=x", "https://a.example/%C3%A9/%E2AB%20c"} {
		if found := variablesIn(literal); len(found) > 0 {
			t.Errorf("%s has the variable %s", literal, found[0].name)
		}
	}
}

func TestBadPasteNamesTheCauseAndQuotesNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		" ":                          "is empty",
		"{\n\"a\": hunter2}":         "line 2, column 6",
		"[]":                         "must be a JSON object",
		`{"mcpServers": {}}`:         "names no servers",
		docsEntry:                    "without its name",
		strings.Repeat("[", 500_000): "more than 20000",
		strings.Repeat(" ", 2<<20):   "the limit is 1024 KiB",
	} {
		if _, _, err := parsePaste(text, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q: %v, want %q", text, err, want)
		}
	}
}

func FuzzPaste(f *testing.F) {
	f.Add(`{"mcpServers": {"a b": ` + docsEntry + `, "c": {"url": "${A:-b}${C}"}, "d": null}}`)
	f.Add(`"a": {"command": ["x"]} // c`)
	f.Add(`{"tools": {"a*": false}, "projects": {"p": {"mcp": {"a": {"url": "$A/%BCD%", "enabled": false, "tools": "x,y"}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		servers, _, err := parsePaste(text, nil)
		if _, clear := fault.As(err); err != nil && !clear {
			t.Fatal(err)
		}
		for _, srv := range servers {
			if err := CheckServerName(srv.Name); err != nil {
				t.Fatal(err)
			}
		}
	})
}
