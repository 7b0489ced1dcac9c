//go:build integration

package catalog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"perch/infra/awstest"
	"perch/shared/base/fault"
	"perch/shared/catalog"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/searchtest"
)

// The addresses in the data are only ever read: the fixture has no client, and no resolver.

func realModel(t testing.TB) embed.Embedder {
	return minilm.New(minilm.Options{Dir: awstest.Need(t, "PERCH_TEST_MODEL_DIR")})
}

func readData[T any](t testing.TB, name string) (values []T) {
	file := must(os.Open(awstest.DataSet(t, name)))
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var value T
		must(0, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

type realServer struct{ Name, Description string }

func latestServers(rows []catalogtest.Row) (servers []realServer) {
	for _, row := range rows {
		if row.Meta.Official.IsLatest {
			var s realServer
			must(0, json.Unmarshal(row.Server, &s))
			servers = append(servers, s)
		}
	}
	return servers
}

// mistype adds, drops, changes or swaps one letter.
func mistype(random *rand.Rand, name string) string {
	for {
		at, letter := random.IntN(len(name)), string(rune('a'+random.IntN(26)))
		typed := []string{name[:at] + letter + name[at:], name[:at] + name[at+1:], name[:at] + letter + name[at+1:], name}[random.IntN(4)]
		if typed == name && at > 0 {
			typed = name[:at-1] + name[at:at+1] + name[at-1:at] + name[at+1:]
		}
		if !strings.EqualFold(typed, name) {
			return typed
		}
	}
}

func TestIntegrationTheRealRegistry(t *testing.T) {
	f := newFixtureWith(t, realModel(t))
	rows := readData[catalogtest.Row](t, "registry-servers.jsonl")
	for _, row := range rows {
		f.registry.Add(row)
	}
	status := f.sync()
	f.embed()

	var counted catalog.Counts
	var exact, mistyped, literal, asked float64
	random := rand.New(rand.NewPCG(8, 8))
	for _, s := range latestServers(rows) {
		d, err := f.Describe(t.Context(), callerIn(ws), s.Name)
		switch {
		case fault.Is(err, fault.KindNotFound) && strings.Contains(err.Error(), "left out of the catalog: it has"):
			counted.Dropped++
			continue
		case err != nil:
			t.Fatal(err)
		case d.Name != s.Name:
			counted.Merged++
		default:
			counted.Servers++
		}
		found := func(query string) float64 {
			if slices.Contains(f.search(query, 3), d.Name) {
				return 1
			}
			return 0
		}
		short := catalog.ShortName(s.Name)
		hit := found(short)
		asked, exact, mistyped = asked+1, exact+hit, mistyped+found(mistype(random, short))
		if short != path.Base(s.Name) {
			hit = found(path.Base(s.Name))
		}
		literal += hit
	}
	t.Logf("%+v; in the top three by short name %.3f, with a typo %.3f, by the bare end of the name %.3f", counted, exact/asked, mistyped/asked, literal/asked)
	if counted != status.Counts || counted.Servers+counted.Merged+counted.Dropped != 1055 || status.Sources[0].Malformed > 0 {
		t.Errorf("status %+v", status)
	}
	if exact/asked < 0.95 || mistyped/asked < 0.85 {
		t.Error("want 0.95 by short name, and 0.85 with a typo")
	}
	f.expectHonesty()
}

type retrieval struct {
	Tools []struct {
		Server string
		toolText
	}
	Queries []struct {
		Query    string
		Relevant map[string]int
	}
}

// see lists servers in the registry, and has the workspace see their tools.
func (f *fixture) see(tools map[string][]toolText) {
	for name := range tools {
		f.publish(name, "1", "")
	}
	f.sync()
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		f.check(f.Saw(f.Context(), ws, name, objects(tools[name]...)))
	}
	f.embed()
}

func (set retrieval) byServer() map[string][]toolText {
	tools := map[string][]toolText{}
	for _, tool := range set.Tools {
		tools["io.test/"+tool.Server] = append(tools["io.test/"+tool.Server], tool.toolText)
	}
	return tools
}

// recall is Recall@5 with each query put into a template.
func (set retrieval) recall(f *fixture, templates ...string) (mean float64) {
	for i, q := range set.Queries {
		found := f.searchTools(ws, fmt.Sprintf(templates[i%len(templates)], q.Query))
		var relevant, hits float64
		for tool, grade := range q.Relevant {
			if grade > 0 {
				if relevant++; slices.Contains(found[:min(5, len(found))], "io.test/"+tool) {
					hits++
				}
			}
		}
		mean += hits / relevant / float64(len(set.Queries))
	}
	return mean
}

// tasks bury a request among sentences that ask for no tool.
var tasks = []string{
	"We are getting the quarterly release ready and Dana is out this week. %s. After that I will write to the team about what we found.",
	"A customer complained this morning, and my manager wants an answer by noon. I have not worked on this project before. %s.",
	"%s. This is for the audit next Tuesday, so please be careful. If anything looks odd, stop and ask me first.",
	"I'm picking up a task that a colleague left half done. Here is the next step. %s. Keep the answer short, as I am on my phone.",
}

func TestIntegrationToolsAreFoundByWhatTheyDo(t *testing.T) {
	f := newFixtureWith(t, realModel(t))
	set := readData[retrieval](t, "tool-retrieval.json")[0]
	f.see(set.byServer())
	plain, inTasks := set.recall(f, "%s"), set.recall(f, tasks...)
	t.Logf("Recall@5 %.3f; inside tasks of several sentences %.3f", plain, inTasks)
	if plain < 0.80 || inTasks < 0.80 {
		t.Error("want 0.80 for both")
	}
	var honesty searchtest.Honesty
	search := func(text string) (int, string) {
		shows := func(gateway.Listing, string) bool { return true }
		found := must(f.SearchTools(t.Context(), ws, gateway.ToolSearch{Query: text, Limit: 10, Shows: shows}))
		found.Say(found.Relevance())
		return len(found.Tools), found.Notice
	}
	for _, q := range set.Queries {
		honesty.Answerable.Add(search(q.Query))
	}
	honesty.Ask(readLabelled("tools.json").Unanswerable, search)
	t.Log(honesty)
	if honesty.Answerable.Nothing > 0 || honesty.Unanswerable().Share() < 0.8 {
		t.Error("too many requests are misjudged")
	}
}

// Embedding 8,010 tools takes most of a minute on two cores. Many do the same
// as a labelled tool and count as misses, so this is a lower bound.
func BenchmarkRecallAmongPackageTools(b *testing.B) {
	f := newFixtureWith(b, realModel(b))
	set := readData[retrieval](b, "tool-retrieval.json")[0]
	tools := set.byServer()
	for _, p := range readData[struct {
		Package string
		Tools   []toolText
	}](b, "package-tools.jsonl") {
		tools["npm/"+p.Package] = p.Tools
	}
	f.see(tools)
	b.ReportMetric(set.recall(f, "%s"), "recall@5")
}

// queryModel has the real model embed queries, and a fake the entries, whose
// real vectors would take minutes. A search costs the same whatever they hold.
type queryModel struct {
	embedtest.Fake
	real embed.Embedder
}

func (m *queryModel) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if len(texts) == 1 {
		return m.real.Embed(ctx, texts)
	}
	return m.Fake.Embed(ctx, texts)
}

