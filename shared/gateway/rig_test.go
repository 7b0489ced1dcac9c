package gateway_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob/dir"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault/vaulttest"
)

const workspace = access.DefaultWorkspace

// rig is a gateway on real storage, with a clock that tests move.
type rig struct {
	*gateway.Service
	t      *testing.T
	config gateway.Config
	ahead  *atomic.Int64
	agent  gateway.Caller
}

func newRig(t *testing.T) *rig { return newRigOn(t, tabletest.Temp(t)) }

func newRigOn(t *testing.T, tbl table.Table) *rig {
	r := &rig{t: t, ahead: new(atomic.Int64)}
	now := func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	log := slog.New(slog.DiscardHandler)
	indexes := index.New(must(dir.Open(t.TempDir())), &embedtest.Fake{}, now, log)
	t.Cleanup(func() { indexes.Close() })
	r.config = gateway.Config{
		Table: tbl, Vault: vaulttest.New(t, tbl), Guard: must(egress.New([]string{"127.0.0.1"}, nil)), Access: access.New(tbl, "", now, log),
		Fleet: fleet.New(tbl, fleet.Config{StopTimeout: time.Minute, RollEvery: time.Minute}, now, log), Indexes: indexes,
		WakeIndexer: func(time.Time) table.Op {
			return table.Overwrite(table.Item{Key: table.Key{PK: "JOB#indexer", SK: "WAKE"}})
		},
		PublicURL: "https://perch.example", CallTimeout: time.Minute, Now: now, Log: log,
	}
	r.config.Ask = ask.New(ask.Config{Table: tbl, Vault: r.config.Vault, Access: r.config.Access, Fleet: r.config.Fleet, Now: now, Log: log})
	r.agent = gateway.Caller{Principal: must(r.config.Access.CreateKey(t.Context(), access.System(access.DefaultWorkspace, "test"), "laptop", access.Agent)).Principal(access.ViaKey)}
	return r.restarted(time.Minute)
}

// restarted is another instance on the same storage.
func (r *rig) restarted(callTimeout time.Duration) *rig {
	next := *r
	next.config.CallTimeout = callTimeout
	next.Service = gateway.New(next.config)
	r.t.Cleanup(func() { next.Close(context.Background()) })
	return &next
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) add(name, url string) gateway.Server {
	return must(r.Add(r.t.Context(), access.System(workspace, "test"), gateway.NewServer{Name: name, URL: url}))
}

func (r *rig) edit(name string, edit gateway.Edit) gateway.Server {
	return must(r.Edit(r.t.Context(), access.System(workspace, "test"), name, edit))
}

func (r *rig) server(name string) gateway.Server {
	return must(r.Server(r.t.Context(), admin, name))
}

// listed returns one field of each entry of a list.
func (r *rig) listed(method mcpgo.MCPMethod, field string) string {
	var values []string
	for _, entry := range must(r.List(r.t.Context(), r.agent.Principal, method, "", true)).Entries {
		values = append(values, object(string(entry)).Text(field))
	}
	return strings.Join(values, " ")
}

func (r *rig) tools() string { return r.listed(mcpgo.MethodToolsList, "name") }

func object(text string) (o mcp.Object) {
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		panic(err)
	}
	return o
}

func (r *rig) callAs(caller gateway.Caller, server, tool, arguments string) (mcp.Object, error) {
	return r.CallTool(r.t.Context(), caller, gateway.ToolCall{Server: server, Tool: tool, Params: object(`{"arguments":` + arguments + `}`)})
}

func (r *rig) call(server, tool string) (mcp.Object, error) {
	return r.callAs(r.agent, server, tool, "{}")
}

func (r *rig) as(agent, run string) gateway.Caller {
	return gateway.Caller{Principal: r.agent.Principal, Sender: fleet.Sender{Agent: agent, Run: run}}
}

func (r *rig) agentID(name string) string {
	return must(r.config.Fleet.Signal(r.t.Context(), r.agent.Principal, fleet.Target{AgentName: name})).AgentID
}

// calls returns an agent's recorded calls, newest first.
func (r *rig) calls(agent string) []fleet.Event {
	return must(r.config.Fleet.Events(r.t.Context(), r.agent.Principal, r.agentID(agent), paging.Request{Limit: paging.MaxLimit}, fleet.KindToolCall)).Rows
}

func (r *rig) found(query string) string {
	var names []string
	for _, hit := range must(r.SearchTools(r.t.Context(), r.agent.Principal, query, 1)).Tools {
		names = append(names, hit.Server+":"+hit.Name)
	}
	return strings.Join(names, " ")
}

func text(result mcp.Object) string {
	var parts []string
	for _, block := range append(result.Objects("content"), result.Objects("contents")...) {
		parts = append(parts, block.Text("text"))
	}
	return strings.Join(parts, "|")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err error, kind fault.Kind, says string) {
	t.Helper()
	if !fault.Is(err, kind) || !strings.Contains(err.Error(), says) {
		t.Errorf("err = %v, want a fault of kind %d that says %q", err, kind, says)
	}
}
