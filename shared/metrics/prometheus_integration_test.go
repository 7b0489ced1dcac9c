//go:build integration

package metrics_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

// documented returns the code blocks of a language in the page about metrics.
func documented(language string) (blocks []string) {
	page := apptest.Must(os.ReadFile("../../docs/metrics.md"))
	for _, found := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(found[1]))
	}
	return blocks
}

type answer struct {
	Status string `json:"status"`
	Data   struct {
		Result []struct {
			Metric map[string]string `json:"metric"`
			Value  [2]any            `json:"value"`
		} `json:"result"`
	} `json:"data"`
}

func ask(t *testing.T, prometheus, query string) (a answer) {
	reply, err := http.DefaultClient.Do(apptest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, prometheus+"/api/v1/query?query="+url.QueryEscape(query), nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	_ = json.NewDecoder(reply.Body).Decode(&a) // it answers with text until it is ready
	return a
}

func TestIntegrationPrometheusScrapesWithTheDocumentedSettings(t *testing.T) {
	p, dir := busyDay(t), t.TempDir()
	settings := strings.NewReplacer("https", "http", "perch.example.com", strings.TrimPrefix(p.URL, "http://"), "60s", "1s").Replace(documented("yaml")[0])
	for name, content := range map[string]string{"prometheus.yml": settings, "perch-viewer.key": p.Viewer + "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	prometheus := upstreamtest.Launch(t, func(port string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Getenv("PERCH_TEST_PROMETHEUS"), "--log.level=warn", "--web.listen-address=127.0.0.1:"+port)
		cmd.Dir = dir
		return cmd
	})
	for tries := 0; len(ask(t, prometheus, "perch_build_info").Data.Result) == 0; tries++ {
		if tries == 300 {
			t.Fatalf("nothing was scraped: %+v", ask(t, prometheus, "up"))
		}
		time.Sleep(200 * time.Millisecond)
	}

	if stored, sent := ask(t, prometheus, `{__name__=~"perch_.*"}`).Data.Result, scrape(p, p.Viewer); len(stored) != len(sent) {
		t.Errorf("Prometheus has %d of %d series", len(stored), len(sent))
	}
	tokens := ask(t, prometheus, fmt.Sprintf(`perch_tokens_total{model=%q,type="input"}`, oddModel)).Data.Result
	if len(tokens) != 1 || tokens[0].Value[1] != "7" {
		t.Errorf("got %+v", tokens)
	}
	for query := range strings.Lines(documented("promql")[0]) {
		name := regexp.MustCompile(`perch_\w+`).FindString(query)
		if ask(t, prometheus, query).Status != "success" || len(ask(t, prometheus, name).Data.Result) == 0 {
			t.Errorf("%s does not work", query)
		}
	}
}
