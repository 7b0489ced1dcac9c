//go:build integration

package minilm_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"perch/shared/search/embed/minilm"
	"perch/shared/search/embed/wordpiece"
	"perch/shared/search/kerneltest"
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
	model, ref := realModel(t), startReference(t)
	want := make([][]float32, len(texts))
	for i, text := range texts {
		want[i] = ask[[]float32](ref, "vector", text)
	}
	kerneltest.Each(t, func(t *testing.T) {
		least := 1.0
		for i, got := range mustEmbed(t, model, texts...) {
			c := cosine(got, want[i])
			if !(c >= 0.99999 && c <= 1.00001) {
				t.Errorf("%q: the cosine with onnxruntime is %v", texts[i], c)
			}
			least = min(least, c)
		}
		t.Logf("least cosine of %d texts: %.8f", len(texts), least)
	})
}

// The real weights stay out of this one, so that emulation takes only seconds.
func TestIntegrationARM64(t *testing.T) {
	test := exec.Command("go", "test", "-count=1", "-vet=off", "-exec", "qemu-aarch64", ".", "./kernel", "../../index/dot")
	test.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := test.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
