package checkup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/base/figure"
	"perch/shared/store/table"
)

const (
	// maxSkew is the difference between two clocks that passes without a word.
	maxSkew       = 30 * time.Second
	maxReplyBytes = 1 << 20
	// publicTimeout is short, as a public address that this machine cannot reach may never answer.
	publicTimeout = 5 * time.Second
)

// request is a GET, or a POST if it has a body.
type request struct {
	url    string
	header http.Header
	body   []byte
}

// anonymous sends a request with no credential.
func (c *checker) anonymous(ctx context.Context, r request) (client.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, r.url, bytes.NewReader(r.body))
	if err != nil {
		return client.Reply{}, err
	}
	maps.Copy(outgoing.Header, r.header)
	response, err := c.perch.HTTP.Do(outgoing)
	if err != nil {
		return client.Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return client.Reply{Status: response.StatusCode, Header: response.Header, Body: body}, err
}

// refused records that a function did not answer as it should.
func (c *checker) refused(subject, asked string, reply client.Reply) {
	detail := fmt.Sprintf("%s answered %d %s", asked, reply.Status, http.StatusText(reply.Status))
	var refusal v1.Error
	if json.Unmarshal(reply.Body, &refusal) == nil && refusal.Message != "" {
		detail += ": " + refusal.Message
	}
	remedy := "Check that " + c.perch.URL + " is the address of a Perch, and that any proxy in front of it passes every path on."
	switch {
	case reply.Header.Get("Location") != "":
		remedy = "It redirects to " + reply.Header.Get("Location") + ". Use the address that Perch itself answers at."
	case reply.Status == http.StatusTooManyRequests || reply.Status == http.StatusServiceUnavailable:
		remedy = "On AWS, look for throttling: the account's Lambda concurrency, and the API's rate. " + c.seeLog("requests")
	case reply.Status >= http.StatusInternalServerError:
		remedy = c.seeLog("requests")
	}
	c.add(subject, Failed, detail, remedy)
}

// checkAPI checks the api function, the credential and the clocks. alive is the reply to GET /health.
func (c *checker) checkAPI(ctx context.Context, alive client.Reply) {
	me, err := client.Get[v1.Me](ctx, c.perch, "/me")
	refusal, isRefusal := errors.AsType[*v1.Error](err)
	switch {
	case err != nil && alive.Status != http.StatusOK:
		c.refused("API", "GET /health", alive)
		return
	case isRefusal && refusal.Status >= http.StatusInternalServerError:
		c.add("API", Failed, err.Error(), c.seeLog("requests"))
		return
	case err != nil:
		c.add("Credential", Failed, err.Error(), "")
		return
	}
	c.Me = me
	sent := c.perch.Now()
	health, err := client.Get[rest.Health](ctx, c.perch, "/health")
	if err != nil {
		c.add("API", Failed, "GET "+v1.Prefix+"/health failed: "+err.Error(), c.seeLog("requests"))
		return
	}
	if health.Now.IsZero() {
		c.add("API", Warning, "this Perch is older than this command, so most checks were left out", "Upgrade it.")
		return
	}
	c.health = &health
	c.add("API", OK, "version "+health.Version, "")
	c.add("Credential", OK, fmt.Sprintf("%s, of workspace %s", me.Role, me.Workspace), "")
	c.checkClock(sent, c.perch.Now())
}

// checkClock knows only that Perch read its clock at some time between sent and received.
func (c *checker) checkClock(sent, received time.Time) {
	const remedy = "Turn on time synchronization where the clock is wrong. Perch corrects the times of reports, but not those of spans."
	behind, ahead := c.health.Now.Sub(received), sent.Sub(c.health.Now)
	switch {
	case behind > maxSkew:
		c.add("Clock", Warning, fmt.Sprintf("this machine is %s behind Perch", behind.Round(time.Second)), remedy)
	case ahead > maxSkew:
		c.add("Clock", Warning, fmt.Sprintf("this machine is %s ahead of Perch", ahead.Round(time.Second)), remedy)
	default:
		c.add("Clock", OK, "this machine agrees with Perch", "")
	}
}

