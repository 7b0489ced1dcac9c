package catalog_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/catalog"
	"perch/shared/gateway"
)

const server = "io.test/crm"

// listAt publishes the server with these remotes, and syncs.
func (f *fixture) listAt(remotes string) {
	f.registry.Publish(`{"name":%q,"remotes":[%s]}`, server, remotes)
	f.sync()
}

func remote(url, more string) string {
	return fmt.Sprintf(`{"type":"streamable-http","url":%q%s}`, url, more)
}

const bearer = `,"headers":[{"name":"Authorization","value":"Bearer {key}","isRequired":true,"isSecret":true}]`

func (f *fixture) grant(change catalog.GrantChange) {
	f.Helper()
	_, err := f.Grant(f.Context(), access.System(ws, "test"), server, change)
	f.check(err)
}

func (f *fixture) setPolicy(policy catalog.Policy) {
	f.check(f.SetPolicy(f.Context(), callerIn(ws), policy))
}

// route returns the way to a server that the gateway is given, or why it is given none.
func (f *fixture) route(workspace, name string) (gateway.Route, error) {
	listing := must(f.Find(f.Context(), workspace, name))
	if listing.Refusal != "" {
		return listing.Route, fault.Forbidden("%s", listing.Refusal)
	}
	return listing.Route, nil
}

// wantVerdict checks that search, describe and the gateway's view agree.
func (f *fixture) wantVerdict(name, code string) {
	f.Helper()
	described, row := f.describe(name).Verdict, must(f.Search(f.Context(), callerIn(ws), name, 1)).Servers[0]
	_, err := f.route(ws, name)
	if described.Code != code || row.Verdict != described || described.Connectable != (err == nil) || described.Connectable != (code == catalog.Ready) {
		f.Errorf("%s: want %s; described %+v, found %+v, resolved: %v", name, code, described, row.Verdict, err)
	}
	if !described.Connectable {
		f.wantFault(err, fault.KindForbidden, described.Reason)
	}
}

// Nothing here is dialled: a verdict is reached before there is a client.
func TestVerdicts(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(catalog.AllowRemote)
	remotes := func(list ...string) string { return `"remotes":[` + strings.Join(list, ",") + `]` }
	cases := [][2]string{
		{catalog.Ready, remotes(remote("https://example.test/mcp", ""))},
		{catalog.Ready, remotes(remote("http://allowed.test/mcp", ""))},
		{catalog.Ready, remotes(remote("https://10.0.0.1/mcp", ""), `{"type":"sse","url":"https://example.test/sse"}`)},
		{catalog.Ready, remotes(remote("https://{region}.example.test", `,"variables":{"region":{"default":"eu"}}`))},
		{catalog.PlainHTTP, remotes(remote("http://example.test/mcp", ""))},
		{catalog.PrivateAddress, remotes(remote("https://192.168.1.4/mcp", ""))},
		{catalog.PrivateAddress, remotes(remote("https://[::1]:8443/mcp", ""))},
		{catalog.PrivateAddress, remotes(remote("https://LocalHost./mcp", ""))},
		{catalog.PrivateAddress, remotes(remote("https://example.test@10.0.0.1/mcp", ""))},
		{catalog.PrivateAddress, remotes(remote("https://{host}/mcp", `,"variables":{"host":{"default":"10.0.0.1"}}`))},
		{catalog.InvalidAddress, remotes(remote("file:///etc/hosts", ""))},
		{catalog.NeedsSecrets, remotes(remote("https://example.test/mcp", bearer))},
		{catalog.NeedsSecrets, remotes(remote("https://{tenant}.example.test/mcp", ""))},
		{catalog.LocalOnly, `"packages":[{"registryType":"npm","identifier":"x","transport":{"type":"stdio"}}]`},
		{catalog.NoTransport, `"description":"Explains itself, but lists no address."`},
	}
	for i, c := range cases {
		f.registry.Publish(`{"name":"io.test/case%d",%s}`, i, c[1])
	}
	f.sync()
	for i, c := range cases {
		f.wantVerdict(fmt.Sprint("io.test/case", i), c[0])
	}
}

