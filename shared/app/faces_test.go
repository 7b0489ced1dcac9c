package app_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"perch/shared/app/apptest"
	"perch/shared/store/once"
	"perch/shared/store/table"
	"perch/web/webtest"
)

// servedRoutes returns the patterns of REST, as apptest's Do takes them.
func servedRoutes(p *apptest.Perch) (patterns []string) {
	for _, route := range p.Routes {
		if route.AtRoot {
			patterns = append(patterns, strings.Replace(route.Pattern, " /", " //", 1))
		} else {
			patterns = append(patterns, route.Pattern)
		}
	}
	return patterns
}

func servedTools(p *apptest.Perch) (names []string) {
	for _, tool := range p.Tools.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// servedPages returns the patterns of the dashboard that need a sign-in.
func servedPages(p *apptest.Perch) []string {
	patterns := []string{"GET /search", "POST /logout", "POST /workspace"} // the frame's own
	for _, section := range p.Pages {
		for _, route := range section.Routes {
			patterns = append(patterns, route.Pattern)
		}
	}
	return patterns
}

// formToken returns the field that every form of a sign-in must send.
func formToken(person *webtest.Person) url.Values {
	return url.Values{"xsrf": {person.Open("/search").Value("[name=xsrf]")}}
}

var lastUse = regexp.MustCompile(`,"last_used\w*":"[^"]*"`)

// storedRecords returns the records whose partition starts with prefix, by key.
// It leaves out the time at which each API key was last used, and the answers that
// are kept for repeats of forms.
func storedRecords(p *apptest.Perch, prefix string) map[string]string {
	records := map[string]string{}
	for _, it := range storedItems(p) {
		if strings.HasPrefix(it.PK, prefix) && !once.RecordKinds.Of(it.Key).Known() {
			revealed, _, err := p.Vault.Reveal(p.T.Context(), it) // as no two sealings are alike
			data := lastUse.ReplaceAllString(string(apptest.Must(revealed, err).Data), "")
			records[it.PK+" "+it.SK] = fmt.Sprint(data, " indexed ", it.A, it.B, it.C, " due ", it.Due, " expires ", it.Expires)
		}
	}
	return records
}

func storedItems(p *apptest.Perch) (items []table.Item) {
	for cursor, more := "", true; more; more = cursor != "" {
		found := apptest.Must(p.Table.Scan(p.T.Context(), cursor))
		items, cursor = append(items, found.Items...), found.Next
	}
	return items
}

// changedRecords returns a line for each record that was written or deleted.
func changedRecords(before, after map[string]string) (lines []string) {
	for key, record := range after {
		if before[key] != record {
			lines = append(lines, key+" "+record)
		}
	}
	for key := range before {
		if after[key] == "" {
			lines = append(lines, key+" deleted")
		}
	}
	return lines
}
