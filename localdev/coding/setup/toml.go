package setup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// codexConfig is the part of Codex's config.toml that setup reads.
type codexConfig struct {
	Servers map[string]struct {
		Command string         `toml:"command"`
		Args    []string       `toml:"args"`
		Tools   map[string]any `toml:"tools"`
	} `toml:"mcp_servers"`
}

func parseCodex(text string) (config codexConfig, err error) {
	err = toml.Unmarshal([]byte(text), &config)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		err = fmt.Errorf("line %d, column %d: %s", line, column, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return config, err
}

// statement is a table header or a key and its value, with the whole lines that it takes.
type statement struct {
	key        []string // from the root
	header     bool
	start, end int
}

// statements lists the statements of valid TOML. Comments on lines of their own are in none.
func statements(text string) []statement {
	var (
		all    []statement
		table  []string
		parser unstable.Parser
	)
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		node := parser.Expression()
		s := statement{header: node.Kind != unstable.KeyValue, start: -1, end: int(node.Raw.Offset + node.Raw.Length)}
		for keys := node.Key(); keys.Next(); {
			key := keys.Node()
			s.key = append(s.key, string(key.Data))
			if s.start < 0 {
				s.start = strings.LastIndexByte(text[:key.Raw.Offset], '\n') + 1
			}
			s.end = max(s.end, int(key.Raw.Offset+key.Raw.Length))
		}
		rest, _, _ := strings.Cut(text[s.end:], "\n")
		s.end = min(s.end+len(rest)+1, len(text))
		if s.header {
			table = s.key
		} else {
			s.key = slices.Concat(table, s.key)
		}
		all = append(all, s)
	}
	return all
}

func (s statement) under(key ...string) bool {
	return len(s.key) >= len(key) && slices.Equal(s.key[:len(key)], key)
}

// cutServer removes every statement about one MCP server.
func cutServer(text, name string) string {
	for _, s := range slices.Backward(statements(text)) {
		if s.under("mcp_servers", name) {
			text = cutParagraph(text, s.start, s.end)
		}
	}
	return text
}

// tomlLine writes one key and its value.
func tomlLine(key string, value any) string {
	line, _ := toml.Marshal(map[string]any{key: value}) // strings and lists of them always encode
	return string(line)
}

// codexServerFile keeps Perch's server, and the approval of its safe tools, in config.toml.
func (o Options) codexServerFile(path string) file {
	return file{
		path:    path,
		purpose: "MCP server, tool permissions",
		install: o.installCodexServer,
		remove: func(text string) (string, error) {
			if _, err := parseCodex(text); err != nil {
				return "", err
			}
			return cutServer(text, serverName), nil
		},
		hasMCPolly: func(text string) bool {
			config, _ := parseCodex(text)
			_, found := config.Servers[mcpollyName]
			return found
		},
		restoreMCPolly: func(text, original string) (string, error) {
			var old struct {
				Servers map[string]any `toml:"mcp_servers"`
			}
			if err := toml.Unmarshal([]byte(original), &old); err != nil {
				return "", err
			}
			old.Servers = map[string]any{mcpollyName: old.Servers[mcpollyName]}
			tables, err := toml.Marshal(old)
			return appendParagraph(text, string(bytes.TrimPrefix(tables, []byte("[mcp_servers]\n")))), err
		},
	}
}

func (o Options) installCodexServer(text string) (string, error) {
	config, err := parseCodex(text)
	if err != nil {
		return "", err
	}
	original := text
	if o.ReplaceMCPolly {
		text = cutServer(text, mcpollyName)
	}
	server := config.Servers[serverName]
	if !runsConnect(server.Args) {
		server.Tools = nil
		// Codex starts a server with a bare environment, but for the variables named here.
		passed := []string{"PERCH_URL", "PERCH_API_KEY", "PERCH_AGENT_ID", "PERCH_RUN_ID", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"}
		text = appendParagraph(cutServer(text, serverName), "[mcp_servers.perch]\n"+
			tomlLine("command", o.Program)+tomlLine("args", []string{"connect"})+tomlLine("env_vars", passed))
	} else if server.Command != o.Program {
		for _, s := range statements(text) {
			if s.under("mcp_servers", serverName, "command") {
				key, _, _ := strings.Cut(text[s.start:s.end], "command")
				text = text[:s.start] + strings.TrimRight(key, `"'`) + strings.ReplaceAll(tomlLine("command", o.Program), "\n", newlineOf(text)) + text[s.end:]
			}
		}
	}
	for _, tool := range AllowedTools {
		if _, decided := server.Tools[tool]; !decided {
			text = appendParagraph(text, "[mcp_servers.perch.tools."+tool+"]\n"+tomlLine("approval_mode", "approve"))
		}
	}
	if _, err := parseCodex(text); err != nil {
		line := 1
		for _, s := range statements(original) {
			if !s.header && s.under("mcp_servers") && (len(s.key) == 1 || s.key[1] == serverName) {
				line += strings.Count(original[:s.start], "\n")
				break
			}
		}
		return "", fmt.Errorf("line %d: an inline table cannot be added to; write each server as a [mcp_servers.NAME] table", line)
	}
	return text, nil
}