// peakMB is the most that the process has had in memory since it was last asked.
func peakMB() float64 {
	kB := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	debug.FreeOSMemory()
	must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	return must(strconv.ParseFloat(string(kB), 64)) / 1024
}

// The entries are the real ones over and over, each with a name and packages of its own.
func Benchmark100000Entries(b *testing.B) {
	const entries = 100_000
	f := newFixtureWith(b, &queryModel{real: realModel(b)})
	rows := slices.DeleteFunc(readData[catalogtest.Row](b, "registry-servers.jsonl"), func(r catalogtest.Row) bool { return !r.Meta.Official.IsLatest })
	servers := latestServers(rows)
	f.registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		from, _ := strconv.Atoi(r.FormValue("cursor"))
		page := make([]string, 100)
		for i := range page {
			n := from + i
			own := strings.NewReplacer(servers[n%len(rows)].Name+`"`, fmt.Sprintf(`%s-%x"`, servers[n%len(rows)].Name, n), `"identifier":"`, fmt.Sprintf(`"identifier":"%x-`, n))
			page[i] = `{"server":` + own.Replace(string(rows[n%len(rows)].Server)) + `}`
		}
		fmt.Fprintf(w, `{"servers":[%s],"metadata":{"nextCursor":%q}}`, strings.Join(page, ","), strings.TrimPrefix(strconv.Itoa(from+100), strconv.Itoa(entries)))
		return true
	})
	searchMS := func() (median, slowest float64) {
		var times []float64
		for i := range 41 {
			s := servers[i*25]
			start := time.Now()
			found := f.search([]string{s.Description, mistype(rand.New(rand.NewPCG(1, 1)), catalog.ShortName(s.Name))}[i%2], 0)
			if times = append(times, time.Since(start).Seconds()*1000); len(found) == 0 && i%2 == 0 {
				b.Fatalf("%q found nothing", s.Description)
			}
		}
		warm := slices.Sorted(slices.Values(times[2:]))
		return warm[len(warm)/2], warm[len(warm)-1]
	}

	peakMB()
	start := time.Now()
	if status := f.sync(); status.Servers+status.Dropped != entries {
		b.Fatalf("status %+v", status)
	}
	b.ReportMetric(time.Since(start).Seconds(), "sync-s")
	b.ReportMetric(peakMB(), "sync-peak-MB")
	median, _ := searchMS()
	b.ReportMetric(median, "before-vectors-ms")
	f.embed()
	median, slowest := searchMS()
	b.ReportMetric(median, "search-ms")
	b.ReportMetric(slowest, "slowest-search-ms")
}