func (c *checker) checkMCP(ctx context.Context) {
	header := http.Header{"Accept": {"application/json, text/event-stream"}}
	body := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	hasCredential := c.Me.Role != ""
	var reply client.Reply
	var err error
	if hasCredential {
		reply, err = c.perch.Exchange(ctx, http.MethodPost, "/mcp", header, body)
	} else {
		header.Set("Content-Type", "application/json")
		reply, err = c.anonymous(ctx, request{url: c.perch.URL + "/mcp", header: header, body: body})
	}
	var answer struct {
		Result struct{ Tools []json.RawMessage }
		Error  struct{ Message string }
	}
	switch {
	case err != nil:
		c.add("MCP", Failed, err.Error(), c.seeLog("requests"))
	case !hasCredential && reply.Status == http.StatusUnauthorized:
		c.add("MCP", OK, "answers, and asks for a credential", "")
	case reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &answer) != nil:
		c.refused("MCP", "POST /mcp", reply)
	case answer.Result.Tools == nil:
		c.add("MCP", Failed, "tools/list failed: "+cmp.Or(answer.Error.Message, "its answer has no list"), c.seeLog("requests"))
	default:
		c.add("MCP", OK, "lists "+figure.Plural(len(answer.Result.Tools), "tool"), "")
	}
}

func (c *checker) checkDashboard(ctx context.Context) {
	reply, err := c.anonymous(ctx, request{url: c.perch.URL + "/login", header: http.Header{"Accept": {"text/html"}}})
	switch {
	case err != nil:
		c.add("Dashboard", Failed, c.perch.Unreachable(err).Error(), c.seeLog("requests"))
	case reply.Status != http.StatusOK || !bytes.Contains(reply.Body, []byte(`action="/login"`)):
		c.refused("Dashboard", "GET /login", reply)
	default:
		c.add("Dashboard", OK, "shows its sign-in page", "")
	}
}

// checkCompression learns what the host does to gzipped JSON. Perch refuses a
// destroyed body before it asks for a credential, so the export needs none.
func (c *checker) checkCompression(ctx context.Context) {
	header := http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"}}
	reply, err := c.anonymous(ctx, request{url: c.perch.URL + "/v1/traces", header: header, body: table.Gzip([]byte("{}"))})
	switch {
	case err != nil:
		c.add("Telemetry", Failed, c.perch.Unreachable(err).Error(), c.seeLog("requests"))
	case reply.Status == http.StatusUnauthorized:
		c.add("Telemetry", OK, "gzipped JSON arrives whole", "")
	case reply.Status == http.StatusUnsupportedMediaType || reply.Status == http.StatusBadRequest:
		c.add("Telemetry", Warning, "gzipped JSON does not arrive whole, so Perch refuses such exports",
			"Have exporters use OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or JSON with no compression.")
	default:
		c.refused("Telemetry", "POST /v1/traces", reply)
	}
}

// checkPublicURL checks the address that links in alerts and OAuth clients use.
func (c *checker) checkPublicURL(ctx context.Context) {
	const subject = "Public URL"
	public := c.health.PublicURL
	remedy := "Set PERCH_PUBLIC_URL to the https address that people and agents use."
	if !c.health.Local {
		remedy = "Check the stack's domain, its certificate and its DNS record."
	}
	if isLoopback(public) && !isLoopback(c.perch.URL) {
		c.add(subject, Warning, public+" works only on Perch's own machine, and so do the links in alerts", remedy)
		return
	}
	if public != c.perch.URL {
		if err := c.leadsToPerch(ctx, public); err != nil {
			c.add(subject, Warning, fmt.Sprintf("%s does not lead to this Perch from here: %v", public, err), remedy)
			return
		}
	}
	if strings.HasPrefix(public, "http:") && !isLoopback(public) {
		c.add(subject, Warning, public+" is plain http, so keys and sign-ins cross the network in clear", remedy)
		return
	}
	c.add(subject, OK, public, "")
}

// leadsToPerch checks that a Perch answers at an address, and takes it for its own.
func (c *checker) leadsToPerch(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, publicTimeout)
	defer cancel()
	reply, err := c.anonymous(ctx, request{url: address + "/.well-known/oauth-authorization-server"})
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	if err != nil {
		return err
	}
	var metadata struct{ Issuer string }
	if json.Unmarshal(reply.Body, &metadata) != nil || metadata.Issuer != address {
		return fmt.Errorf("something else answered, with %d %s", reply.Status, http.StatusText(reply.Status))
	}
	return nil
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	host := strings.ToLower(parsed.Hostname())
	ip, _ := netip.ParseAddr(host) // zero for a name
	return ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
