package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"perch/localdev/client"
	"perch/shared/api/rest"
	"perch/shared/base/figure"
	"perch/shared/knowledge"
)

type searchCommand struct {
	Query []string `arg:"" help:"A question, or some words."`
	Type  string   `help:"Only documents of this source type."`
	Limit int      `short:"n" default:"5" help:"How many hits."`
	JSON  bool     `help:"Print the API's objects."`
}

func (searchCommand) Help() string { return "Example:\n\n  perch search how long do we keep invoices" }

func (c searchCommand) Run(ctx context.Context, env *Env, perch *client.Client) error {
	query := url.Values{"q": {strings.Join(c.Query, " ")}, "source_type": {c.Type}, "top_k": {fmt.Sprint(c.Limit)}}
	body, header, err := perch.Send(ctx, client.Request{Method: http.MethodGet, Path: "/embeddings/search?" + query.Encode()})
	if err != nil {
		return err
	}
	var hits []knowledge.Hit
	if err := json.Unmarshal(body, &hits); err != nil {
		return err
	}
	if notice := header.Get(rest.NoticeHeader); notice != "" {
		fmt.Fprintln(env.Stderr, notice)
	}
	if c.JSON {
		return printJSON(env.Stdout, hits)
	}
	if len(hits) == 0 {
		fmt.Fprintln(env.Stdout, "Nothing matches. `perch index PATH` adds documents.")
	}
	for _, hit := range hits {
		fmt.Fprintf(env.Stdout, "%s  %s  (%s)\n  %s\n\n", oneLine(strings.TrimSuffix(hit.Name+", "+hit.Place, ", ")), oneLine(hit.Trail), figure.Percent(hit.Score), oneLine(preview(hit.Content, 300)))
	}
	return nil
}
