package connector

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/catalog"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
	"perch/shared/search/embed"
	"perch/shared/search/index"
	"perch/shared/store/blob/dir"
)

// listTools is list_mcp_tools for a server that runs here.
func (c caller) listTools(ctx context.Context, s *server, only string) (mcp.Object, error) {
	grant, err := c.grant(ctx)
	if err == nil && s.public { // which has passed the policy, but must not start for a stopped run
		err = c.admit(ctx, c.on, gateway.LocalTool{Tool: "list_mcp_tools"})
	}
	if err != nil {
		return nil, err
	}
	lists, err := s.reread(ctx)
	if err != nil {
		return nil, err
	}
	out := gateway.ToolList{Server: s.name, Untrusted: s.public, Instructions: lists.About.Instructions, Tools: []json.RawMessage{}}
	for _, t := range s.permitted(grant, lists) {
		if only == "" || s.isNamed(t, only) {
			out.Tools = append(out.Tools, mcp.Encode(t))
		}
	}
	if only != "" && len(out.Tools) == 0 {
		return nil, fault.NotFound("Server %s has no tool %.200q that this key may call", s.name, only)
	}
	return resultOf(out)
}

func (s *server) permitted(grant policy.Grant, lists upstream.Lists) []mcp.Object {
	return slices.DeleteFunc(slices.Clone(lists.Tools), func(t mcp.Object) bool { return !grant.Allows(s.name, t.Text("name")) })
}

// extend has the Perch answer a call, and then lets add bring in what runs here.
func extend[T any](ctx context.Context, c caller, m mcp.Message, add func(*T, policy.Grant) error) (mcp.Object, error) {
	remote, err := c.forwardCall(ctx, m)
	var answer T
	if err != nil || remote.Flag("isError") || json.Unmarshal([]byte(textOf(remote)), &answer) != nil {
		return remote, err
	}
	grant, err := c.grant(ctx)
	if err == nil {
		err = add(&answer, grant)
	}
	if err != nil {
		return nil, err
	}
	return resultOf(answer)
}

// overview adds the user's servers to those that the Perch names.
func (c caller) overview(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	return extend(ctx, c, m, func(all *gateway.Overview, grant policy.Grant) error {
		all.Servers = slices.DeleteFunc(all.Servers, func(s gateway.ServerBrief) bool { return c.servers.own[s.Name] != nil })
		for _, s := range c.servers.listAll(ctx) {
			brief := gateway.ServerBrief{Name: s.name, Tools: len(s.permitted(grant, s.Lists))}
			if s.err != nil {
				brief.Error = s.err.Error()
			}
			if brief.Tools > 0 || grant.Allows(s.name, "") {
				all.Servers = append(all.Servers, brief)
			}
		}
		return nil
	})
}

// search adds the tools of the user's servers to those that the Perch finds.
// The scores of two indexes do not compare, so the two take turns.
func (c caller) search(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	args := m.Params.Object("arguments")
	limit, _ := strconv.Atoi(strings.Trim(string(args["limit"]), `"`)) // the Perch refuses a bad one
	limit = min(cmp.Or(limit, catalog.DefaultLimit), catalog.MaxLimit)
	return extend(ctx, c, m, func(all *gateway.ToolHits, grant policy.Grant) error {
		tools := map[string][]mcp.Object{}
		for _, s := range c.servers.listAll(ctx) {
			tools[s.name] = s.permitted(grant, s.Lists)
		}
		local, err := c.rank(ctx, tools, args.Text("query"), limit)
		remote := slices.DeleteFunc(all.Tools, func(hit gateway.ToolHit) bool { return c.servers.own[hit.Server] != nil })
		all.Tools = []gateway.ToolHit{}
		for i := range limit {
			for _, hits := range [][]gateway.ToolHit{local, remote} {
				if i < len(hits) && len(all.Tools) < limit {
					all.Tools = append(all.Tools, hits[i])
				}
			}
		}
		return err
	})
}

// rank searches by keywords, in an index that lasts for this one query.
func (c caller) rank(ctx context.Context, tools map[string][]mcp.Object, query string, limit int) (hits []gateway.ToolHit, err error) {
	folder, err := os.MkdirTemp("", "perch-tools-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	blobs, err := dir.Open(folder)
	if err != nil {
		return nil, err
	}
	indexes := index.New(blobs, embed.None{}, time.Now, c.Log)
	defer indexes.Close()
	return gateway.RankLocal(ctx, indexes.Index("tools"), tools, query, limit)
}

func resultOf(out any) (mcp.Object, error) {
	result, err := tool.Result(out)
	return mcp.ObjectOf(result), err
}
