// Package sdktest runs MCP servers behind the authorization of the official
// TypeScript and Python SDKs, for integration tests. The SDK serves the metadata,
// registration, authorization, token and revocation endpoints and checks each
// bearer token; the scripts here only store what it hands them.
//
// Each server has a consent page, and one tool, whoami, which answers with the
// name that was typed there. Refresh tokens rotate, and the second use of one ends its grant.
package sdktest

import (
	"embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"perch/shared/gateway/upstream/upstreamtest"
)

//go:embed consent.html server.mts server.py
var scripts embed.FS

// SDK names an official SDK.
type SDK string

// The SDKs.
const (
	TypeScript SDK = "typescript"
	Python     SDK = "python"
)

// SDKs lists them all.
var SDKs = []SDK{TypeScript, Python}

// The controls of the consent page, for a browser.
const (
	UserField   = `input[name="user"]`
	AllowButton = `button[value="allow"]`
	DenyButton  = `button[value="deny"]`
)

// Server is a running server, which is its own authorization server.
type Server struct {
	// URL is the MCP endpoint.
	URL    string
	origin string
	t      testing.TB
}

// Start runs a server until the test ends. Its access tokens last for tokenLife, in whole seconds.
func Start(t testing.TB, sdk SDK, tokenLife time.Duration) *Server {
	t.Helper()
	s := &Server{t: t}
	folder := t.TempDir()
	s.must(os.CopyFS(folder, scripts))
	program, args := s.tool("PERCH_TEST_PYTHON"), []string{"server.py"}
	if sdk == TypeScript {
		s.must(os.Symlink(s.tool("PERCH_TEST_MCP_SDK"), filepath.Join(folder, "node_modules")))
		program, args = s.tool("PERCH_TEST_NODE"), []string{"--experimental-strip-types", "--no-warnings", "server.mts"}
	}
	s.origin = upstreamtest.Launch(t, func(port string) *exec.Cmd {
		cmd := exec.Command(program, append(args, port, strconv.Itoa(int(tokenLife.Seconds())))...)
		cmd.Dir = folder
		return cmd
	})
	s.URL = s.origin + "/mcp"
	return s
}

func (s *Server) tool(variable string) string {
	s.t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		s.t.Fatalf("%s is not set: run make integration", variable)
	}
	return path
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Allow does a person's part, from the authorization address that a client sent
// them to. It returns the address that they are sent back to, and does not open it.
func (s *Server) Allow(authorizeURL, user string) string {
	s.t.Helper()
	return s.decide(authorizeURL, url.Values{"decision": {"allow"}, "user": {user}})
}

// Deny is Allow for a person who refuses.
func (s *Server) Deny(authorizeURL string) string {
	s.t.Helper()
	return s.decide(authorizeURL, url.Values{"decision": {"deny"}})
}

func (s *Server) decide(authorizeURL string, form url.Values) string {
	s.t.Helper()
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	page := s.redirectOf(browser.Get(authorizeURL)) //nolint:bodyclose // redirectOf does
	if page.Path != "/consent" {                    // the SDK has refused the request, and says so to the client
		return page.String()
	}
	form.Set("request", page.Query().Get("request"))
	return s.redirectOf(browser.PostForm(s.origin+"/consent", form)).String() //nolint:bodyclose // redirectOf does
}

func (s *Server) redirectOf(response *http.Response, err error) *url.URL {
	s.t.Helper()
	s.must(err)
	defer response.Body.Close()
	target, err := response.Location()
	if err != nil {
		body, _ := io.ReadAll(response.Body)
		s.t.Fatalf("%s answered %s: %s", response.Request.URL.Path, response.Status, body)
	}
	return target
}

// Seen is what a server has seen.
type Seen struct {
	Registrations, Refreshes, Calls int
	// Sessions counts those that were opened, on the TypeScript server only.
	Sessions int
	// Grants are those in force.
	Grants int
	// Issued is every token and client secret that it has given out.
	Issued []string
}

// Seen asks the server.
func (s *Server) Seen() (seen Seen) {
	s.t.Helper()
	response, err := http.Get(s.origin + "/test/seen")
	s.must(err)
	s.must(errors.Join(json.NewDecoder(response.Body).Decode(&seen), response.Body.Close()))
	return seen
}

// ExpireTokens makes every access token one whose time has passed.
func (s *Server) ExpireTokens() { s.post("/test/expire") }

// EndGrantsOf withdraws a user's consent.
func (s *Server) EndGrantsOf(user string) { s.post("/test/withdraw?user=" + url.QueryEscape(user)) }

func (s *Server) post(path string) {
	s.t.Helper()
	response, err := http.Post(s.origin+path, "", nil)
	s.must(err)
	s.must(response.Body.Close())
	if response.StatusCode != http.StatusNoContent {
		s.t.Fatalf("%s answered %s", path, response.Status)
	}
}
