package cost

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/app/apptest"
	"perch/shared/search/embed/minilm"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/cost.md")

const (
	page    = "../../docs/cost.md"
	million = 1e6
	// What the fleets of the page do, and what the model cannot count.
	callsPerReport = 0.1
	upstreamWait   = 1.0   // seconds
	queryCPU       = 0.015 // seconds to embed a query
	packagesBytes  = 150e6 // the functions' zips, in SAM's bucket
	refreshes      = 22 * 8 * 360
)

func templateMemory(t *testing.T, template awstest.Template) map[string]int {
	memory := map[string]int{}
	for name, f := range (awstest.Resolver{T: t, Template: template}).Functions() {
		memory[name] = f.MemorySize
	}
	return memory
}

func TestTemplateHasTheMemoryThatTheModelChooses(t *testing.T) {
	chosen := map[string]int{}
	for _, task := range Tasks {
		for _, name := range task.Functions {
			chosen[name] = task.Memory()
		}
	}
	if has := templateMemory(t, awstest.ReadTemplate(t)); fmt.Sprint(has) != fmt.Sprint(chosen) {
		t.Errorf("template.yaml has %v, and the model chooses %v", has, chosen)
	}
}

func TestBillOfAWorkedExample(t *testing.T) {
	one := Usage{Requests: 1, ReadUnits: 4, WriteUnits: 8, Functions: map[string]Work{"Mcp": {Invocations: 1, CPU: 0.01, Wait: 0.5}}}
	bill := one.Times(million).Plus(1, Usage{TableBytes: 2 * gb, Alarms: 3}).Bill(map[string]int{"Mcp": 2048})
	// Lambda: 0.20 for the invocations, and 0.51 s at 2 GB is 13.60.
	if got, want := fmt.Sprintf("%.2f %.2f", bill, bill.Total()), "{1.00 13.80 5.50 0.90 0.30} 21.50"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCosts(t *testing.T) {
	template := awstest.ReadTemplate(t)
	m := model{counts: count(t), memory: templateMemory(t, template)}
	m.idle = m.idleMinute.Times(MinutesInMonth).Plus(1, Usage{
		Alarms: float64(len(template.Names("AWS::CloudWatch::Alarm"))), BucketBytes: float64(minilm.File.Size) + packagesBytes,
	})
	m.steady.TableBytes = 0 // its row is without storage
	m.search = m.search.Plus(1, Usage{Functions: map[string]Work{"Mcp": {CPU: queryCPU}}})
	m.throttle = apptest.Must(strconv.ParseFloat(template.Parameters["RequestsPerSecond"].Default, 64))

	t.Run("within their bounds", func(t *testing.T) {
		for _, c := range []struct {
			what  string
			usage Usage
			most  float64
		}{
			{"an idle month", m.idle, 1},
			{"a million steady reports", m.steady.Times(million), 6.5},
			{"a million mixed reports, stored for a month", m.mixed.Times(million), 10},
			{"an hour's wait for an answer", m.questionHour, 0.10},
			{"an hour's wait at a held call", m.heldHour, 0.10},
			{"a million spans, stored for a month", m.span.Times(million), 3},
		} {
			if bill := c.usage.Bill(m.memory); bill.Total() > c.most || bill.Table <= 0 || bill.Lambda <= 0 {
				t.Errorf("%s: $%.2f (%+.2f), want at most $%v", c.what, bill.Total(), bill, c.most)
			}
		}
	})

	t.Run("within their write units", func(t *testing.T) {
		for _, c := range []struct {
			what  string
			usage Usage
			most  float64
		}{
			{"a steady report with a key", m.steady, 7},
			{"a gateway call", m.gatewayCall, 8.2},
			{"a hook's event in a batch of 10", m.batchedHookEvent, 4},
		} {
			if units := c.usage.WriteUnits; units > c.most || units < 1 {
				t.Errorf("%s: %.2f write units, want at most %v", c.what, units, c.most)
			}
		}
	})

	t.Run("as the page says", func(t *testing.T) {
		text := string(apptest.Must(os.ReadFile(page)))
		for name, want := range m.tables() {
			block := regexp.MustCompile(`(?s)<!-- ` + name + ` -->\n(.*?)<!-- end -->`).FindStringSubmatchIndex(text)
			if block == nil {
				t.Fatalf("docs/cost.md has no table %q", name)
			}
			if has := text[block[2]:block[3]]; !*update && !agree(has, want) {
				t.Errorf("docs/cost.md is stale; run make cost. It has\n%s\nand the model says\n%s", has, want)
			}
			text = text[:block[2]] + want + text[block[3]:]
		}
		if *update {
			if err := os.WriteFile(page, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	})
}

var figure = regexp.MustCompile(`\d[\d,]*(\.\d+)?`)

// agree lets figures differ by a twentieth, or by one in a last decimal: the
// jobs work in parallel, so how often they conflict and retry is up to chance.
func agree(a, b string) bool {
	if figure.ReplaceAllString(a, "0") != figure.ReplaceAllString(b, "0") {
		return false
	}
	value := func(text string) float64 {
		return apptest.Must(strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64))
	}
	others := figure.FindAllString(b, -1)
	for i, text := range figure.FindAllString(a, -1) {
		slack := value(text) / 20
		if _, decimals, ok := strings.Cut(text, "."); ok {
			slack = max(slack, 1.5*math.Pow10(-len(decimals)))
		}
		if math.Abs(value(text)-value(others[i])) > slack {
			return false
		}
	}
	return true
}
