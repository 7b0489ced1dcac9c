//go:build integration

package minilm_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/embed/wordpiece"
)

func part(t testing.TB, variable string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set: source .ci/parts/model.sh", variable)
	}
	return value
}

func realModel(t testing.TB) *minilm.Model {
	return minilm.New(minilm.Options{Dir: part(t, "PERCH_TEST_MODEL_DIR")})
}

func mustEmbed(t testing.TB, model *minilm.Model, texts ...string) [][]float32 {
	vectors, err := model.Embed(t.Context(), texts)
	if err != nil {
		t.Fatal(err)
	}
	return vectors
}

// reference is testdata/reference.py, running.
type reference struct {
	t        testing.TB
	requests *json.Encoder
	replies  *json.Decoder
}

func startReference(t testing.TB) reference {
	dir := part(t, "PERCH_TEST_ONNX_DIR")
	python := exec.Command(dir+"/venv/bin/python", "testdata/reference.py", dir)
	python.Stderr = os.Stderr
	in, err := python.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := python.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := python.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		_ = python.Wait()
	})
	return reference{t, json.NewEncoder(in), json.NewDecoder(out)}
}

func ask[T any](r reference, op, text string) (reply T) {
	if err := r.requests.Encode(map[string]string{"op": op, "text": text}); err != nil {
		r.t.Fatal(err)
	}
	if err := r.replies.Decode(&reply); err != nil {
		r.t.Fatal(err)
	}
	return reply
}

type hardString struct {
	Text string  `json:"text"`
	IDs  []int32 `json:"ids"`
}

func hardStrings(t testing.TB) (cases []hardString) {
	data, err := os.ReadFile("../wordpiece/testdata/hard.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

// prose returns a text of this many tokens, markers included.
func prose(tokens int) string {
	words := strings.Fields("when the night build fails the agent reads the log , finds the test that broke and tells its team why")
	text := make([]string, tokens-2)
	for i := range text {
		text[i] = words[i%len(words)]
	}
	return strings.Join(text, " ")
}

func TestIntegrationTokensEqualTheReference(t *testing.T) {
	ref := startReference(t)
	for _, c := range hardStrings(t) {
		if want := ask[[]int32](ref, "ids", c.Text); !slices.Equal(c.IDs, want) {
			t.Errorf("hard.json has %v for %q, and the reference gives %v", c.IDs, c.Text, want)
		}
	}
	scripts := []*unicode.RangeTable{unicode.Latin, unicode.Greek, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.White_Space}
	pool := []rune("abcdefghijklmnopqrstuvwxyz   ")
	for r := range rune(0x3100) {
		if r < 0x530 || 0x2000 <= r && r < 0x2c00 || unicode.In(r, scripts...) {
			pool = append(pool, r)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		text := make([]rune, 1+random.IntN(12))
		for i := range text {
			text[i] = pool[random.IntN([]int{29, len(pool)}[random.IntN(2)])]
		}
		got, want := wordpiece.Encode(string(text)), ask[[]int32](ref, "ids", string(text))
		if !slices.Equal(got, want) {
			t.Errorf("%+q: got %v, want %v", string(text), got, want)
		}
	}
}

func cosine(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestIntegrationVectorsEqualTheReference(t *testing.T) {
	texts := []string{prose(15), prose(16), prose(17), prose(200), prose(256)}
	for _, c := range hardStrings(t) {
		texts = append(texts, c.Text)
	}
	ref, least := startReference(t), 1.0
	for i, got := range mustEmbed(t, realModel(t), texts...) {
		c := cosine(got, ask[[]float32](ref, "vector", texts[i]))
		if !(c >= 0.99999 && c <= 1.00001) {
			t.Errorf("%q: the cosine with onnxruntime is %v", texts[i], c)
		}
		least = min(least, c)
	}
	t.Logf("least cosine of %d texts: %.8f", len(texts), least)
}

// The real weights stay out of this one, so that emulation takes only seconds.
func TestIntegrationARM64(t *testing.T) {
	test := exec.Command("go", "test", "-count=1", "-vet=off", "-exec", "qemu-aarch64", ".", "./kernel")
	test.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := test.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// The two take turns in short rounds, so that a change in load falls on both.
// Perch's time includes tokenizing and pooling; onnxruntime's does not.
func BenchmarkBesideONNXRuntime(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	model, ref := realModel(b), startReference(b)
	for _, tokens := range []int{16, 200} {
		text := prose(tokens)
		if got := embed.Tokens(text) + 2; got != tokens {
			b.Fatalf("the text has %d tokens, not %d", got, tokens)
		}
		b.Run(fmt.Sprintf("tokens=%d", tokens), func(b *testing.B) {
			var ours, theirs []time.Duration
			for range 6 {
				for range 5 {
					ours = append(ours, timed(func() { mustEmbed(b, model, text) }))
				}
				for range 5 {
					theirs = append(theirs, ask[time.Duration](ref, "time", text))
				}
			}
			b.ReportMetric(median(ours), "perch-ms")
			b.ReportMetric(median(theirs), "onnxruntime-ms")
			b.ReportMetric(median(ours)/median(theirs), "ratio")
		})
	}
}

func BenchmarkFirstEmbed(b *testing.B) {
	var times []time.Duration
	for range 5 {
		times = append(times, timed(func() { mustEmbed(b, realModel(b), prose(16)) }))
	}
	b.ReportMetric(median(times), "ms")
}

func BenchmarkBatchOnAllCores(b *testing.B) {
	model := realModel(b)
	mustEmbed(b, model, "")
	for _, tokens := range []int{30, 200} {
		b.Run(fmt.Sprintf("tokens=%d", tokens), func(b *testing.B) {
			texts := slices.Repeat([]string{prose(tokens)}, 12000/tokens)
			took := timed(func() { mustEmbed(b, model, texts...) })
			b.ReportMetric(float64(len(texts))/took.Seconds(), "texts/s")
		})
	}
}
