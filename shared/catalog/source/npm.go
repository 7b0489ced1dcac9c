package source

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"

	"perch/shared/catalog"
)

// npm searches a package registry for what calls itself an MCP server. The
// plain keyword mcp would bring in clients and libraries too.
type npm struct{ api }

const npmQuery = "keywords:mcp-server"

type npmRow struct {
	Package struct {
		Name, Version, Description string
		Links                      struct{ Repository, Homepage string }
	}
	Downloads struct{ Monthly float64 }
}

// Page's cursor is the number of results before it.
func (n npm) Page(ctx context.Context, _ time.Time, cursor string) (catalog.Page, error) {
	from, _ := strconv.Atoi(cursor) // "" is the start
	var reply struct {
		Objects []json.RawMessage
		Total   int
	}
	query := url.Values{"text": {npmQuery}, "size": {strconv.Itoa(pageSize)}, "from": {strconv.Itoa(from)}}
	if err := n.get(ctx, "/-/v1/search", query, &reply); err != nil {
		return catalog.Page{}, err
	}
	next := ""
	if end := from + len(reply.Objects); end > from && end < reply.Total {
		next = strconv.Itoa(end)
	}
	return readRows(reply.Objects, next, npmRow.change)
}

func (row npmRow) change() (c catalog.Change, counts bool) {
	p := row.Package
	c.Name, c.Version, c.Description = "npm/"+p.Name, p.Version, strings.TrimSpace(p.Description)
	c.Repository, c.Website = webURL(p.Links.Repository), webURL(p.Links.Homepage)
	c.Packages = []catalog.Package{{RegistryType: "npm", Identifier: p.Name, Version: p.Version, Transport: "stdio"}}
	c.Popularity = count(row.Downloads.Monthly) // the row's popularity score is 1 for every package
	return c, true
}
