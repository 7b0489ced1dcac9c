package apptest

import (
	"maps"
	"regexp"
	"strings"
	"testing"
)

// StoredRecords returns the records whose partition starts with prefix, by key,
// less those of API keys, which note their own use.
func StoredRecords(p *Perch, prefix string) map[string]string {
	records := map[string]string{}
	for cursor, more := "", true; more; more = cursor != "" {
		found := Must(p.Table.Scan(p.T.Context(), cursor))
		for _, it := range found.Items {
			if strings.HasPrefix(it.PK, prefix) {
				records[it.PK+" "+it.SK] = lastUse.ReplaceAllString(string(it.Data), "")
			}
		}
		cursor = found.Next
	}
	return records
}

var lastUse = regexp.MustCompile(`,"last_used\w*":"[^"]*"`)

// ExpectUnchanged compares two results of StoredRecords.
func ExpectUnchanged(t *testing.T, before, after map[string]string) {
	t.Helper()
	if !maps.Equal(before, after) {
		was := len(after)
		maps.DeleteFunc(after, func(key, record string) bool { return before[key] == record })
		t.Errorf("%d records became %d, and these changed: %.2000v", len(before), was, after)
	}
}
