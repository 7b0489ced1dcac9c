package source

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"

	"perch/shared/catalog"
)

// glama lists repositories and describes them. It gives no way to connect.
type glama struct{ api }

type glamaRow struct {
	ID, Name, Namespace, Slug, Description, URL string
	Repository                                  struct{ URL string }
}

func (g glama) Page(ctx context.Context, _ time.Time, cursor string) (catalog.Page, error) {
	query := url.Values{"first": {strconv.Itoa(pageSize)}}
	if cursor != "" {
		query.Set("after", cursor)
	}
	var reply struct {
		Servers  []json.RawMessage
		PageInfo struct {
			HasNextPage bool
			EndCursor   string
		}
	}
	if err := g.get(ctx, "/api/mcp/v1/servers", query, &reply); err != nil {
		return catalog.Page{}, err
	}
	if !reply.PageInfo.HasNextPage {
		reply.PageInfo.EndCursor = ""
	}
	return readRows(reply.Servers, reply.PageInfo.EndCursor, glamaRow.change)
}

func (row glamaRow) change() (c catalog.Change, counts bool) {
	// The name is for display, and may be in any script.
	for _, last := range []string{row.Slug, strings.Join(strings.Fields(row.Name), "-"), row.ID} {
		c.Name = "glama/" + cmp.Or(row.Namespace, "_") + "/" + last
		if validName().MatchString(c.Name) {
			break
		}
	}
	c.Title, c.Description = strings.TrimSpace(row.Name), strings.TrimSpace(row.Description)
	c.Repository, c.Website = webURL(row.Repository.URL), webURL(row.URL)
	return c, true
}