func TestPolicyIsEachWorkspacesOwn(t *testing.T) {
	f := newFixture(t)
	f.publishPackage("io.test/local", "", "local", "")
	f.listAt(remote("https://example.test/mcp", ""))
	wantPackages := func(want bool) {
		t.Helper()
		if got := f.describe("io.test/local").PackagesAllowed; got != want {
			t.Errorf("packages allowed: %v", got)
		}
	}
	f.wantVerdict(server, catalog.NeedsApproval)
	wantPackages(false)
	f.grant(catalog.GrantChange{Approved: new(true)})
	must(f.Grant(t.Context(), access.System(ws, "test"), "io.test/local", catalog.GrantChange{Approved: new(true)}))
	f.wantVerdict(server, catalog.Ready)
	wantPackages(true)
	f.check(f.Revoke(t.Context(), access.System(ws, "test"), server))
	f.wantVerdict(server, catalog.NeedsApproval)

	f.check(f.SetPolicy(t.Context(), access.System(ws, "test"), catalog.DiscoveryOnly))
	f.wantVerdict(server, catalog.PolicyForbids)
	wantPackages(false)
	f.setPolicy(catalog.AllowRemote)
	f.wantVerdict(server, catalog.Ready)
	wantPackages(true)
	_, err := f.route("other", server)
	f.wantFault(err, fault.KindForbidden, "Ask an admin to approve it")
	f.wantFault(f.SetPolicy(t.Context(), access.System(ws, "test"), "all"), fault.KindInvalid, "remote")
}

func TestSecretsFillTheirSlotsAndAreNeverShown(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(catalog.AllowRemote)
	f.check(f.SetPolicy(t.Context(), callerIn("other"), catalog.AllowRemote))
	f.listAt(remote("https://example.test/{team}/mcp?k={key}", `,"headers":[{"name":"Authorization","value":"Bearer {key}"},
		{"name":"X-Region","default":"eu"},{"name":"X-Fixed","value":"1"},{"name":"X-Optional"}]`))
	f.grant(catalog.GrantChange{Secrets: map[string]string{"key": " CANARY&{team}\r\n"}})
	f.grant(catalog.GrantChange{Secrets: map[string]string{"team": "a/../b c"}})

	to := must(f.route(ws, server))
	want := map[string]string{"Authorization": "Bearer CANARY&{team}", "X-Region": "eu", "X-Fixed": "1"}
	if to.URL != "https://example.test/a%2F..%2Fb%20c/mcp?k=CANARY%26%7Bteam%7D" || !maps.Equal(to.Headers, want) {
		t.Errorf("endpoint %+v", to)
	}
	shown := must(json.Marshal([]any{f.describe(server), must(f.Search(t.Context(), callerIn(ws), "crm", 0)), must(f.Grants(t.Context(), ws))}))
	if strings.Contains(string(shown), "CANARY") || !strings.Contains(string(shown), `"bound":true`) {
		t.Errorf("shown: %s", shown)
	}
	_, err := f.route("other", server)
	f.wantFault(err, fault.KindForbidden, "must first give it team, key")

	for name, c := range map[string][2]string{
		"kye": {"x", "It takes: team, key"}, "key": {"a\nb", "line break"},
	} {
		_, err := f.Grant(t.Context(), access.System(ws, "test"), server, catalog.GrantChange{Secrets: map[string]string{name: c[0]}})
		f.wantFault(err, fault.KindInvalid, c[1])
	}
}

func TestSecretsAndApprovalStayWithTheirOrigin(t *testing.T) {
	const home = "https://example.test/mcp"
	for _, moved := range []string{
		remote("https://elsewhere.test/mcp", ""),
		remote("https://example.test:8443/mcp", ""),
		remote("https://example.test@elsewhere.test/mcp", ""),
		remote("https://{Authorization}.elsewhere.test/mcp", `,"variables":{"Authorization":{"default":"www"}}`),
	} {
		f := newFixture(t)
		f.setPolicy(catalog.AllowRemote)
		f.listAt(remote(home, ""))
		f.grant(catalog.GrantChange{Approved: new(true), Secrets: map[string]string{"Authorization": "canary"}})

		f.listAt(moved + "," + remote(home+"/v2", ""))
		if to := must(f.route(ws, server)); to.URL != home+"/v2" || to.Headers["Authorization"] != "canary" {
			t.Errorf("while the origin is still listed: %+v", to)
		}

		f.listAt(moved)
		if to := must(f.route(ws, server)); strings.Contains(fmt.Sprint(to), "canary") {
			t.Errorf("sent to %+v", to)
		}
		f.wantText(f.describe(server).Verdict.Reason, "has moved")
		f.check(f.SetPolicy(t.Context(), access.System(ws, "test"), catalog.ApprovedOnly))
		f.wantVerdict(server, catalog.NeedsApproval)

		_, err := f.Grant(t.Context(), access.System(ws, "test"), server, catalog.GrantChange{Approved: new(true), URL: home})
		f.wantFault(err, fault.KindConflict, "no longer listed at that address")
		adopted := must(f.AsOwn(t.Context(), ws, server, catalog.Adoption{}))
		f.grant(catalog.GrantChange{Approved: new(true)})
		if to := must(f.route(ws, server)); strings.Contains(fmt.Sprint(to, adopted), "canary") {
			t.Errorf("approving or adding it again sent the old secret: %+v, %+v", to, adopted)
		}
	}
}
