package setup

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	serverName  = "perch"
	mcpollyName = "mcpolly"
	// hookTimeout, in seconds, is a backstop: a hook ends itself within one. Codex allows no more for SessionEnd.
	hookTimeout = 3
)

// AllowedTools may run without a prompt: they report on the caller's own work, or
// search. Tools that stop agents, change documents, touch files or reach other servers still ask.
var AllowedTools = []string{
	"register_agent", "post_status", "post_error", "post_tool_call", "check_stop_signal",
	"search_embeddings", "list_embedding_sources", "search_mcp_servers", "search_mcp_tools",
}

const instructions = `## Perch

Perch shows this session to the team. Hooks already record the session and each tool call, so do not call ` + "`post_tool_call`" + `.

- At a milestone, call ` + "`post_status`" + ` with one line on what you are doing. When something blocks you, call ` + "`post_error`" + `. Both take the id that ` + "`register_agent`" + ` gives for the name of the project folder.
- Before you design or decide something, look for the team's documents with ` + "`search_embeddings`" + `.
- If a reply has ` + "`stop_requested: true`" + `, or a tool is refused because the run was stopped, stop and tell the user why.
`

// part is one addition to a JSON file, and its inverse.
type part struct{ install, remove func(*jsonFile) }

func jsonParts(path, purpose string, parts ...part) file {
	return file{
		path:    path,
		purpose: purpose,
		install: func(text string) (string, error) {
			return editJSON(text, func(f *jsonFile) {
				for _, p := range parts {
					p.install(f)
				}
			})
		},
		remove: func(text string) (string, error) {
			return editJSON(text, func(f *jsonFile) {
				for _, p := range slices.Backward(parts) {
					p.remove(f)
				}
			})
		},
	}
}

type server struct {
	Type    string   `json:"type,omitempty"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func runsConnect(args []string) bool { return len(args) > 0 && args[0] == "connect" }

// serverFile keeps Perch's entry in the object of servers named group. An
// entry that already runs the connector keeps its other arguments and settings.
func (o Options) serverFile(path, group, kind string) file {
	f := jsonParts(path, "MCP server", part{
		install: func(f *jsonFile) {
			if runsConnect(decode[server](f.find(group, serverName)).Args) {
				f.set(o.Program, group, serverName, "command")
			} else {
				f.set(server{Type: kind, Command: o.Program, Args: []string{"connect"}}, group, serverName)
			}
			if o.ReplaceMCPolly {
				f.remove(group, mcpollyName)
			}
		},
		remove: func(f *jsonFile) { f.remove(group, serverName) },
	})
	f.hasMCPolly = func(text string) bool {
		parsed, err := parseJSON(text)
		return err == nil && parsed.find(group, mcpollyName) != nil
	}
	f.restoreMCPolly = func(text, original string) (string, error) {
		old, err := parseJSON(original)
		if err != nil {
			return "", err
		}
		return editJSON(text, func(f *jsonFile) { f.set(old.find(group, mcpollyName), group, mcpollyName) })
	}
	return f
}

// allowList adds each of AllowedTools, after prefix, to the list at path.
func allowList(prefix string, path ...string) part {
	return part{
		install: func(f *jsonFile) {
			for _, tool := range AllowedTools {
				f.add(prefix+tool, path...)
			}
		},
		remove: func(f *jsonFile) {
			f.removeFrom(func(v *hujson.Value) bool {
				tool, ours := strings.CutPrefix(decode[string](v), prefix)
				return ours && slices.Contains(AllowedTools, tool)
			}, path...)
		},
	}
}

type handler struct {
	Type    string `json:"type,omitempty"`
	Command string `json:"command"`
	Timeout int    `json:"timeout"`
	Async   bool   `json:"async,omitempty"`
}

type handlerGroup struct {
	Hooks []handler `json:"hooks"`
}

// ownCommand matches a command line that is Perch's hook and nothing else, wherever the program is installed.
var ownCommand = regexp.MustCompile(`(?i)^(?:'.*perch[^/]*'|".*perch[^/]*"|\S*perch[^/\s]*) hook [a-z-]+(?: [^;&|]*)?$`)

func (o Options) owns(command string) bool {
	return ownCommand.MatchString(command) || strings.HasPrefix(command, o.command("hook")+" ")
}

// hooks installs the entry that entryFor gives under each event. Older hooks
// of Perch go, even from a group that they share with the user's own.
func (o Options) hooks(events []string, entryFor func(event string) any) part {
	own := func(v *hujson.Value) bool { return o.owns(decode[handler](v).Command) }
	sweep := func(f *jsonFile, event string, keep any) {
		f.removeFrom(func(v *hujson.Value) bool {
			if keep != nil && equal(v, keep) {
				return false
			}
			group := v.Find("/hooks")
			return own(v) || f.filter(group, own) && isEmpty(group)
		}, "hooks", event)
	}
	return part{
		install: func(f *jsonFile) {
			for _, event := range events {
				f.add(entryFor(event), "hooks", event)
				sweep(f, event, entryFor(event))
			}
		},
		remove: func(f *jsonFile) {
			for _, event := range events {
				sweep(f, event, nil)
			}
		},
	}
}

// telemetry points Claude Code's event export at Perch. The key stays out of
// the file: Claude Code asks a helper command for it. Another collector's settings are never replaced.
func (o Options) telemetry(note func(string)) part {
	const helper, endpoint = "otelHeadersHelper", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"
	env := [][2]string{
		{"CLAUDE_CODE_ENABLE_TELEMETRY", "1"},
		{"OTEL_LOGS_EXPORTER", "otlp"},
		{"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/protobuf"},
		{endpoint, o.URL + "/v1/logs"},
	}
	ours := func(f *jsonFile) bool { return o.owns(decode[string](f.find(helper))) }
	theirs := func(f *jsonFile) bool {
		for name := range decode[map[string]any](f.find("env")) {
			if strings.HasPrefix(name, "OTEL_EXPORTER_") || name == env[0][0] || name == env[1][0] {
				return true
			}
		}
		// The helper's headers go with every signal, so they would hand the key to a collector named in the shell.
		return f.find(helper) != nil || o.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || o.Getenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT") != ""
	}
	remove := func(f *jsonFile) {
		if ours(f) {
			f.remove(helper)
			for _, pair := range env {
				f.remove("env", pair[0])
			}
		}
	}
	return part{
		install: func(f *jsonFile) {
			switch {
			case o.URL == "":
				remove(f)
			case !ours(f) && (theirs(f) || o.Project != "" && o.userSettingsHave(theirs) && !o.userSettingsHave(ours)):
				note("Claude Code's telemetry is already set up for another collector and was left alone, so Perch will show no tokens or cost. To get them, have that collector forward logs to " + o.URL + "/v1/logs.")
			default:
				for _, pair := range env {
					f.set(pair[1], "env", pair[0])
				}
				f.set(o.command("hook", "otel-headers", o.URL), helper)
			}
		},
		remove: remove,
	}
}

var plainWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)

// command writes a run of the program as a line for the client's shell.
func (o Options) command(args ...string) string {
	words := append([]string{o.Program}, args...)
	if o.OS == "windows" {
		words[0] = strings.ReplaceAll(words[0], `\`, "/") // the one spelling that cmd, PowerShell and Git Bash all take
	}
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
		case o.OS == "windows":
			words[i] = `"` + word + `"`
		default:
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
