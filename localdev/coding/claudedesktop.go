package coding

import "path/filepath"

var claudeDesktop = Client{name: "claude-desktop", program: "claude-desktop", handshakes: []string{"claude-ai"}, noProject: true, files: claudeDesktopFiles}

func claudeDesktopFiles(o Options, note func(string)) []File {
	note("Claude Desktop has no hooks: Perch sees the calls that pass through it, and what the model reports.")
	o.AllTools = true // it has no file tools of its own
	return []File{o.jsonServerFile(filepath.Join(o.appData(), "Claude", "claude_desktop_config.json"), "mcpServers", "")}
}
