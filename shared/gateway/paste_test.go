package gateway

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"perch/shared/base/fault"
)

const docsEntry = `{"url": "https://docs.example/mcp", "headers": {"X-Key": "k"}}`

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
		"a default":         strings.Replace(plain, `"k"`, `"${KEY:-k}"`, 1),
	} {
		servers, out, err := parsePaste(text, nil)
		if got := fmt.Sprint(servers, out.Needs, out.Skipped, err); got != "[{docs https://docs.example/mcp map[X-Key:k]  false false}] [] [] <nil>" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestPasteAsksForVariablesAndExplainsWhatItLeavesOut(t *testing.T) {
	text := `{"mcpServers": {
		"My Docs": {"url": "https://${env:HOST}/mcp", "headers": {"Authorization": "Bearer ${TOKEN}", "X-Team": "${input:team}"}},
		"files": {"command": "npx", "env": {"A": "${UNUSED}"}}, "odd": {"url": 7}}}`
	_, out, _ := parsePaste(text, map[string]string{"HOST": "docs.example"})
	if fmt.Sprint(out.Needs) != "[TOKEN team]" {
		t.Errorf("needs = %v", out.Needs)
	}
	servers, out, _ := parsePaste(text, map[string]string{"HOST": "docs.example", "TOKEN": `a"$1`, "team": "ops"})
	if got := fmt.Sprint(servers); got != `[{My-Docs https://docs.example/mcp map[Authorization:Bearer a"$1 X-Team:ops]  false false}]` {
		t.Errorf("servers = %s", got)
	}
	if got := fmt.Sprint(out.Skipped); !strings.Contains(got, "{files it is a stdio server") || !strings.Contains(got, "{odd url cannot be of type number}") {
		t.Errorf("skipped = %s", got)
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
