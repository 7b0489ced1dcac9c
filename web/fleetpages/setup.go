package fleetpages

import (
	"cmp"
	"fmt"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/web/frame"
)

type setupView struct {
	// Key is the agent key just made, if any.
	Key     string
	Clients []clientSetup
}

type clientSetup struct {
	Name, Where, Snippet string
}

func setupPage(r *frame.Request, key string) frame.Page {
	view := setupView{Key: key, Clients: clientSetups(r.BaseURL(), cmp.Or(key, "YOUR_KEY"))}
	return frame.Page{Template: "setup", Title: "Connect an agent", Under: "/", Data: view}
}

func (p pages) setup(r *frame.Request) (frame.Reply, error) { return setupPage(r, ""), nil }

// setupKey makes an agent key and writes it into the snippets, so that the
// admin's own key never has to be given to an agent.
func (p pages) setupKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.CreateKey(r.Context(), r.Principal, "agents", access.Agent)
	return setupPage(r, key.Secret), err
}

func clientSetups(base, key string) []clientSetup {
	mcp, bearer := base+"/mcp", "Bearer "+key
	server := func(list string) string {
		return fmt.Sprintf(`{
  %q: {
    "perch": {
      "type": "http",
      "url": %q,
      "headers": { "Authorization": %q }
    }
  }
}`, list, mcp, bearer)
	}
	return []clientSetup{
		{"Claude Code", "Run this in a terminal.",
			fmt.Sprintf("claude mcp add --scope user --transport http perch '%s' --header 'Authorization: %s'", mcp, bearer)},
		{"Cursor", "Add this to ~/.cursor/mcp.json.", server("mcpServers")},
		{"Codex", "Add this to ~/.codex/config.toml.",
			fmt.Sprintf("[mcp_servers.perch]\nurl = %q\nhttp_headers = { Authorization = %q }", mcp, bearer)},
		{"VS Code", "Run “MCP: Open User Configuration” from the command palette, and add this.", server("servers")},
		{"curl", "Any program can report over REST: it registers once, then posts its status.", fmt.Sprintf(curlSetup, base, bearer)},
	}
}

const curlSetup = `perch_post() {
  curl -sS "%s/api/v1/$1" -H 'Authorization: %s' -H 'Content-Type: application/json' -d "$2"
}
id=$(perch_post agents/register '{"name": "hello"}' | grep -oE '[0-9a-f-]{36}' | head -n 1)
perch_post status '{"agent_id": "'"$id"'", "state": "completed", "message": "Hello, Perch"}'`

// arrival names the agent that Perch heard from last, if there is one.
func (p pages) arrival(r *frame.Request) (frame.Reply, error) {
	agents, err := p.fleet.Agents(r.Context(), r.Workspace, fleet.Filter{}, paging.Request{Limit: 1})
	return frame.Fragment{Template: "setup-arrival", Data: agents.Rows}, err
}
