package redact_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"perch/shared/base/redact"
)

func corpus(t testing.TB, name string) (texts []string) {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		line = strings.TrimRight(line, "\r\n")
		if line != "" && !strings.HasPrefix(line, "# ") {
			texts = append(texts, strings.ReplaceAll(line, "⏎", "\n"))
		}
	}
	return texts
}

const upper, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"

var (
	slot      = regexp.MustCompile(`\{[ahub]\d+\}`)
	secret    = regexp.MustCompile(`(?s)«.*?»`)
	alphabets = map[byte]string{
		'a': upper + strings.ToLower(upper) + digits, 'h': digits + "abcdef", 'u': upper + digits, 'b': upper + strings.ToLower(upper) + digits + "+/",
	}
)

// fill makes up a line's credentials, which are not in the file so that no scanner takes it for a leak.
func fill(line string, random *rand.Rand) (text, want string) {
	line = slot.ReplaceAllStringFunc(line, func(slot string) string {
		n, _ := strconv.Atoi(slot[2 : len(slot)-1])
		made, alphabet := make([]byte, n), alphabets[slot[1]]
		for i := range made {
			made[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(made)
	})
	return strings.NewReplacer("«", "", "»", "").Replace(line), secret.ReplaceAllString(line, redact.Mark)
}

func TestSecretsAreReplacedAndTheRestIsKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, line := range corpus(t, "secrets.txt") {
		for range 200 {
			text, want := fill(line, random)
			if got := redact.Text(text); got != want {
				t.Errorf("%q became %q, want %q", text, got, want)
				break
			}
			if again := redact.Text(want); again != want { // the hook redacts, and then the server
				t.Errorf("%q became %q", want, again)
				break
			}
		}
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range append(corpus(t, "ordinary.txt"), "") {
		if got := redact.Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestALongSecretIsReplacedWhole(t *testing.T) {
	for _, line := range []string{"password=«{a9000}» rest", `"token": "«{b9000}»" rest`, "Bearer «{a9000}» rest", "«eyJ{a900}.eyJ{a9000}.{a90}» rest", "https://a:«{a3000}»@example.com"} {
		if text, want := fill(line, rand.New(rand.NewPCG(1, 2))); redact.Text(text) != want {
			t.Errorf("%s became %.100q", line, redact.Text(text))
		}
	}
}

func TestJSONLosesItsSecretsAndKeepsItsOrderAndSpelling(t *testing.T) {
	for _, line := range []string{
		`{"z": 1.0, "a": ["\u00e9", "token"], "tokens": "12", "max_tokens": 4096, "cost_per_token": 1.5e-5, "pass": 12}`,
		`{"tokens": {"input": 12}, "key": "7c9e6679-7425-40de-944b-e07fc1f90ae7", "token_count": 1234567, "has_password": "yes"}`,
		`{"token":null,"after":"kept","secret":"","password":false}`,
		`{"db":{"Password" : «"two \"words\""»},"next":"kept"}`,
		`{"password": «1234», "api_key": «-1.5e9», "next": 1}`,
		`{"api_keys": [«"a"», [«2»], {"b": «"c"»}], "next": ["kept"]}`,
		`{"secret": {"user": «"ana"», "pin": «1234», "set": true}, "next": {"user": "ana"}}`,
		`{"headers":{"Authorization":[«"Custom abc"»],"Via":["kept"]}}`,
		`{"pass\u0077ord": «"a"», "STRIPE_KEY": «"{a24}"», "DB_PASS": «"b"»}`,
		`[{"name": "DB_PASSWORD", "value": «"a"»}, {"name": "HOST", "value": "db"}]`,
		`{"args": ["--token", «"abc"», "--force", "kept"]}`,
	} {
		data, want := fill(line, rand.New(rand.NewPCG(1, 2)))
		want = strings.ReplaceAll(want, redact.Mark, strconv.Quote(redact.Mark))
		if got := redact.JSON(json.RawMessage(data)); string(got) != want {
			t.Errorf("%s became %s, want %s", data, got, want)
		}
	}
	const data, want = `{"https://ana:letmein@db": ["https:\/\/ana:letmein@db"]}`, `{"https://ana:[redacted]@db": ["https://ana:[redacted]@db"]}`
	if got := redact.JSON(json.RawMessage(data)); string(got) != want {
		t.Errorf("got %s", got)
	}
}

// The scanner indexes by hand, and a text may be cut anywhere.
func TestPiecesOfTextsInAnyOrderHideNoKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var texts []string
	for _, line := range append(corpus(t, "secrets.txt"), corpus(t, "ordinary.txt")...) {
		text, _ := fill(line, random)
		texts = append(texts, text)
	}
	for range 50_000 {
		var joined string
		for range 1 + random.IntN(3) {
			text := texts[random.IntN(len(texts))]
			end := random.IntN(len(text) + 1)
			joined += text[random.IntN(end+1)*random.IntN(2) : end]
		}
		if checkText(t, joined); t.Failed() {
			return
		}
	}
}

func checkText(t *testing.T, text string) {
	got := redact.Text(text)
	rest := text
	for kept := range strings.SplitSeq(got, redact.Mark) {
		var found bool
		_, rest, found = strings.Cut(rest, kept)
		if !found {
			t.Fatalf("%q became %q, which is more than taking parts out", text, got)
		}
	}
	if got != text && !strings.Contains(got, redact.Mark) {
		t.Errorf("%q became %q, with no mark", text, got)
	}
	body := strings.Repeat("A1b2", 9)
	if strings.Contains(redact.Text(text+" ghp_"+body), body) && !strings.Contains(text, body) {
		t.Errorf("%q hides a key that follows it", text)
	}
}

func FuzzText(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, line := range append(corpus(f, "secrets.txt"), corpus(f, "ordinary.txt")...) {
		text, _ := fill(line, random)
		f.Add(text)
	}
	f.Fuzz(checkText)
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"password":"a","b":["Bearer abcdefg1"]}`, `"\\"`, `{"token":{"secret":"\ud800"}}`, `{"a\"token":["x",-1e5]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !json.Valid(data) {
			return
		}
		if !json.Valid(redact.JSON(data)) {
			t.Errorf("%s became %s", data, redact.JSON(data))
		}
		after := json.RawMessage(`[` + string(data) + `,{"password":[7]}]`)
		if got := redact.JSON(after); !strings.HasSuffix(string(got), `{"password":["[redacted]"]}]`) {
			t.Errorf("%s became %s", after, got)
		}
	})
}

func BenchmarkText(b *testing.B) {
	secrets, _ := fill(strings.Join(corpus(b, "secrets.txt"), "\n"), rand.New(rand.NewPCG(1, 2)))
	for name, text := range map[string]string{
		"status":   "Processed 1,200 of 5,000 rows from the orders table",
		"trace":    strings.Repeat("  File \"/srv/app/orders/importer.py\", line 212, in load_batch\n    rows = client.fetch(cursor, limit=500)\n", 40),
		"ordinary": strings.Join(corpus(b, "ordinary.txt"), "\n"),
		"secrets":  secrets,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				redact.Text(text)
			}
		})
	}
}
