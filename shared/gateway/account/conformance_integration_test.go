//go:build integration

package account_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/web/webtest"
)

// expectedFailures are the suite's authorization scenarios that Perch does not pass, with why.
var expectedFailures = map[string]string{
	"auth/basic-cimd": "it accepts only the client id https://conformance-test.local/client-metadata.json. Perch's is at its own address, " +
		"and a Perch that no authorization server could reach, as here, registers dynamically",
	"auth/2025-03-26-oauth-endpoint-fallback": "Perch does not guess endpoints: a server with no metadata is taken to want a token from an admin",

	// Extensions, which no revision requires.
	"auth/client-credentials-jwt":           "a client proves itself with a secret, and not with private_key_jwt",
	"auth/enterprise-managed-authorization": "Perch exchanges no token of an identity provider",
	"auth/wif-jwt-bearer":                   "Perch has no workload identity to present",
	"auth/dpop":                             "Perch sends only bearer tokens",
	"auth/dpop-nonce":                       "Perch sends only bearer tokens",
}

// expectedRefusals are the scenarios in which no call succeeds, with what the person is told.
var expectedRefusals = map[string]string{
	"auth/resource-mismatch":        "is for another resource",
	"auth/metadata-issuer-mismatch": "metadata names another issuer",
	"auth/iss-supported-missing":    "the answer names no issuer",
	"auth/iss-wrong-issuer":         "the answer names another issuer",
	"auth/iss-unexpected":           "the answer names another issuer",
	"auth/iss-normalized":           "the answer names another issuer",
	"auth/scope-retry-limit":        "Server suite answered HTTP 4", // the suite ends it

	"auth/2025-03-26-oauth-endpoint-fallback": "knows of no OAuth",
	"auth/client-credentials-jwt":             "client_secret is required",
	"auth/enterprise-managed-authorization":   "Nothing was connected",
	"auth/wif-jwt-bearer":                     "Nothing was connected",
}

// scenario is one of the suite's, as it is given to a client.
type scenario struct {
	Name    string `json:"name"`
	URL     string `json:"url"`
	Context struct {
		ClientID     string `json:"client_id"`
		ClientSecret string `json:"client_secret"`
	} `json:"context"`

	played chan struct{}
}

// verdict matches a scenario in the suite's summary, with the checks that failed. A warning counts as a failure.
var verdict = regexp.MustCompile(`(?m)^(✓|✗) (auth/[\w-]+): .*(\n    - .*)*`)

func TestIntegrationConformanceAsAnOAuthClient(t *testing.T) {
	// By default a scenario runs at 2025-11-25, unless it is of another revision alone.
	t.Run("all", func(t *testing.T) {
		verdicts := runSuite(t, "--suite", "all")
		for _, expected := range []map[string]string{expectedFailures, expectedRefusals} {
			for name := range expected {
				if !verdicts[name] {
					t.Errorf("the suite has no scenario %s", name)
				}
			}
		}
	})
	t.Run("2026-07-28", func(t *testing.T) { runSuite(t, "--suite", "auth", "--spec-version", "2026-07-28") })
}

// runSuite has a new Perch play each authorization scenario, and returns those that the suite judged.
func runSuite(t *testing.T, selection ...string) map[string]bool {
	scenarios := make(chan scenario)
	player := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s := scenario{played: make(chan struct{})}
		if json.NewDecoder(r.Body).Decode(&s) == nil {
			scenarios <- s
			<-s.played
		}
	}))
	defer player.Close()
	node, program := awstest.Need(t, "PERCH_TEST_NODE"), filepath.Join(awstest.Need(t, "PERCH_TEST_MCP_BIN"), "conformance")
	suite := exec.Command(node, append([]string{
		"--require", "./testdata/loopback.cjs", program, "client", "--command", node + " testdata/client.mjs", "--timeout", "240000", "--verbose",
	}, selection...)...)
	suite.Env = []string{"PATH=" + os.Getenv("PATH"), "PERCH_TEST_PLAYER=" + player.URL}
	var output []byte
	go func() {
		output, _ = suite.CombinedOutput() // its status also counts the scenarios that are not about authorization
		close(scenarios)
	}()
	for s := range scenarios {
		t.Run(strings.TrimPrefix(s.Name, "auth/"), func(t *testing.T) {
			defer close(s.played)
			err, want := s.play(t), expectedRefusals[s.Name]
			if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}

	judged := map[string]bool{}
	for _, found := range verdict.FindAllStringSubmatch(string(output), -1) {
		passed, name := found[1] == "✓", found[2]
		judged[name] = true
		if reason, listed := expectedFailures[name]; passed && listed {
			t.Errorf("%s passes, though it is listed: %s", name, reason)
		} else if !passed && !listed {
			t.Error(found[0])
		}
	}
	if len(judged) == 0 {
		t.Errorf("the suite judged nothing:\n%s", output)
	}
	t.Logf("the suite judged %d scenarios", len(judged))
	return judged
}

// play does as a team would: an admin adds the server, an agent calls a tool, and
// its person follows each link that the agent is given. The error is what stopped them.
func (s scenario) play(t *testing.T) error {
	p := apptest.Start(t, func(o *app.Options) { o.Settings.AllowHosts = []string{"localhost", "127.0.0.1"} })
	server := gateway.NewServer{Name: "suite", URL: s.URL}
	server.ClientID, server.ClientSecret = s.Context.ClientID, s.Context.ClientSecret
	if strings.Contains(s.Name, "client-credentials") {
		server.Account = account.ClientCredentials
	}
	if added := p.Do(p.Admin, "POST /servers", server); added.Status != http.StatusCreated {
		return fmt.Errorf("add the server: %s", added.Body)
	}
	person := p.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
	browser, agent := webtest.Visitor(t, p.URL).Holding(person.SignIn), p.Connect(person.Key, apptest.Connection{})

	// Perch never asks for consent by itself, so the limit on attempts is a person's patience.
	const patience = 3
	for asked := 0; ; asked++ {
		tool := firstTool(t, agent)
		if tool == "" {
			return fmt.Errorf("no tool is listed: %s", apptest.Get[gateway.Server](p, "/servers/suite").Error)
		}
		text, failed := agent.Try(tool, `{}`)
		link := address.FindString(text)
		if !failed {
			return nil
		}
		if link == "" || asked == patience {
			return fmt.Errorf("call %s: %s", tool, text)
		}
		page := browser.Open(link)
		page = page.Submit(page.URL.EscapedPath() + "/connect")
		if page.Status != http.StatusOK {
			return fmt.Errorf("connect: %d %s", page.Status, page.Says("body"))
		}
	}
}

func firstTool(t *testing.T, agent apptest.Session) string {
	for _, tool := range apptest.Must(agent.ListTools(t.Context(), nil)).Tools {
		if strings.HasPrefix(tool.Name, "suite__") {
			return tool.Name
		}
	}
	return ""
}
