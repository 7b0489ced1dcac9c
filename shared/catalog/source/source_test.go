package source

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"perch/shared/catalog"
)

func TestLinksAreWebAddressesOrNothing(t *testing.T) {
	for given, want := range map[string]string{
		"git+https://git.test/a/b.git": "https://git.test/a/b.git", "git@git.test:a/b.git": "https://git.test/a/b.git",
		"https://me:secret@git.test/a": "https://git.test/a", "javascript://x/%0Aalert(1)": "", "a/b": "",
	} {
		if got := webURL(given); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestOnlyDownloadsMakeAPackagePopular(t *testing.T) {
	for downloads, want := range map[string]int{`"downloads":{"monthly":40},`: 40, `"downloads":{"monthly":0},`: 0, ``: 0} {
		row := `{` + downloads + `"package":{"name":"a"},"score":{"final":90,"detail":{"popularity":1}}}`
		page, err := readRows([]json.RawMessage{[]byte(row)}, "", npmRow.change)
		if err != nil || page.Changes[0].Popularity != want {
			t.Errorf("%s: got %+v, %v", row, page, err)
		}
	}
}

func TestAKeyDoesNotFollowARedirectToAnotherOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("X-API-Key"); key != "" {
			t.Errorf("the other origin got %q", key)
		}
		fmt.Fprint(w, `{"servers":null,"metadata":{"count":0}}`)
	}))
	defer other.Close()
	first := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer first.Close()
	source := registry{api{base: first.URL, headers: map[string]string{"X-API-Key": "key"}}}
	if _, err := source.Page(t.Context(), time.Time{}, ""); err != nil {
		t.Error(err)
	}
}

// Whatever a source sends, each change can be stored and has a name that is safe as an ID.
func FuzzRows(f *testing.F) {
	f.Add(`{"server":{"name":"io.test/a","remotes":[{"type":"sse","url":"https://{a}","headers":[{"name":"K","value":"{b}"}]}]}}`)
	f.Add(`{"server":{"name":"io.test/a"},"_meta":{"io.modelcontextprotocol.registry/official":{"updatedAt":"0000-01-01T00:00:00+01:00"}}}`)
	f.Add(`{"name":"a b","namespace":"n","package":{"name":"@a/b"},"downloads":{"monthly":-1e300}}`)
	f.Fuzz(func(t *testing.T, row string) {
		rows := []json.RawMessage{[]byte(row)}
		fromRegistry, _ := registryPage(rows, "")
		fromGlama, _ := readRows(rows, "", glamaRow.change)
		fromNPM, _ := readRows(rows, "", npmRow.change)
		for _, page := range []catalog.Page{fromRegistry, fromGlama, fromNPM} {
			for _, c := range page.Changes {
				if _, err := json.Marshal(c); err != nil || !strings.Contains(c.Name, "/") || strings.ContainsAny(c.Name, " \n") || c.Popularity < 0 {
					t.Errorf("%+v: %v", c, err)
				}
			}
		}
	})
}
