//go:build integration

package cli_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"perch/infra/awstest"
	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

func TestIntegrationConformance(t *testing.T) {
	for _, setup := range []string{"alone", "reference"} {
		perch := perchtest.New(t).Serve()
		if setup == "reference" {
			addGatewayServer(t, perch, "ref", upstreamtest.Launch(t, func(port string) *exec.Cmd {
				return exec.Command(awstest.Need(t, "PERCH_TEST_MCP_REFERENCE"), "-http", "127.0.0.1:"+port)
			}))
		}
		address := conformanceProxy(t, perch)
		for _, revision := range []string{"2025-11-25", "2026-07-28"} {
			t.Run(setup+"-"+revision, func(t *testing.T) {
				expected, err := filepath.Abs("testdata/gateway/" + setup + "-" + revision + ".yaml")
				if err != nil {
					t.Fatal(err)
				}
				suite := exec.Command(awstest.Need(t, "PERCH_TEST_NODE"), filepath.Join(awstest.Need(t, "PERCH_TEST_MCP_BIN"), "conformance"),
					"server", "--url", address, "--requirements", revision, "--expected-failures", expected, "--timeout", "120000")
				suite.Dir = t.TempDir()
				output, err := suite.CombinedOutput()
				total := regexp.MustCompile(`Total: [1-9]\d* passed.*`).Find(output)
				if err != nil || total == nil {
					t.Fatalf("%v\n%s", err, output)
				}
				t.Logf("%s", total)
			})
		}
	}
}

func addGatewayServer(t testing.TB, perch *perchtest.Server, name, address string) {
	t.Helper()
	server, err := client.Post[gateway.Server](t.Context(), perch.Admin, "/servers", gateway.NewServer{Name: name, URL: address})
	if err != nil || server.Health != gateway.Healthy {
		t.Fatalf("added %+v, %v", server, err)
	}
}

// conformanceProxy does the two things that the suite has no option for: it
// adds a key, and it adds and removes the prefix of the reference server's names.
// All else passes as it is, Host included.
func conformanceProxy(t *testing.T, perch *perchtest.Server) string {
	target, err := url.Parse(perch.URL)
	if err != nil {
		t.Fatal(err)
	}
	const fixtures = `(test_|json_schema_2020_12_tool)`
	inBody, inHeader := regexp.MustCompile(`("name":\s*")`+fixtures), regexp.MustCompile(`^(\s*)`+fixtures)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
			r.Out.Header.Set("Authorization", "Bearer "+perch.AgentKey)
			if name := r.In.Header.Get("Mcp-Name"); name != "" {
				r.Out.Header.Set("Mcp-Name", inHeader.ReplaceAllString(name, "${1}ref__${2}"))
			}
			if body, _ := io.ReadAll(r.In.Body); len(body) > 0 {
				body = inBody.ReplaceAll(body, []byte("${1}ref__${2}"))
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		},
		ModifyResponse: func(r *http.Response) error {
			defer r.Body.Close()
			body, err := io.ReadAll(r.Body)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`"name":"ref__`), []byte(`"name":"`)))), -1
			r.Header.Del("Content-Length")
			return err
		},
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL + "/mcp"
}
