package policy

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/mcp"
)

func deny(patterns ...string) Filter  { return Filter{Deny: patterns} }
func allow(patterns ...string) Filter { return Filter{Allow: patterns} }

func TestDecide(t *testing.T) {
	onServer := func(name string, f Filter) Grant { return Grant{Servers: map[string]Filter{name: f}} }
	git := func(tool string) Target { return Target{Server: "git", Aliases: []string{"io.acme/scm"}, Tool: tool} }
	probes := []struct {
		name string
		Target
	}{{"log", git("get_log")}, {"push", git("push.force")}, {"resources", git("")}, {"catalog", Target{Server: "io.acme/weather", Tool: "forecast"}}}
	for name, c := range map[string]struct {
		grant Grant
		// want lists the probes that get through.
		want string
	}{
		"no policy":                  {Grant{}, "log push resources catalog"},
		"server deny":                {onServer("git", deny("push*")), "log resources catalog"},
		"server deny as listed":      {onServer("git", deny(mcp.Prefixed("git", "push.force"))), "log resources catalog"},
		"server allow":               {onServer("git", allow("get_*")), "log resources catalog"},
		"server in another case":     {onServer("Git", deny("PUSH.force")), "log resources catalog"},
		"server by its catalog name": {onServer("io.acme/scm", deny("push*")), "log resources catalog"},
		"every server":               {onServer("*", deny("push*", "forecast")), "log resources"},
		"deny outranks allow":        {onServer("git", Filter{Allow: []string{"*"}, Deny: []string{"*_log"}}), "push resources catalog"},
		"key has one server":         {Grant{Key: allow("GIT")}, "log push resources"},
		"key has some tools":         {Grant{Key: allow("git__get_*")}, "log"},
		"key lacks one server":       {Grant{Key: deny("git")}, "catalog"},
		"key lacks the catalog":      {Grant{Key: deny("*/*")}, "log push resources"},
		"key lacks a kind of tool":   {Grant{Key: deny("*__push*")}, "log resources catalog"},
		"key lacks a bare name":      {Grant{Key: deny("get_log")}, "push resources catalog"},
		"key lacks another case":     {Grant{Key: deny("Git__Get_Log")}, "push resources catalog"},
		"key lacks two names":        {Grant{Key: deny("git__get_log forecast")}, "push resources"},
		"a stray star denies no all": {Grant{Key: deny("forecast *")}, "log push resources"},
		"key lacks a catalog name":   {Grant{Key: deny("io.acme/scm__push*")}, "log resources catalog"},
		"a bare name allows no tool": {Grant{Key: allow("forecast")}, ""},
		"an alias allows nothing":    {Grant{Key: allow("io.acme/*")}, "catalog"},
		"person denies":              {Grant{Person: deny("push*"), Key: allow("*")}, "log resources catalog"},
		"key cannot widen a person":  {Grant{Person: allow("git__get_*"), Key: allow("git", "*/*")}, "log"},
		"imported":                   {Grant{Imported: true, Person: allow("*")}, ""},
		"imported with a deny":       {Grant{Imported: true, Key: deny("x")}, ""},
		"imported and allowed":       {Grant{Imported: true, Key: allow("*")}, "log push resources catalog"},
	} {
		var got []string
		for _, probe := range probes {
			if c.grant.Decide(probe.Target).Err() == nil {
				got = append(got, probe.name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s lets through %q, want %q", name, got, c.want)
		}
	}
}

func TestDecisionSaysWhy(t *testing.T) {
	grant := Grant{Key: Filter{Allow: []string{"git"}, Deny: []string{"drop"}}, Person: deny("wipe"), Servers: map[string]Filter{"git": deny("push*")}}
	for want, target := range map[string]Target{
		`allowed key_filter The key's filter allows "git".`:                                {Server: "git", Tool: "log"},
		`denied key_filter The key's filter denies "drop".`:                                {Server: "git", Tool: "drop", Held: true},
		`denied person_filter The person's filter denies "wipe".`:                          {Server: "git", Tool: "wipe"},
		`denied server_filter The filter of server git denies "push*".`:                    {Server: "git", Tool: "push"},
		`denied key_filter The key's filter has an allow list, and nothing in it matches.`: {Server: "docs", Disabled: true},
		`denied disabled Server git is disabled; an admin can enable it again.`:            {Server: "git", Disabled: true},
		`denied catalog Not approved.`:                                                     {Server: "git", CatalogRefusal: "Not approved."},
	} {
		if d := grant.Decide(target); string(d.Verdict)+" "+string(d.Cause)+" "+d.Reason != want {
			t.Errorf("%+v, want %s", d, want)
		}
	}
	if (Decision{}).Err() == nil {
		t.Error("a decision that was never made allows a call")
	}
}

func TestAskHoldsWhatWouldBeAllowedAndOpensNothing(t *testing.T) {
	push, log := Target{Server: "git", Aliases: []string{"io.acme/scm"}, Tool: "push"}, Target{Server: "git", Tool: "log", ReadOnly: true}
	onGit := func(f Filter) map[string]Filter { return map[string]Filter{"git": f} }
	ask, forAdmins := Filter{Ask: []string{"PUSH"}}, Filter{Ask: []string{"git"}, Approvers: Admins}
	for name, c := range map[string]struct {
		grant  Grant
		target Target
		want   string
	}{
		"a server's pattern":        {Grant{Servers: onGit(ask)}, push, "ask server_filter owner"},
		"another tool":              {Grant{Servers: onGit(ask)}, log, "allowed default "},
		"a bare name for a key":     {Grant{Key: ask}, push, "ask key_filter owner"},
		"a catalog name":            {Grant{Person: Filter{Ask: []string{"io.acme/scm__push"}}}, push, "ask person_filter owner"},
		"a pattern holds a read":    {Grant{Key: forAdmins}, log, "ask key_filter admins"},
		"resources are not held":    {Grant{Key: forAdmins}, Target{Server: "git"}, "allowed default "},
		"the switch":                {Grant{Servers: onGit(Filter{AskUnlessReadOnly: true})}, push, "ask server_filter owner"},
		"the switch and a read":     {Grant{Servers: onGit(Filter{AskUnlessReadOnly: true})}, log, "allowed default "},
		"admins outrank the owner":  {Grant{Person: ask, Key: forAdmins, Servers: onGit(ask)}, push, "ask key_filter admins"},
		"approvers of another tool": {Grant{Key: Filter{Ask: []string{"drop"}, Approvers: Admins}, Servers: onGit(ask)}, push, "ask server_filter owner"},
		"ask outranks allow":        {Grant{Key: allow("git__push"), Servers: onGit(ask)}, push, "ask server_filter owner"},
		"deny outranks ask":         {Grant{Key: ask, Servers: onGit(deny("push"))}, push, "denied server_filter "},
		"outside the allow list":    {Grant{Key: Filter{Allow: []string{"docs"}, Ask: ask.Ask}}, push, "denied key_filter "},
		"a disabled server":         {Grant{Key: ask}, Target{Server: "git", Tool: "push", Disabled: true}, "denied disabled "},
		"an imported key":           {Grant{Key: ask, Imported: true}, push, "denied imported_key "},
	} {
		d := c.grant.Decide(c.target)
		if got := string(d.Verdict) + " " + string(d.Cause) + " " + string(d.Approvers); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
		if d.Verdict == Ask && (!d.Listed() || d.Err() == nil) {
			t.Errorf("%s: a held tool must be listed, and must not run unasked", name)
		}
	}
	if _, err := (Filter{Ask: ask.Ask, Approvers: "admin"}).Clean(); err == nil {
		t.Error("a mistyped approvers was taken for the owner")
	}
}

func TestNoAllowedToolIsOnAHiddenServerAndADenyOpensNothing(t *testing.T) {
	pattern := rapid.StringMatching(`(a|B|\*|/|__| ){1,4}`)
	filter := rapid.Custom(func(t *rapid.T) Filter {
		return Filter{Allow: rapid.SliceOfN(pattern, 0, 2).Draw(t, "allow"), Deny: rapid.SliceOfN(pattern, 0, 1).Draw(t, "deny")}
	})
	rapid.Check(t, func(t *rapid.T) {
		grant := Grant{Key: filter.Draw(t, "key"), Person: filter.Draw(t, "person")}
		target := Target{Server: rapid.SampledFrom([]string{"a", "B", "a/b"}).Draw(t, "server"), Tool: rapid.StringMatching(`[ab]{0,2}`).Draw(t, "tool")}
		allowed := grant.Decide(target).Listed()
		// A deny that ends in __ is for the server as a whole, and hides it.
		wholeOnly := strings.Contains(strings.Join(append(grant.Key.Deny, grant.Person.Deny...), " ")+" ", "__ ")
		if allowed && !wholeOnly && !grant.Reach(target).Listed() {
			t.Fatal("the tool is allowed, but its server is hidden")
		}
		grant.Key.Deny = append(grant.Key.Deny, pattern.Draw(t, "more"))
		target.Aliases = []string{"b/a"}
		if !allowed && grant.Decide(target).Listed() {
			t.Fatal("a deny or an alias allowed it")
		}
	})
}

var known = []Target{
	{Server: "github"}, {Server: "github", Tool: "delete_issue"}, {Server: "github", Tool: "get_issue"}, {Server: "github", Tool: "Open Issue"},
}

func TestMistakenPatternsAreRefused(t *testing.T) {
	const meant = `did you mean "github__delete_issue"`
	for _, c := range []struct {
		filter Filter
		want   string
	}{
		{deny("github.delete_issue"), meant}, {deny("github/delete_issue"), meant}, {deny("github_delete_issue"), meant},
		{deny("deleteIssue"), meant}, {deny("delete_isue"), meant}, {deny(`"delete_issue"`), meant}, {deny("delete_.*"), meant},
		{deny("mcp__perch__github__delete_issue"), meant}, {deny("mcp__github__delete_issue"), meant}, {deny("delete\u200b_issue"), meant},
		{deny("get_issue delete-issue"), meant}, {allow("delete_issue"), meant}, {allow("delete_*"), meant},
		{Filter{Ask: []string{"github.delete_issue"}}, meant}, {Filter{Ask: []string{"delete *"}}, "stands alone"},
		{deny("githib"), `did you mean "github"`},
		{deny("drop|wipe"), "only * is special"}, {deny("drop_.*"), "only * is special"},
		{deny("mcp__files__write"), "server__tool"}, {deny("call_mcp_tool"), "Perch's own tools"},
		{deny("delete *"), "stands alone"}, {allow("github files"), "several names"},
	} {
		if err := CallerVocabulary(known).Check(c.filter, Filter{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v, want %s", c.filter, err, c.want)
		}
		if err := CallerVocabulary(known).Check(c.filter, c.filter); err != nil {
			t.Errorf("%+v cannot be saved again: %v", c.filter, err)
		}
	}
	if err := ServerVocabulary("GitHub", known).Check(deny("delete-issue"), Filter{}); err == nil || !strings.Contains(err.Error(), `mean "delete_issue"`) {
		t.Errorf("on a server: %v", err)
	}
}

func TestPatternsForWhatPerchHasNotSeenAreTakenAndMarked(t *testing.T) {
	f := Filter{
		Allow: []string{"GitHub", "github__Open Issue", "files", "*/*"},
		Deny:  []string{"DELETE_ISSUE", "delete_issues", "get_issue wipe", "files__write_*", "*/*"},
	}
	v := CallerVocabulary(known)
	if err := v.Check(f, Filter{}); err != nil {
		t.Error(err)
	}
	if got := strings.Join(v.Unmatched(f), " "); got != "files delete_issues wipe files__write_*" {
		t.Errorf("unmatched: %s", got)
	}
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab*\[]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab\[]{0,6}`).Draw(t, "name")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
		if match(pattern, name) != want {
			t.Fatalf("want %t", want)
		}
	})
}
