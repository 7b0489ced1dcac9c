package errorgroup

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// corpus returns the errors of testdata/errors.txt, each as its repeats.
func corpus(t testing.TB) (errs [][]string) {
	text, err := os.ReadFile("testdata/errors.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, paragraph := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
		if !strings.Contains(paragraph, " ≠ ") {
			errs = append(errs, strings.Split(paragraph, "\n"))
			continue
		}
		for message := range strings.SplitSeq(strings.ReplaceAll(paragraph, "\n", " ≠ "), " ≠ ") {
			errs = append(errs, []string{message})
		}
	}
	return errs
}

func TestRepeatsShareAFingerprintAndDifferentErrorsDoNot(t *testing.T) {
	seen := map[string]string{}
	for _, repeats := range corpus(t) {
		first := Fingerprint(repeats[0])
		if other, taken := seen[first]; taken {
			t.Errorf("%q is grouped with %q", repeats[0], other)
		}
		seen[first] = repeats[0]
		for _, message := range repeats[1:] {
			if Fingerprint(message) != first {
				t.Errorf("%q is not grouped with %q:\n%q\n%q", message, repeats[0], template(message), template(repeats[0]))
			}
		}
	}
	if len(seen) < 150 {
		t.Errorf("only %d errors were read", len(seen))
	}
}

func TestColoursAreIgnored(t *testing.T) {
	if Fingerprint("\x1b[1;31merror\x1b[0m 1045") != Fingerprint("error 1045") {
		t.Error("a colour changes a fingerprint")
	}
}

func TestEveryCodeHasItsOwnFingerprint(t *testing.T) {
	seen := map[string]string{}
	add := func(format string, code int) {
		message := fmt.Sprintf(format, code)
		if other, taken := seen[Fingerprint(message)]; taken {
			t.Errorf("%q is grouped with %q", message, other)
		}
		seen[Fingerprint(message)] = message
	}
	for code := range 600 {
		add("make: exit status %d after 3s", code)
		add("[Errno %d] on job 12", code)
		if code >= 400 && http.StatusText(code) != "" {
			add("GET https://api.example.com/users/7: %d", code)
			add("the API responded %d in 31ms", code)
		}
	}
}

// A short random id can spell a name, so a few are kept. The bounds are what this seed gives, with some room.
func TestRandomValuesAreIgnored(t *testing.T) {
	const hex, lower, upper = "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	dice := rand.New(rand.NewPCG(1, 2))
	random := func(alphabet string, length int) string {
		id := make([]byte, length)
		for i := range id {
			id[i] = alphabet[dice.IntN(len(alphabet))]
		}
		return string(id)
	}
	instant := func(layout string) string { return time.Unix(dice.Int64N(2e9), dice.Int64N(1e9)).UTC().Format(layout) }
	for _, c := range []struct {
		name string
		// mostKept is how many of 1,000 may fall outside the group.
		mostKept int
		value    func() string
	}{
		{"number", 0, func() string { return fmt.Sprint(dice.IntN(1000)) }},
		{"duration", 0, func() string { return time.Duration(dice.Int64N(1 << (1 + dice.IntN(50)))).String() }},
		{"RFC 3339", 0, func() string { return instant(time.RFC3339Nano) }},
		{"RFC 1123", 0, func() string { return instant(time.RFC1123) }},
		{"Unix date", 0, func() string { return instant(time.UnixDate) }},
		{"UUID", 0, func() string {
			return random(hex, 8) + "-" + random(hex, 4) + "-" + random(hex, 4) + "-" + random(hex, 4) + "-" + random(hex, 12)
		}},
		{"short commit", 0, func() string { return random(hex, 7) }},
		{"trace id", 0, func() string { return random(hex, 32) }},
		{"ULID", 0, func() string { return "01" + random("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 24) }},
		{"pod", 5, func() string {
			return "api-" + random("bcdfghjklmnpqrstvwxz2456789", 10) + "-" + random("bcdfghjklmnpqrstvwxz2456789", 5)
		}},
		{"temporary file", 0, func() string { return "/tmp/" + random(lower, 8) + "/" + random(lower, 5) }},
		{"24 of base 62", 5, func() string { return "msg_" + random(digits+lower+upper, 24) }},
		{"14 of base 62", 20, func() string { return "cus_" + random(digits+lower+upper, 14) }},
		{"21 of base 64", 120, func() string { return random(digits+lower+upper+"-_", 21) }},
		{"8 of base 36", 110, func() string { return random(digits+lower, 8) }},
	} {
		sizes, largest := map[string]int{}, 0
		for range 1000 {
			fingerprint := Fingerprint("could not load " + c.value() + " this time")
			sizes[fingerprint]++
			largest = max(largest, sizes[fingerprint])
		}
		t.Logf("%s: %d of 1,000 are outside the group", c.name, 1000-largest)
		if 1000-largest > c.mostKept {
			t.Errorf("%s: %d of 1,000 are outside the group", c.name, 1000-largest)
		}
	}
}

// Groups and repeat windows are stored under these. The first is from data that the first release wrote.
func TestStoredFingerprintsDoNotChange(t *testing.T) {
	if got := Format1Fingerprint("Connection refused"); got != "1a28032cdce53064" {
		t.Errorf("format 1's is %s", got)
	}
	if got := Fingerprint("job 12: HTTP 500 from /v1/users after 3 tries"); got != "6e3ede90004a275d" {
		t.Errorf("format 2's is %s", got)
	}
}

func FuzzFingerprint(f *testing.F) {
	for _, repeats := range corpus(f) {
		f.Add(repeats[0], uint32(12))
	}
	f.Add("https://\xff\\ C: /?\x00 -_- a/?.", uint32(0))
	f.Fuzz(func(t *testing.T, message string, n uint32) {
		of := func(n uint32, status int) string {
			return Fingerprint(fmt.Sprintf("%s . then job %d got status %d after %dms", message, n, status, n))
		}
		if of(n, 404) != of(1, 404) {
			t.Errorf("an id after %q changes its fingerprint", message)
		}
		if of(n, 404) == of(n, 500) {
			t.Errorf("a status after %q is ignored", message)
		}
	})
}

// The rate of each shape must be the same at both sizes. The larger is the most that a report may hold.
func BenchmarkFingerprint(b *testing.B) {
	for _, shape := range []struct{ name, text string }{
		{"usual", "GET https://api.example.com/users/12/orders failed with status 503 after 1.5s (request req_8f3a9c) "},
		{"one word", "aB3-"}, {"one path", "/a.b"}, {"marks", "-("}, {"queries", "/?a'"}, {"numbers", "404 "},
	} {
		for _, size := range []int{100, 128 << 10} {
			message := strings.Repeat(shape.text, size/len(shape.text)+1)[:size]
			b.Run(fmt.Sprint(shape.name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					Fingerprint(message)
				}
			})
		}
	}
}
