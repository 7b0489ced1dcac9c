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

	"perch/shared/catalog"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/search/embed"
	"perch/shared/search/index"
	"perch/shared/store/blob/dir"
)

// listTools is list_mcp_tools for a server that runs here.
func (c caller) listTools(ctx context.Context, s *server, args mcp.Object) (mcp.Object, error) {
	grant, err := c.grant(ctx)
	untrustedChars := 0
	if err == nil && s.public { // which has passed the policy, but must not start for a stopped run
		untrustedChars, err = c.Limits.MaxChars, c.admit(ctx, gateway.LocalTool{Tool: "list_mcp_tools"})
	}
	if err != nil {
		return nil, err
	}
	offer, err := s.reread(ctx)
	if err != nil {
		return nil, err
	}
	return mcp.ResultOf(offer.ListTools(grant, gateway.ToolQuery{Tool: args.Text("tool"), Cursor: args.Text("cursor")}, untrustedChars))
}

// extend has Perch answer a call, and then lets add bring in what runs here.
func extend[T any](ctx context.Context, c caller, m mcp.Message, add func(*T) error) (mcp.Object, error) {
	remote, err := c.forwardCall(ctx, m)
	var answer T
	if err != nil || remote.Flag("isError") || json.Unmarshal([]byte(textOf(remote)), &answer) != nil {
		return remote, err
	}
	return mcp.ResultOf(&answer, add(&answer))
}

// overview adds the user's servers to those that Perch names.
func (c caller) overview(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	return extend(ctx, c, m, func(all *gateway.Overview) error {
		remote := slices.DeleteFunc(all.Servers, func(s gateway.ServerBrief) bool { return c.servers.own[s.Name] != nil })
		view, failed := c.localView(ctx)
		all.Servers = append(append(remote, view.Overview().Servers...), failed...)
		return nil
	})
}

// search adds the tools of the user's servers to those that Perch finds.
// The scores of two indexes do not compare, so the two take turns.
func (c caller) search(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	args := m.Params.Object("arguments")
	limit, _ := strconv.Atoi(strings.Trim(string(args["limit"]), `"`)) // Perch refuses a bad one
	limit = min(cmp.Or(limit, catalog.DefaultLimit), catalog.MaxLimit)
	return extend(ctx, c, m, func(all *gateway.ToolHits) error {
		local, err := c.searchLocal(ctx, args.Text("query"), limit)
		remote := slices.DeleteFunc(all.Tools, func(hit gateway.ToolHit) bool { return c.servers.own[hit.Server] != nil })
		if len(remote) == 0 || local.Relevance() == index.Relevant {
			all.Say(local.Relevance())
		}
		all.Tools = []gateway.ToolHit{}
		for i := range limit {
			for _, hits := range [][]gateway.ToolHit{local.Tools, remote} {
				if i < len(hits) && len(all.Tools) < limit {
					all.Tools = append(all.Tools, hits[i])
				}
			}
		}
		return err
	})
}

// searchLocal searches by keywords, in an index that lasts for this one query.
func (c caller) searchLocal(ctx context.Context, query string, limit int) (hits gateway.ToolHits, err error) {
	folder, err := os.MkdirTemp("", "perch-tools-")
	if err != nil {
		return hits, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	blobs, err := dir.Open(folder)
	if err != nil {
		return hits, err
	}
	indexes := index.New(blobs, embed.None{}, time.Now, c.Log)
	defer indexes.Close()
	view, _ := c.localView(ctx)
	return view.Search(ctx, indexes.Index("tools"), query, limit)
}
