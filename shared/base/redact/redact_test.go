package redact_test

import (
	"encoding/json"
	"strings"
	"testing"

	"perch/shared/base/redact"
)

// filler is the body of a made-up credential, put together here so that no scanner takes this file for a leak.
func filler(n int) string { return strings.Repeat("A1B2", n)[:n] }

// secrets has texts in which % stands for a secret.
var secrets = map[string]string{
	"Authorization: Bearer %, then more":          "abc.DEF-123_x==",
	`{"authorization":"Basic %"}`:                 "dXNlcjpwYXNz",
	"dial postgres://app:%@db:5432/x failed":      "p@ss:w0rd",
	"redis://:%@cache":                            "letmein",
	"curl -s -u ana:% https://example.com":        "letmein",
	"GET /a.csv?sv=1&sig=%&se=2":                  filler(40) + "%3D",
	"https://hooks.slack.com/services/% gave 404": "T0/B0/" + filler(24),
	"https://discord.com/api/webhooks/12/%?wait":  filler(60),
	"https://api.telegram.org/bot%/sendMessage":   "12:" + filler(35),
	"the id % is unknown":                         "AKIA" + filler(16),
	"aws_secret_access_key = %":                   "w/" + filler(38),
	"push with %.":                                "ghp_" + filler(36),
	"(%)":                                         "sk-ant-api03-" + filler(40),
	"stripe %":                                    "sk_live_" + filler(24),
	"slack %":                                     "xoxb-" + filler(24),
	"maps?k=%":                                    "AIza" + filler(35),
	"perch %, again":                              "mcp_" + filler(43),
	"jwt %":                                       "eyJ" + filler(20) + ".eyJ" + filler(20) + "." + filler(20),
	"key:\n%\nrest":                               "-----BEGIN RSA PRIVATE KEY-----\n" + filler(64) + "\n-----END RSA PRIVATE KEY-----",
	"cut short: %":                                "-----BEGIN PRIVATE KEY-----\n" + filler(64),
	"DB_PASSWORD=% ./run":                         "letmein",
	`API_KEY="%" ./run`:                           "two words",
	`body {\"token\": \"%\"}`:                     "abc",
	"mysql --password % -h db":                    "letmein",
	"日本語 İ x-api-key: % 日本語":                      filler(20),
}

func TestSecretsAreReplacedAndTheRestIsKept(t *testing.T) {
	for text, secret := range secrets {
		if got, want := redact.Text(strings.Replace(text, "%", secret, 1)), strings.Replace(text, "%", redact.Mark, 1); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		"", "Bearer authentication failed", "password: required", "the token has expired", "max_tokens=4096, input_tokens: 123456",
		"https://example.com:8443/a@b", "http://localhost:3000?to=ana@example.com", "git@github.com:team/repo.git",
		"task-0123456789012345678901234", "sk-learn-is-a-python-library", "commit 3f786850e387550fdab836ed7e6dc881de23001b",
		"if token == nil", "docker run -u 1000:1000 app", "-----BEGIN PUBLIC KEY-----", "ASIA PACIFIC", "mcp__perch__post_status",
	} {
		if got := redact.Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestJSONKeepsItsOrderAndSpelling(t *testing.T) {
	for data, want := range map[string]string{
		`{"z": 1.0, "a": ["\u00e9", "token"], "tokens": "12"}`:        `{"z": 1.0, "a": ["\u00e9", "token"], "tokens": "12"}`,
		`{"db":{"Password" : "two \"words\""},"next":"kept"}`:         `{"db":{"Password" : "[redacted]"},"next":"kept"}`,
		`{"token":null,"after":"kept","secret":""}`:                   `{"token":null,"after":"kept","secret":""}`,
		`["https:\/\/ana:letmein@db"]`:                                `["https://ana:[redacted]@db"]`,
		`{"https://ana:letmein@db": "down"}`:                          `{"https://ana:[redacted]@db": "down"}`,
		`{"headers":{"Authorization":["Custom abc"],"Via":["kept"]}}`: `{"headers":{"Authorization":["[redacted]"],"Via":["kept"]}}`,
	} {
		if got := redact.JSON(json.RawMessage(data)); string(got) != want {
			t.Errorf("%s became %s, want %s", data, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for text, secret := range secrets {
		f.Add(strings.Replace(text, "%", secret, 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := redact.Text(text); got != text && !strings.Contains(got, redact.Mark) {
			t.Errorf("%q became %q, with no mark", text, got)
		}
		if key := "ghp_" + filler(36); strings.Contains(redact.Text(text+" "+key), key) {
			t.Errorf("%q hides a key that follows it", text)
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"password":"a","b":["Bearer abcdefg1"]}`, `"\\"`, `{"token":{"secret":"\ud800"}}`, `{"a\"token":["x"]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if json.Valid(data) && !json.Valid(redact.JSON(data)) {
			t.Errorf("%s became %s", data, redact.JSON(data))
		}
	})
}
